"""The drawn events of audits, as a frame: their order, their labels and their chances.

Besides a candidate's columns, each has `export`, the number of the export that drew it, and
`place`, its row in the file.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from monitor.estimation.randomness import why_not_random
from monitor.labels.design import AuditDesign, chances
from monitor.quantifiers.sample import Array, Labelled, Sample

Designs = Mapping[int, AuditDesign]
"""By number, oldest first: all the exports whose range of time holds one of the events."""

# Fewer gaps than this may be reviewers who share a file. A smaller share cannot bias much.
_SCATTERED_GAPS, _SCATTERED_SHARE = 3, 0.03
# A list of one class seldom holds the first five rows by luck, and a tool may skip a few.
_FEWEST_ROWS, _NEARLY_ALL = 5, 0.9


def as_export(events: pl.DataFrame, index: int) -> pl.DataFrame:
    """Shuffled, so that the top of the file is a random sample if nobody gets to the end."""
    order = np.random.default_rng(index).permutation(len(events))
    return events.sort("id")[order].with_row_index("place").with_columns(export=pl.lit(index))


def with_export_chances(events: pl.DataFrame, designs: Designs) -> pl.DataFrame:
    """Set `probability` to each event's chance of being in the export that has it."""
    pieces = []
    for (number,), own in events.partition_by("export", as_dict=True).items():
        before = {n: d for n, d in designs.items() if n <= number and _overlap(d, designs[number])}
        pieces.append(own.with_columns(probability=label_chances(own, before, {number: 1.0})))
    return pl.concat(pieces) if pieces else events


def label_chances(events: pl.DataFrame, designs: Designs, responses: Mapping[int, float]) -> Array:
    """Each event's chance of a label, given the share of each export's rows that have one."""
    indexes = np.searchsorted(list(designs), events["export"].to_numpy())
    shares = [responses.get(number, 0.0) for number in designs]
    return chances(list(designs.values()), shares, events.with_columns(export=indexes))


def _overlap(one: AuditDesign, other: AuditDesign) -> bool:
    return one.since < other.until and other.since < one.until


def filled_from_the_top(filled: Array) -> int:
    """How far down an export's rows are filled with hardly a gap, which chance would not do."""
    rows, counts = np.arange(1, len(filled) + 1), filled.cumsum()
    enough = (counts >= _NEARLY_ALL * rows) & (counts >= min(_FEWEST_ROWS, len(filled)))
    return int(rows[filled & enough].max(initial=0))


def response_warning(events: pl.DataFrame, classes: Sequence[str]) -> str | None:
    """A warning if the events with a label are not a random share of these whole exports."""
    filled = events.filter(pl.col("label") >= 0)
    if filled.is_empty():
        return None
    every, ones = np.ones(len(events)), np.ones(len(filled))
    reason = why_not_random(
        Sample(events["scores"].to_numpy(), every, every),
        Labelled(filled["scores"].to_numpy(), filled["label"].to_numpy(), ones, ones),
        classes,
    ) or _why_scattered(events)
    return reason and (
        f"the rows with a label do not look like a random share of the export: {reason}. "
        "Fill the file in from the top, without sorting it or skipping the hard ones"
    )


def _why_scattered(events: pl.DataFrame) -> str | None:
    skipped = reached = gaps = 0
    for own in events.sort("place").partition_by("export"):
        places = np.flatnonzero((own["label"] >= 0).fill_null(False).to_numpy())
        lengths = np.diff(places, prepend=-1) - 1
        skipped += int(lengths.sum())
        reached += int(lengths.sum()) + len(places)
        gaps += int(np.count_nonzero(lengths))
    if gaps < _SCATTERED_GAPS or skipped < _SCATTERED_SHARE * reached:
        return None
    return (
        f"{skipped:,} of the first {reached:,} rows were skipped, scattered among the others. "
        "If those are mostly of one class, the estimate is biased"
    )
