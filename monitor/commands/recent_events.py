"""An unbroken stretch of the newest events, of which a probe has only the start of each file."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from monitor.errors import UserError
from monitor.events.batch import Batch, Chunk, text_size
from monitor.events.decoder import Decoder, event_fields
from monitor.events.formats.framing import LastRecord
from monitor.events.formats.reading import read_chunks
from monitor.events.schema import EventSchema
from monitor.quantifiers.sample import Array
from monitor.sources.file.content import FileChangedError, open_content
from monitor.sources.file.listing import status_of
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.file.whole import matching_files
from monitor.times import MICROSECONDS, format_time
from monitor.windows.accumulator import PaneAccumulator
from monitor.windows.admission import Admission
from monitor.windows.pane import Pane

# Each bounds the reading to a few seconds, for all sources together. Scores count by class.
MAX_BYTES, MAX_SCORES, MAX_FILES = 128 << 20, 5_000_000, 2_000
# An event is a stray if it lies this many seconds after nearly all the others.
_STRAY_AFTER, _NEARLY_ALL = 7 * 86_400, 0.999


@dataclass(frozen=True, slots=True)
class RecentEvents:
    """Batches that are not empty, in no order."""

    schema: EventSchema
    batches: list[Batch]
    seconds: Array  # Of all their events.
    whole: bool  # Whether the sources have no others.

    def __len__(self) -> int:
        return len(self.seconds)

    def __str__(self) -> str:
        first, last = format_time(self.seconds.min()), format_time(self.seconds.max())
        which = "events" if self.whole else "events that were read"
        return f"the {len(self):,} {which}, from {first} to {last}"

    def panes(
        self, step: int, steps: int, admission: Admission, segmented: bool = False
    ) -> dict[tuple[str, int], Pane]:
        """By segment and start, of the newest `steps` steps that have events."""
        since = np.unique(self.seconds // step)[-steps:][0] * step * MICROSECONDS
        accumulator = PaneAccumulator(step, self.schema.weight_kind, len(self.schema.classes))
        for batch in self.batches:
            batch = (batch if segmented else replace(batch, segments={})).where(
                batch.times >= since
            )
            accumulator.add(batch, admission.segment_names(batch), admission.group_names(batch))
        return accumulator.panes()


def read_recent(
    files: Sequence[FileSourceConfig],
    schema: EventSchema,
    now: float,
    sampled: Sequence[Batch] = (),
) -> RecentEvents:
    """The newest files, each from its start, up to the limits. `sampled` are from other sources."""
    batches, whole = list(sampled), not sampled
    decoder = Decoder(schema.with_fields(id=""))
    for config in files:
        paths, size, scores = _newest_first(config), 0, 0
        most_files = MAX_FILES // len(files)
        whole &= len(paths) <= most_files
        for chunk in _chunks(config, schema, paths[:most_files]):
            if max(size / MAX_BYTES, scores / MAX_SCORES) * len(files) >= 1:
                whole = False
                break
            batches.append(decoder.decode(chunk, now))
            size += text_size([chunk])
            scores += len(batches[-1]) * len(schema.whole().classes)
    batches = _without_strays(list(filter(len, batches)))
    times = np.concatenate([np.zeros(0, np.int64), *(batch.times for batch in batches)])
    return RecentEvents(schema, batches, times // MICROSECONDS, whole)


def _newest_first(config: FileSourceConfig) -> list[str]:
    paths = matching_files(config.folder, config.path)
    dated = [(status.modified, path) for path in paths if (status := status_of(path))]
    return [path for _, path in sorted(dated, reverse=True)]


def _chunks(config: FileSourceConfig, schema: EventSchema, paths: Sequence[str]) -> Iterator[Chunk]:
    fields, last = event_fields(schema), LastRecord.TAKE_IF_WHOLE
    for path in paths:
        try:
            with closing(open_content(path)) as content:
                yield from read_chunks(content, config.name_of(path), fields, config.format, last)
        except (UserError, OSError, FileChangedError):
            continue  # Reporting such files is the probe's job.


def _without_strays(batches: list[Batch]) -> list[Batch]:
    """One wrong time would otherwise stand for the newest weeks."""
    if not batches:
        return batches
    bulk = np.quantile(np.concatenate([b.times for b in batches]), _NEARLY_ALL, method="lower")
    limit = bulk + _STRAY_AFTER * MICROSECONDS
    kept = (b if b.times.max() <= limit else b.where(b.times <= limit) for b in batches)
    return list(filter(len, kept))
