"""Yes or no for each class of a multi-label record: its true classes, or its predicted ones.

A class has a field of its own, such as `label_spam`. Or the plain field answers all of them with a
list of those that hold, or some of them with an object.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import orjson
import polars as pl

from monitor.events.columns import ABSENT, as_text, first_present
from monitor.events.fields.labels import NO_LABEL, UNKNOWN_LABEL, label_key, truth_of
from monitor.events.fields.segments import to_categorical
from monitor.events.rejects import listed
from monitor.events.schema import absence_of, field_of_class, fold
from monitor.quantifiers.sample import Array

_MAX_LIST_CHARACTERS = 20_000  # Room for the longest names of the most classes.

ColumnOf = Callable[[str], pl.Series]
"""A field's values, all null if no record has it."""


@dataclass(frozen=True, slots=True)
class Answers:
    """What some records say of one class."""

    indexes: Array  # 1 for yes, 0 for no, NO_LABEL or UNKNOWN_LABEL.
    written: pl.Series  # The text that each was read from.


def read_answers(
    column_of: ColumnOf,
    field: str,
    classes: Sequence[str],
    asked: pl.Series | None = None,
    only: str | None = None,
) -> list[Answers]:
    """For each class, or `only` one. Its own field wins over the plain one.

    `asked` is the column ASKED_CLASS.
    """
    plain = as_text(column_of(field))
    coded = to_categorical(plain)
    by_name = _places_by_name(classes)
    by_value = [_of_all_classes(value, classes, by_name) for value in coded.values]
    in_lists = np.array([*by_value, [NO_LABEL] * len(classes)], dtype=np.int8)[coded.codes]
    places = None if asked is None else _places(as_text(asked), classes)
    found = []
    for place, name in enumerate(classes):
        if only not in (None, name):
            continue
        indexes, written = in_lists[:, place].astype(np.intp), plain
        if places is not None and (places != NO_LABEL).any():
            indexes = np.where(places == NO_LABEL, indexes, NO_LABEL)
            indexes = np.where(places == place, _yes_or_no(plain, name), indexes)
            indexes[(places == UNKNOWN_LABEL) & (in_lists[:, place] != NO_LABEL)] = UNKNOWN_LABEL
        own = as_text(column_of(field_of_class(field, name)))
        if own.null_count() < len(own):
            own_indexes = _yes_or_no(own, name)
            if places is not None:  # The record's chance of a label is that of its class's audit.
                own_indexes[(places != NO_LABEL) & (places != place)] = NO_LABEL
            indexes = np.where(own_indexes == NO_LABEL, indexes, own_indexes)
            given = own.clone().scatter(np.flatnonzero(own_indexes == NO_LABEL), None)
            written = first_present([given, plain])
        found.append(Answers(indexes, written))
    return found


def unknown_classes(asked: pl.Series, classes: Sequence[str]) -> Array:
    """Where the column ASKED_CLASS names none of the classes."""
    return _places(as_text(asked), classes) == UNKNOWN_LABEL


def place_of_class(name: str, classes: Sequence[str]) -> int | None:
    """Its index. Case and stray spaces do not count."""
    return _places_by_name(classes).get(label_key(name))


def advise_answer(field: str, classes: Sequence[str]) -> str:
    """How to write what `read_answers` has not understood."""
    own = f"write 1 or 0 in a field for each class, as in {field_of_class(field, classes[0])!r}"
    if "{class}" in field:
        return own
    return f'{own}, or in {field!r} a list such as ["{classes[0]}"] or [], of {listed(classes)}'


def _places(asked: pl.Series, classes: Sequence[str]) -> Array:
    known = dict.fromkeys(ABSENT, NO_LABEL) | _places_by_name(classes)
    coded = to_categorical(asked)
    places = [known.get(label_key(value), UNKNOWN_LABEL) for value in coded.values]
    return np.array([*places, NO_LABEL], dtype=np.intp)[coded.codes]


def _places_by_name(classes: Sequence[str]) -> dict[str, int]:
    return {label_key(name): place for place, name in enumerate(classes)}


def _yes_or_no(column: pl.Series, name: str) -> Array:
    coded = to_categorical(column)
    indexes = [_one_answer(value, name) for value in coded.values]
    return np.array([*indexes, NO_LABEL], dtype=np.intp)[coded.codes]


def _one_answer(value: str, name: str) -> int:
    if (truth := truth_of(value)) is not None:
        return truth
    words = dict.fromkeys(ABSENT, NO_LABEL) | {fold(absence_of(name)): 0, fold(name): 1}
    return words.get(fold(value), UNKNOWN_LABEL)


def _of_all_classes(value: str, classes: Sequence[str], places: Mapping[str, int]) -> list[int]:
    """A bare name does not say whether the others were looked for, so only a list is read."""
    unknown = [UNKNOWN_LABEL] * len(classes)
    if fold(value) in ABSENT:  # "None" may mean no class as well as no label.
        return unknown if fold(value) == "none" else [NO_LABEL] * len(classes)
    parsed = _parsed(value)
    if not isinstance(parsed, list | tuple | set | dict):
        return unknown
    named = {places.get(label_key(str(name))): name for name in parsed}
    # Another name may be a misspelt class, unless an object answers for every class as well.
    if None in named and not (isinstance(parsed, dict) and len(named) > len(classes)):
        return unknown
    indexes = [NO_LABEL if isinstance(parsed, dict) else 0] * len(classes)
    for place, name in named.items():
        if place is not None:
            said = parsed[name] if isinstance(parsed, dict) else 1
            indexes[place] = _one_answer(str(said), classes[place])
    return indexes


def _parsed(value: str) -> object:
    """As JSON, or as Python writes a list into a table's cell."""
    if len(value) > _MAX_LIST_CHARACTERS or not value.lstrip().startswith(("[", "(", "{")):
        return None
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        try:
            return ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
