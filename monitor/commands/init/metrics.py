"""Notice a log in which only some records are the classifier's, and choose those."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from monitor.commands.init.inference import is_like, is_numeric, is_writable
from monitor.events.columns import is_absent, matching, name_key
from monitor.events.fields.labels import class_indexes
from monitor.events.metric_names import is_telling, may_name_metric

_KIND = re.compile(r"(?:^|[._])(?:type|kind|event|msg|message|logger)$")
_MAX_KINDS, _MOST = 50, 0.9


@dataclass(frozen=True, slots=True)
class Selection:
    """A field that tells kinds of record apart, and its values, the likeliest first."""

    field: str
    values: list[str]
    is_sure: bool  # Whether something shows that the first is the one.


def find_selection(
    events: pl.DataFrame,
    scored: pl.Series,
    shared: Sequence[str],
    reference: pl.DataFrame,
    words: Collection[str],
    classes: Sequence[str],
) -> Selection | None:
    """`scored` has a value where a record has a score.

    The metrics of one item share the fields in `shared`. `words` say what the reference is about.
    """
    has_score = pl.Series(~is_absent(scored))
    kinds = [each for each in events if _may_be_kind(each, classes)]
    for column in sorted(kinds, key=lambda each: not is_telling(each.name)):
        values = _by_frequency(column.filter(has_score))
        if len(values) > 1:
            named = _named(values, column.name, reference, words, classes)
            if (
                is_telling(column.name)
                or (named and may_name_metric(column.name))
                or _recur(events.filter(has_score), column.name, shared)
            ):
                return Selection(
                    column.name, list(dict.fromkeys([*named, *values])), len(named) == 1
                )
    for column in kinds if not has_score.all() else ():
        values = _by_frequency(column.filter(has_score))
        others = column.filter(~has_score).is_in(values).fill_null(False)
        if (
            len(values) == 1
            and not column.filter(has_score).has_nulls()
            and others.sum() <= (1 - _MOST) * len(others)
        ):
            return Selection(column.name, values, is_sure=True)
    return None


def _named(
    values: Sequence[str],
    field: str,
    reference: pl.DataFrame,
    words: Collection[str],
    classes: Sequence[str],
) -> list[str]:
    """The values that the reference is about, or else those that are named after a class."""
    own = [
        value
        for name in matching(reference.columns, field)
        for value in _by_frequency(reference[name])
    ]
    about = _words(" ".join([*words, *(own if len(own) == 1 else ())]))
    after_a_class = [value for value in values if any(_words(c) in _words(value) for c in classes)]
    return [value for value in values if _words(value) in about] or after_a_class


def _may_be_kind(column: pl.Series, classes: Sequence[str]) -> bool:
    if not (may_name_metric(column.name) or is_like(_KIND, column.name)):
        return False
    values = column.drop_nulls().unique()
    is_few = 0 < len(values) <= _MAX_KINDS and is_writable(column.name) and not is_numeric(column)
    return is_few and not (class_indexes(values, classes) >= 0).all()


def _by_frequency(column: pl.Series) -> list[str]:
    counts = column.drop_nulls().str.strip_chars().alias("value").value_counts()
    return counts.sort(["count", "value"], descending=[True, False])["value"].to_list()


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", "_", f"_{name_key(text)}_")


def _recur(events: pl.DataFrame, field: str, shared: Sequence[str]) -> bool:
    """Whether most items have one record each of several kinds, as segments do not."""
    for name in shared:
        pairs = pl.DataFrame({"item": events[name], "kind": events[field]}).drop_nulls()
        items, kinds = pairs["item"].n_unique(), pairs.n_unique()
        if kinds >= _MOST * pairs.height and kinds >= 2 * _MOST * items > 0:
            return True
    return False
