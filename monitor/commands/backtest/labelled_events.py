"""The labelled events of some files, in memory and in time order."""

from collections.abc import Sequence

import numpy as np

from monitor.commands.reading import ReadCounts, read_batches
from monitor.errors import UserError
from monitor.events.batch import Batch, Categorical
from monitor.events.schema import EventSchema
from monitor.progress import Progress
from monitor.quantifiers.sample import Array

# Events times classes. They are held in memory, where this many scores take 320 MB a copy.
MAX_SCORES = 40_000_000


def read_labelled(
    patterns: Sequence[str], schema: EventSchema, counts: ReadCounts, progress: Progress
) -> Batch:
    """The events that have a label. `counts` gets every record that is read."""
    kept: list[Batch] = []
    labelled, limit = 0, MAX_SCORES // len(schema.classes)
    for batch in read_batches(patterns, schema, counts, progress):
        if batch.labels is not None and (batch.labels >= 0).any():
            kept.append(batch.where(batch.labels >= 0))
            labelled += len(kept[-1])
        if labelled > limit:
            raise UserError(f"a backtest takes at most {limit:,} labelled events: give fewer files")
    if not kept:
        raise UserError(
            f"no event in {', '.join(patterns)} has a class in the field {schema.fields.label!r}. "
            "Name the field with --label-field, or use --resample, which needs only the reference"
        )
    joined = _join(kept)
    return joined.where(np.argsort(joined.times, kind="stable"))


def _join(batches: Sequence[Batch]) -> Batch:
    def column(name: str) -> Array:
        return np.concatenate([getattr(batch, name) for batch in batches])

    groups = None
    if columns := [batch.groups for batch in batches if batch.groups is not None]:
        values = sorted({value for own in columns for value in own.values})
        index = {value: code for code, value in enumerate(values)}
        # The -1 at the end keeps "no value", whose code is -1, as it is.
        codes = [np.array([*map(index.get, own.values), -1])[own.codes] for own in columns]
        groups = Categorical(np.concatenate(codes), values)
    weights = None if batches[0].weights is None else column("weights")
    return Batch(column("times"), column("scores"), weights, groups=groups, labels=column("labels"))
