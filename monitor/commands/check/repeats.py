"""Whether a source's sample repeats events, or has ids that do not tell events apart."""

from collections.abc import Iterator, Sequence

import polars as pl

from monitor.commands.check.finding import Finding
from monitor.config.monitor import MonitorConfig
from monitor.engine.repeats import deduplicates, double_count_warning
from monitor.events.batch import Batch
from monitor.events.witnesses import Witnesses
from monitor.sources.settings import SourceConfig


def describe_repeats(
    monitor: MonitorConfig, source: SourceConfig, batches: Sequence[Batch]
) -> Iterator[Finding]:
    if deduplicates(monitor, source):
        yield from _describe_ids(monitor, source, batches)
        return
    witnesses = Witnesses()
    for batch in batches:
        if (time := witnesses.first_repeat(batch)) is not None:
            warning = double_count_warning(monitor, source, time)
            yield Finding("events", "warning", f"{source.label}: {warning}")
            return
        witnesses.add(batch)


def _describe_ids(
    monitor: MonitorConfig, source: SourceConfig, batches: Sequence[Batch]
) -> Iterator[Finding]:
    frames = [
        pl.DataFrame({"id": batch.ids, "time": batch.times}) for batch in batches if len(batch)
    ]
    if not frames:
        return
    events, field = pl.concat(frames), monitor.fields.id
    with_id = events.drop_nulls()
    if missing := len(events) - len(with_id):
        message = f"{missing:,} sampled events have no {field!r}, so their repeats would count"
        yield Finding("events", "warning", f"{source.label}: {message}")
    if reused := with_id.n_unique() - with_id["id"].n_unique():
        message = (
            f"{reused:,} sampled events have the {field!r} of another at another time, and would "
            "be dropped. If they are no repeats, name a field that is unique in fields.id"
        )
        yield Finding("events", "warning", f"{source.label}: {message}")
