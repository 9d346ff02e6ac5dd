"""Find the field that says which class each score is for, where no setting names it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from monitor.events.columns import Columns, as_mask, as_numbers, as_text
from monitor.events.fields import score_pairs, score_text
from monitor.events.fields.labels import class_indexes, is_code
from monitor.events.fields.scores import ScoreReader
from monitor.events.schema import CLASS, EventSchema
from monitor.events.verdict_names import is_truth, is_verdict, may_name_classes
from monitor.quantifiers.sample import Array

_MOST = 0.9  # A few stray records must not hide what a field holds.
# The share of a winner's confidences that are at least 0.5. A threshold other than 0.5 leaves
# some lower, which only a field that is named like a verdict can be trusted to show.
LEAST_HIGH_SHARE, _HIGH_SHARE = 0.8, 0.95
_TELLS_CLASSES_APART = 0.75  # As an AUC.
_DISTINCT_MEANS = 0.15
_HIGHEST_THRESHOLD = 0.999  # Above it, confidences that are rounded to 1 may look like one.
_ENOUGH_TO_VARY, _ENOUGH_OF_EACH = 20, 5
_ROUNDING = 0.05  # Two ways of writing one probability differ by less.
USUAL_PATTERN = f"p_{CLASS}"
RARE = 0.02
"""The share of contradictions that may be stray records."""


def two_sure_values(column: pl.Series, scores: Array) -> list[str]:
    """The two values that a field nearly always has, if scores are high beside both."""
    column = score_pairs.only_names(column)
    if column.dtype.is_nested() or holds_lists(column):
        return []
    table = pl.DataFrame({"value": as_text(column), "is_high": scores >= 0.5})
    groups = table.drop_nulls().group_by("value").agg(pl.len(), pl.col("is_high").mean())
    groups = groups.sort("len", "value", descending=True).head(2)
    are_sure = (groups["len"] >= _ENOUGH_OF_EACH) & (groups["is_high"] >= 1 - RARE)
    are_usual = groups.height == 2 and groups["len"].sum() >= _MOST * len(scores)
    return groups["value"].sort().to_list() if are_usual and are_sure.all() else []


def naming_fields(columns: Iterable[pl.Series], classes: Sequence[str]) -> dict[str, Array]:
    """The class indexes of each field that gives nearly every record a class, likeliest first."""
    found = {}
    for column in map(score_pairs.only_names, columns):
        if column.dtype.is_nested() or is_truth(column.name):
            continue
        values = as_text(column).drop_nulls().unique()
        # Any flag has 0 and 1, so those need a name that tells.
        if len(values) > 4 * len(classes) or (
            all(map(is_code, values)) and not may_name_classes(column.name, classes)
        ):
            continue
        indexes = class_indexes(column, classes)
        if len(indexes) and (indexes >= 0).mean() >= _MOST:
            found[column.name] = indexes
    return dict(sorted(found.items(), key=lambda item: not is_verdict(item[0])))


class Confidences:
    """Counts that tell the confidence in a named class from the second class's probability."""

    def __init__(self, scores: Array, named: Array) -> None:
        """`named` has the index of each record's class, of two."""
        of_first = scores[named == 0]
        self.records, self.high = len(scores), int((scores >= 0.5).sum())
        self.first, self.first_high = len(of_first), int((of_first >= 0.5).sum())
        self.first_sum = float(of_first.sum())
        self._first_low, self._first_top = of_first.min(initial=1), of_first.max(initial=0)
        self._second_low = scores[named == 1].min(initial=np.inf)

    def __iadd__(self, other: Self) -> Self:
        self.records, self.high = self.records + other.records, self.high + other.high
        self.first, self.first_high = self.first + other.first, self.first_high + other.first_high
        self.first_sum += other.first_sum
        self._first_low = min(self._first_low, other._first_low)
        self._first_top = max(self._first_top, other._first_top)
        self._second_low = min(self._second_low, other._second_low)
        return self

    @property
    def _is_threshold(self) -> bool:
        """Whether the second class is named from just where the first one's scores end."""
        gap, span = self._second_low - self._first_top, self._first_top - self._first_low
        return bool(0 <= gap < span / 2 and self._first_top < _HIGHEST_THRESHOLD)

    def are_winners(self, field: str) -> bool:
        """Whether the scores are high whichever class is named. True also if there are none."""
        share = LEAST_HIGH_SHARE if is_verdict(field) else _HIGH_SHARE
        are_high = self.high >= share * self.records and self.first_high >= share * self.first
        return are_high and not self._is_threshold

    def are_like(self, field: str, scores: Array, labels: Array) -> bool:
        """Whether a reference's ordinary scores explain them: the second class's, with labels."""
        of_first = scores[labels == 0]
        if not len(of_first) or not self.first:
            return False
        if (of_first >= 0.5).mean() >= LEAST_HIGH_SHARE:  # as similarities are, for one
            return tells_classes_apart(scores, labels)
        if is_verdict(field):
            return False
        # Where only flagged events are logged, those of the first class are false positives.
        false_positives = of_first[of_first >= 0.5]
        ordinary = false_positives.mean() if len(false_positives) else 0.5
        winning, mean = 1 - of_first[of_first < 0.5].mean(), self.first_sum / self.first
        return bool(winning - ordinary > _DISTINCT_MEANS and mean < (winning + ordinary) / 2)


def tells_classes_apart(scores: Array, labels: Array) -> bool:
    """Whether the second class has the higher scores, clearly."""
    first, second = np.sort(scores[labels == 0]), scores[labels == 1]
    if not (len(first) and len(second)):
        return False
    below = first.searchsorted(second, "left") + first.searchsorted(second, "right")
    return bool(below.mean() / (2 * len(first)) >= _TELLS_CLASSES_APART)


def contradictions(
    columns: Columns, lone: Array, schema: EventSchema, other: str = USUAL_PATTERN
) -> Array:
    """The records whose `lone` score is not what the `other` field, or pattern of fields, says.

    Any two but the usual ones may differ on purpose, unless the lone score is the winner's.
    """
    reader = ScoreReader(schema.with_fields(score=other, score_class=""))
    by_class = reader.read(columns, len(lone)).values
    differ = np.abs(lone - by_class) > _ROUNDING
    if (schema.fields.score, other) != ("score", USUAL_PATTERN):
        has_both = ~np.isnan(lone + by_class)
        is_winners = np.abs(lone - np.maximum(by_class, 1 - by_class)) <= _ROUNDING
        differ &= is_winners[has_both].sum() >= _MOST * has_both.sum()
    return np.flatnonzero(differ)


@dataclass(frozen=True, slots=True)
class ListOrder:
    """How a field that lists the classes bears on a list of scores beside it."""

    at_odds: Array  # The records whose scores it gives to other classes than `classes` would.
    records: int
    places: frozenset[int]  # Where in their lists the highest scores are.

    @property
    def varies(self) -> bool:
        """Whether the scores are seen not to be sorted."""
        return len(self.places) > 1


def list_order(
    names: pl.Series, scores: pl.Series, classes: Sequence[str], earlier: ListOrder | None = None
) -> ListOrder | None:
    """None unless `names` lists a class for each score. One that ranks them is not at odds."""
    if is_truth(names.name) or not (holds_lists(names) and holds_lists(scores)):
        return None
    pairs = score_pairs.side_by_side(names, scores)
    indexes, numbers = class_indexes(pairs.names, classes), as_numbers(pairs.scores)
    if not len(indexes) or ((indexes >= 0) & ~np.isnan(numbers)).mean() < _MOST:
        return None
    are_codes = all(map(is_code, as_text(pairs.names).drop_nulls().unique()))
    if are_codes and not may_name_classes(names.name):
        return None
    count, lengths = len(classes), np.bincount(pairs.rows, minlength=len(names))
    whole = (lengths == count)[pairs.rows]
    order, written = (each[whole].reshape(-1, count) for each in (indexes, numbers))
    is_permutation = (np.sort(order, axis=1) == np.arange(count)).all(axis=1)
    is_another = is_permutation & (order != np.arange(count)).any(axis=1)
    records, places = len(written), frozenset(np.unique(written.argmax(axis=1)).tolist())
    if earlier:
        records, places = records + earlier.records, places | earlier.places
    if len(places) > 1 or records < _ENOUGH_TO_VARY:
        listed = np.take_along_axis(written, order.clip(0), axis=1)
        is_another &= (np.diff(listed, axis=1) > 0).any(axis=1)
    at_odds = (lengths > 1) & (lengths < count)  # the highest few
    at_odds[lengths == count] = is_another
    return ListOrder(np.flatnonzero(at_odds), records, places)


def holds_lists(column: pl.Series) -> bool:
    if column.dtype in (pl.List, pl.Array):
        return True
    if column.dtype != pl.String:
        return False
    return bool(as_mask(score_text.unwrapped(column).str.contains(r"^[\[({]|,")).any())
