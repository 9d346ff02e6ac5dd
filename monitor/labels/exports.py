"""The exported events of audits, as a frame: their order, their labels and their chances.

Besides a candidate's columns, each has `export`, the index of its audit's design, and `place`,
its row in the file.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from monitor.estimation.randomness import why_not_random
from monitor.estimation.span_labels import LabelsByGroup
from monitor.labels.design import AuditDesign, chances
from monitor.quantifiers.sample import Array, Labelled, Sample

NO_TIMES = np.empty(0, dtype=np.int64)


def as_export(events: pl.DataFrame, index: int) -> pl.DataFrame:
    """Shuffled, so that the top of the file is a random sample if nobody gets to the end."""
    order = np.random.default_rng(index).permutation(len(events))
    return events.sort("id")[order].with_row_index("place").with_columns(export=pl.lit(index))


def with_export_chances(events: pl.DataFrame, designs: Sequence[AuditDesign]) -> pl.DataFrame:
    """Set `probability` to each event's chance of being in the export that has it."""
    return pl.concat(
        own.with_columns(probability=chances(designs[: index + 1], [0.0] * index + [1.0], own))
        for (index,), own in events.partition_by("export", as_dict=True).items()
    )


def with_labels(
    events: pl.DataFrame, labels: Mapping[str, int], designs: Sequence[AuditDesign]
) -> pl.DataFrame:
    """Set these labels, by id, and each labelled event's chance of having got one.

    A new label raises the share of its export that is answered, and so the others' chances.
    """
    given = pl.Series([labels.get(each) for each in events["id"].to_list()], dtype=pl.Int64)
    events = events.with_columns(label=pl.coalesce(given, "label"))
    exports, labelled = events["export"].to_numpy(), events["label"].is_not_null().to_numpy()
    responses = np.bincount(exports, labelled) / np.bincount(exports)
    probabilities = pl.Series(chances(designs, responses.tolist(), events))
    return events.with_columns(probability=pl.when(pl.col("label") >= 0).then(probabilities))


def response_warning(events: pl.DataFrame, classes: Sequence[str]) -> str | None:
    """A warning if the events with a label are not a random share of these exported ones."""
    filled = events.filter(pl.col("label").is_not_null())
    every, ones = np.ones(len(events)), np.ones(len(filled))
    reason = why_not_random(
        Sample(events["scores"].to_numpy(), every, every),
        Labelled(filled["scores"].to_numpy(), filled["label"].to_numpy(), ones, ones),
        classes,
    )
    return reason and (
        f"the rows with a label do not look like a random share of the export: {reason}. "
        "Fill the file in from the top, without sorting it or skipping the hard ones"
    )


class ImportedLabels:
    """The exported events that have a label, by segment and time."""

    def __init__(self, events: pl.DataFrame) -> None:
        events = events.sort("time", "id").with_row_index("row")
        self._groups = events["part"].to_numpy()
        self._scores, self._labels = events["scores"].to_numpy(), events["label"].to_numpy()
        # An event stands for itself and for those like it that got no label.
        self._weights = (events["weight"] / events["probability"]).to_numpy()
        members = events.select("row", "time", "segments").explode("segments")
        by_segment = members.partition_by("segments", as_dict=True).items()
        self._times = {segment: own["time"].to_numpy() for (segment,), own in by_segment}
        self._rows = {segment: own["row"].to_numpy() for (segment,), own in by_segment}

    def times(self, segment: str) -> Array:
        """The sorted times of the segment's labelled events."""
        return self._times.get(segment, NO_TIMES)

    def count(self, segment: str, start: int, end: int) -> int:
        """How many of the segment's events in [start, end) have a label."""
        first, stop = self.times(segment).searchsorted((start, end))
        return int(stop - first)

    def between(self, segment: str, start: int, end: int) -> LabelsByGroup:
        """The labels of the segment's events in [start, end)."""
        first, stop = self.times(segment).searchsorted((start, end))
        if first == stop:
            return {}
        rows = self._rows[segment][first:stop]
        groups = self._groups[rows]
        return {group: self._labelled(rows[groups == group]) for group in sorted(set(groups))}

    def _labelled(self, rows: Array) -> Labelled:
        ones = np.ones(len(rows))
        return Labelled(self._scores[rows], self._labels[rows], ones, self._weights[rows])
