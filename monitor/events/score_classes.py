"""Find the field that says which class each score is for, where no setting names it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from monitor.events.columns import Columns, as_mask, as_numbers, as_text, name_key
from monitor.events.fields import score_pairs, score_text
from monitor.events.fields.labels import UNKNOWN_LABEL, class_indexes, is_code
from monitor.events.fields.scores import ScoreReader
from monitor.events.schema import CLASS, EventSchema
from monitor.quantifiers.sample import Array

_VERDICT = re.compile(r"pred|verdict|winner|y_?hat|(?:^|[._])top")
_CLASS = re.compile(
    r"(?:label|class|categor(?:y|ie)|pred(?:ict(?:ion|ed))?|verdict|decision|flagged)(?:_?name|_id)?(?:e?s)?$"
)
_LABEL = re.compile(r"(?:label|pred(?:ict(?:ion|ed))?|predicted_class|verdict)s?$")
_TRUTH = re.compile(r"true|truth|actual|gold|human|review|annot|expected|target|(?:^|\.)y$")
_MOST = 0.9  # A few stray records must not hide what a field holds.
# The share of a winner's confidences that are at least 0.5. A threshold other than 0.5 leaves
# some lower, which only a field that is named like a verdict can be trusted to show.
LEAST_HIGH_SHARE, _HIGH_SHARE = 0.8, 0.95
_TELLS_CLASSES_APART = 0.75  # As an AUC.
_DISTINCT_MEANS = 0.15
_ENOUGH_TO_VARY, _ENOUGH_OF_EACH = 20, 5
_ROUNDING = 0.05  # Two ways of writing one probability differ by less.
RARE = 0.02
"""The share of contradictions that may be stray records."""


def may_name_classes(field: str, classes: Sequence[str] | None = None) -> bool:
    """Whether a field is named like the class that a classifier gave, or like a flag for one."""
    key = name_key(field)
    last = key.rpartition(".")[2]
    is_flag = (
        last.startswith("is_")
        if classes is None
        else last.removeprefix("is_") in map(name_key, classes)
    )
    return (is_flag or bool(_CLASS.search(key))) and not _TRUTH.search(key)


def is_foreign_verdict(column: pl.Series, scores: Array, classes: Sequence[str]) -> bool:
    """Whether a field names two classes in other words than `classes`, beside only high scores."""
    key = name_key(column.name)
    if not _LABEL.search(key) or _TRUTH.search(key) or (scores >= 0.5).mean() < 1 - RARE:
        return False
    column = score_pairs.only_names(column)
    if column.dtype.is_nested():
        return False
    counts = as_text(column).alias("name").value_counts()
    is_two = counts.height == 2 and (counts["count"] >= _ENOUGH_OF_EACH).all()
    return is_two and bool((class_indexes(counts["name"], classes) == UNKNOWN_LABEL).any())


def naming_fields(columns: Iterable[pl.Series], classes: Sequence[str]) -> dict[str, Array]:
    """The class indexes of each field that gives nearly every record a class, likeliest first."""
    found = {}
    for column in map(score_pairs.only_names, columns):
        if column.dtype.is_nested() or _TRUTH.search(name_key(column.name)):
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
    return dict(sorted(found.items(), key=lambda item: not _is_verdict(item[0])))


def _is_verdict(field: str) -> bool:
    return _VERDICT.search(name_key(field)) is not None


class Confidences:
    """Counts that tell the confidence in a named class from the second class's probability."""

    def __init__(self, scores: Array, named: Array) -> None:
        """`named` has the index of each record's class, of two."""
        of_first = scores[named == 0]
        self.records, self.high = len(scores), int((scores >= 0.5).sum())
        self.first, self.first_high = len(of_first), int((of_first >= 0.5).sum())
        self.first_sum = float(of_first.sum())

    def __iadd__(self, other: Self) -> Self:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)
        return self

    def are_winners(self, field: str) -> bool:
        """Whether the scores are high whichever class is named. True also if there are none."""
        share = LEAST_HIGH_SHARE if _is_verdict(field) else _HIGH_SHARE
        return self.high >= share * self.records and self.first_high >= share * self.first

    def are_like(self, field: str, scores: Array, labels: Array) -> bool:
        """Whether a reference's ordinary scores explain them: the second class's, with labels."""
        of_first = scores[labels == 0]
        if not len(of_first) or not self.first:
            return False
        if (of_first >= 0.5).mean() >= LEAST_HIGH_SHARE:  # as similarities are, for one
            return tells_classes_apart(scores, labels)
        if _is_verdict(field):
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


def contradictions(columns: Columns, lone: Array, schema: EventSchema) -> Array:
    """The records whose `lone` score is not what their `p_<class>` fields say.

    A score that the user has named may be another one on purpose, unless it is the winner's.
    """
    reader = ScoreReader(schema.with_fields(score=f"p_{CLASS}", score_class=""))
    by_class = reader.read(columns, len(lone)).values
    differ = np.abs(lone - by_class) > _ROUNDING
    if schema.fields.score != "score":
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
    if _TRUTH.search(name_key(names.name)) or not (_holds_lists(names) and _holds_lists(scores)):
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


def _holds_lists(column: pl.Series) -> bool:
    if column.dtype in (pl.List, pl.Array):
        return True
    if column.dtype != pl.String:
        return False
    return bool(as_mask(score_text.unwrapped(column).str.contains(r"^[\[({]|,")).any())
