"""Notice lists of scores that are sorted for each record, with no list of the classes' names."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from monitor.events.columns import as_text
from monitor.events.fields import score_pairs
from monitor.events.fields.labels import class_indexes
from monitor.events.fields.scores import ScoreReader
from monitor.events.schema import EventSchema
from monitor.events.score_classes import holds_lists, naming_fields
from monitor.events.verdict_names import may_name_classes
from monitor.quantifiers.sample import Array, as_matrix

_LEAST_MISSED, _CHANCE = 0.25, 1e-3  # So it takes five records, or more.
_SURE = 0.99


def ranked_tops(score: pl.Series, schema: EventSchema) -> Array | None:
    """Each record's first score, if all have a bare list with the highest first."""
    if schema.multi_label or not holds_lists(score):
        return None
    if as_text(score.drop_nulls().head(1)).str.contains(r"[^\W\deE]").any():
        return None  # They name their classes.
    scores = ScoreReader(schema).read({schema.fields.score: score}, len(score))
    values, is_list = as_matrix(scores.values), ~(scores.invalid | scores.written.partial)
    are_ranked = is_list.mean() > 0.5 and (np.diff(values[is_list], axis=1) <= 0).all()
    return values[:, 0] if are_ranked else None


def winner_field(
    columns: Iterable[pl.Series], tops: Array, classes: Sequence[str], scores: Array, labels: Array
) -> str | None:
    """A field that names other classes than the first too often for the first to always win.

    `scores` and `labels` are the reference's. A weak classifier may miss all of a rare class.
    """
    missed = max((scores[labels > 0].argmax(axis=1) == 0).mean(), _LEAST_MISSED)
    for name, named in naming_fields(columns, classes).items():
        # A verdict with a low threshold names the others only where the first's score is least.
        is_sure = tops > np.nanmin(tops[named == 0], initial=_SURE)
        if missed ** ((named > 0) & is_sure).sum() < _CHANCE:
            return name
    return None


def numbering_field(columns: Iterable[pl.Series], count: int) -> str | None:
    """A field that lists the numbers of all `count` classes, and not always in their order."""
    numbers = tuple(map(str, range(count)))
    for column in columns:
        if may_name_classes(column.name) and holds_lists(column):
            listed = class_indexes(score_pairs.names_in(column), numbers)
            is_whole = len(listed) == count * len(column) and (listed >= 0).all()
            if is_whole and listed[::count].any():
                return column.name
    return None
