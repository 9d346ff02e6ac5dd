"""Labels and predictions to class indexes."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from monitor.events.columns import ABSENT, as_text
from monitor.events.fields.segments import to_categorical
from monitor.events.schema import fold
from monitor.quantifiers.sample import Array

NO_LABEL = -1
UNKNOWN_LABEL = -2

_TRUTH = {"0": 0, "false": 0, "f": 0, "no": 0, "n": 0, "1": 1, "true": 1, "t": 1, "yes": 1, "y": 1}
_WHOLE = re.compile(r"([+-]?\d{1,18})(?:[.,]0*)?(?:e\+?0+)?")
_PREFIX = re.compile(r"^_*(?:label|class)[_ :-]+(?=.)")  # as in LABEL_1 and __label__spam


def class_indexes(values: pl.Series, classes: Sequence[str]) -> Array:
    """Each value's class: NO_LABEL where there is none, UNKNOWN_LABEL where it is no class.

    Case and stray spaces do not count, and 1.0 is 1. With two classes, 1 or true means the second
    and 0 or false the first, unless the classes' own names say otherwise.
    """
    coded = to_categorical(as_text(values))
    spellings = _spellings(tuple(classes))
    indexes = [
        next((spellings[key] for key in _readings(value) if key in spellings), UNKNOWN_LABEL)
        for value in coded.values
    ]
    return np.array([*indexes, NO_LABEL], dtype=np.intp)[coded.codes]


def _readings(value: str) -> Iterator[str]:
    yield fold(value)
    yield label_key(value)
    if (bare := label_key(_PREFIX.sub("", fold(value)))) not in ABSENT:
        yield bare


def label_key(value: str) -> str:
    """The form in which labels are compared."""
    key = fold(value)
    whole = _WHOLE.fullmatch(key)
    return str(int(whole[1])) if whole else key


def truth_of(value: str) -> int | None:
    """1 or 0 for a word that means yes or no."""
    return _TRUTH.get(label_key(value))


def is_code(value: str) -> bool:
    """Whether a value is a number or a word for yes or no, as any flag or count may be."""
    key = label_key(value)
    return key in _TRUTH or key.isdigit() or key in ABSENT


def describe_codes(values: pl.Series, classes: Sequence[str]) -> str | None:
    """How 0 and 1, or true and false, are read, if they name these classes by position alone."""
    if len(classes) != 2 or any(truth_of(name) is not None for name in classes):
        return None
    spellings = _spellings(tuple(classes))
    distinct = as_text(values).drop_nulls().unique()
    keys = (next(filter(spellings.__contains__, _readings(value)), "") for value in distinct)
    codes = {key for key in keys if key in _TRUTH}
    if not codes:
        return None
    no, yes = ("0", "1") if codes & {"0", "1"} else ("false", "true")
    return f"{no} is read as {classes[0]!r} and {yes} as {classes[1]!r}"


@lru_cache(maxsize=64)
def _spellings(classes: tuple[str, ...]) -> dict[str, int]:
    spellings = dict.fromkeys(ABSENT, NO_LABEL)
    keys = [label_key(name) for name in classes]
    if len(classes) == 2:
        truths = [_TRUTH.get(key) for key in keys]
        if set(truths) == {0, 1}:
            spellings |= {word: truths.index(truth) for word, truth in _TRUTH.items()}
        elif truths == [None, None] and not any(_WHOLE.fullmatch(key) for key in keys):
            spellings |= {word: _TRUTH[word] for word in ("0", "1", "false", "true")}
    spellings |= {key: index for index, key in enumerate(keys) if keys.count(key) == 1}
    return spellings | {fold(name): index for index, name in enumerate(classes)}
