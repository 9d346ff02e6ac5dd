"""Whether each source of events can be read, and a sample of what it holds."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import orjson

from monitor.commands.check.finding import Finding
from monitor.commands.check.repeats import describe_repeats
from monitor.commands.reading import ReadCounts, in_time_order
from monitor.commands.unused_labels import LabelSearch
from monitor.config.monitor import MonitorConfig
from monitor.errors import UnavailableError, UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.events.batch import Batch, Chunk
from monitor.events.decoder import Decoder
from monitor.events.form_watch import FormWatch
from monitor.events.mixed_metrics import MetricSearch
from monitor.events.paths.where import explain_no_match
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.registry import create_source
from monitor.times import MICROSECONDS, Clock, format_time


class SampledSources:
    """What `probe` has seen."""

    def __init__(self, monitor: MonitorConfig) -> None:
        self._monitor = monitor
        self.batches: list[Batch] = []  # None is empty.
        self.from_queues: list[Batch] = []
        self.files: list[FileSourceConfig] = []  # The sources that can be read further.
        self.have_places = all(source.has_positions for source in monitor.sources)
        self.label_search = LabelSearch(monitor)

    def probe(self, clock: Clock, reference: FittedReference | None) -> Iterator[Finding]:
        monitor = self._monitor
        for config in monitor.sources:
            try:
                with closing(create_source(config, monitor, monitor.name, clock)) as source:
                    probe = source.probe()
            except (UserError, UnavailableError) as error:
                yield Finding("source", "error", f"{config.label}: {error}")
                continue
            yield Finding("source", "ok", f"{config.label}: {probe.description}")
            decoder = Decoder(monitor, show=monitor.labels.show or ())
            batches = [decoder.decode(chunk, clock()) for chunk in probe.chunks]
            metrics = MetricSearch(monitor)
            for chunk in probe.chunks:
                self.label_search.look_at(chunk)
                if metrics.look_at(chunk):
                    yield Finding("events", "warning", str(metrics.warning))
            if reference:
                form = list(_describe_form(monitor, reference, probe.chunks, batches))
                yield from form
                if any(finding.status == "error" for finding in form):
                    continue  # Every later finding would rest on misread scores.
            if probe.warning:
                yield Finding("events", "warning", f"{config.label}: {probe.warning}")
            else:
                yield from _describe_sample(monitor, batches)
            yield from describe_repeats(monitor, config, batches)
            self.batches += filter(len, batches)
            if isinstance(config, FileSourceConfig):
                self.files.append(config)
            else:
                self.from_queues += filter(len, batches)

    def has_ids(self) -> bool:
        """Whether any sampled event has a value in `fields.id`."""
        return any(batch.ids is not None and batch.ids.count() for batch in self.batches)

    def shown_fields(self) -> set[str]:
        """The fields of `labels.show` that have a value in some sampled event."""
        missing = set(self._monitor.labels.show or ())
        for batch in self.batches:
            for text in () if batch.shown is None else batch.shown:
                if not missing:
                    break
                missing -= {name for name, value in orjson.loads(text).items() if value}
        return set(self._monitor.labels.show or ()) - missing


def _describe_form(
    monitor: MonitorConfig,
    reference: FittedReference,
    chunks: Sequence[Chunk],
    batches: Sequence[Batch],
) -> Iterator[Finding]:
    watch = FormWatch(monitor, reference.rows.scores, reference.rows.labels)
    for chunk, batch in zip(chunks, batches, strict=True):
        watch.look_at(chunk, batch)
    if problem := watch.conclude():
        yield Finding("scores", "error", problem)
    if watch.warning:
        yield Finding("scores", "warning", watch.warning)
    for way in watch.codes.values():
        yield Finding("classes", "ok", f"{way}: if that is wrong, swap the names in classes")


def _describe_sample(monitor: MonitorConfig, batches: Sequence[Batch]) -> Iterator[Finding]:
    counts = ReadCounts(batches)
    if counts.events:
        first, last = in_time_order(batches).times[[0, -1]] / MICROSECONDS
        span = f"from {format_time(first)} to {format_time(last)}"
        yield Finding("events", "ok", f"a sample of {counts.events:,} decodes, {span}")
        if counts.skipped:
            yield Finding(
                "events", "ok", f"{counts.skipped:,} more do not match where, and are skipped"
            )
        for key in monitor.segments:
            if not any(batch.segments[key].values for batch in batches if len(batch)):
                message = f"no sampled event has the segment field {key!r}"
                yield Finding("events", "warning", message)
    elif counts.why_skipped:
        yield Finding("events", "warning", explain_no_match(counts.skipped, counts.why_skipped))
    elif not counts.rejects:
        yield Finding("events", "warning", "there is none to sample yet")
    yield from describe_rejects("events", counts)


def describe_rejects(subject: str, counts: ReadCounts) -> Iterator[Finding]:
    """An error if nothing else was read."""
    for reason, count in counts.rejects.most_common():
        example = counts.examples.get(reason, "")
        message = f"{count:,} of {counts.records:,} refused as {reason}, such as {example}"
        yield Finding(subject, "warning" if counts.events else "error", message)
