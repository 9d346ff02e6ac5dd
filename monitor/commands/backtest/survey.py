"""What a backtest keeps of the user's events: those with a label, and a sample of them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.commands.backtest.trials import SEED
from monitor.commands.reading import ReadCounts, in_time_order, read_batches
from monitor.commands.unused_labels import LabelSearch
from monitor.errors import UserError
from monitor.events.batch import Batch
from monitor.events.form_watch import FormWatch
from monitor.events.schema import EventSchema
from monitor.progress import Progress

# Events times classes. They are held in memory, where this many scores take 320 MB a copy.
_MAX_SCORES = 40_000_000
_SAMPLED_SCORES = 1_000_000  # More would not sharpen a fit check that the reference limits.


@dataclass(frozen=True, slots=True)
class Survey:
    """Both batches are in order of time."""

    counts: ReadCounts
    sample: Batch
    labelled: Batch | None


def find_label_field(
    patterns: Sequence[str], schema: EventSchema, progress: Progress
) -> str | None:
    """The field of true classes that the events plainly have, though the schema names none."""
    search = LabelSearch(schema)
    for _ in read_batches(patterns, schema, ReadCounts(), progress, search=search):
        if search.found or not search.names:
            break
    return search.found


def survey(
    patterns: Sequence[str],
    schema: EventSchema,
    progress: Progress,
    every_label: bool,
    watch: FormWatch | None = None,
    once_by_id: bool = False,
) -> Survey:
    """Without `every_label`, only the sample's labels are kept, so any amount can be read."""
    schema = schema.model_copy(update={"segments": ()})
    counts, rng = ReadCounts(), np.random.default_rng(SEED)
    sample: list[Batch] = []
    labelled: list[Batch] = []
    limit, most_sampled = (most // len(schema.classes) for most in (_MAX_SCORES, _SAMPLED_SCORES))
    chance = 1.0
    for batch in read_batches(
        patterns, schema, counts, progress, watch=watch, once_by_id=once_by_id
    ):
        batch = replace(batch, ids=None, shown=None)
        sample.append(batch.where(rng.random(len(batch)) < chance))
        while sum(map(len, sample)) > most_sampled:
            sample = [each.where(rng.random(len(each)) < 0.5) for each in sample]
            chance /= 2
        if every_label:
            labelled += _with_labels(batch)
        if sum(map(len, labelled)) > limit:
            raise UserError(
                f"a backtest takes at most {limit:,} labelled events: give fewer files, or "
                "--resample"
            )
    whole = in_time_order(sample)
    labelled = labelled if every_label else _with_labels(whole)
    return Survey(counts, whole, in_time_order(labelled) if labelled else None)


def _with_labels(batch: Batch) -> list[Batch]:
    if batch.labels is None or not (batch.labels >= 0).any():
        return []
    return [batch.where(batch.labels >= 0)]
