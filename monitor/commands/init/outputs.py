"""Infer which field of the events, or column of the reference, holds the classifier's output."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from monitor.commands.init.inference import SCORE_LIKE, is_fractional, is_like, is_numeric, the_one
from monitor.events.columns import as_numbers, matching, name_key
from monitor.events.fields.labels import class_indexes, is_code, label_key, truth_of
from monitor.events.fields.score_advice import class_patterns
from monitor.events.fields.scores import ScoreReader
from monitor.events.paths.syntax import EVERY
from monitor.events.schema import CLASS, EventSchema
from monitor.events.verdict_names import may_name_classes

_NUMBERS = r"^\s*\[(?:[\s,]*[-+\d.eE]+){2,}\s*\]"
_TWO_MEMBERS = r'^\s*\{(?:[\s,]*"[^"]*"\s*:\s*[-+\d.eE]+){2}\s*\}'
_PROBABILITY_LIKE = re.compile(r"prob|score|conf")
_INPUT_LIKE = re.compile(r"(?:inputs?|instances|features)(?:[.\[]|$)")
# Enough values to tell what a column holds, though a few are stray. Long ones are slower.
_SAMPLED_PREDICTIONS, _SAMPLED_VECTORS, _MOST = 1_000, 200, 0.9


def output_field(
    table: pl.DataFrame, schema: EventSchema, elsewhere: Collection[str], what: str
) -> tuple[str, str]:
    """The role, `score` or `prediction`, and its field or pattern.

    `schema` has the classes, in any order. A name that is also used `elsewhere` is preferred.
    """
    classes = schema.classes
    vectors = [column.name for column in table if _is_vector(column, schema)]
    if item := next((name for name in vectors if name.endswith(EVERY)), None):
        return "score", item
    for name in matching(table.columns, "score")[:1]:
        # One number tells less of several classes than a field for each.
        is_less = len(classes) > 2 and is_fractional(table[name])
        is_less = is_less and bool(class_patterns(table.columns, classes))
        if name in vectors or not (is_less or table[name].str.contains(r"^\s*\{").any()):
            return "prediction" if _are_among(table[name], classes) else "score", name
    keys = {name_key(f"p_{name}") for name in classes}
    per_class = [key for key in map(name_key, table.columns) if key.startswith("p_")]
    if len(per_class) > 1 or keys.intersection(per_class):
        return "score", "score"

    members = tuple(name + step for name in vectors for step in ".[")
    vectors = [name for name in vectors if not name.startswith(members)]
    vectors = [name for name in vectors if _sums_to_one(table[name], schema)] or vectors
    numbers = [c.name for c in table if not c.name.startswith(members) and is_fractional(c)]
    if patterns := _patterns(table, numbers, schema):
        return "score", "score" if patterns[0] == CLASS else patterns[0]
    varied = [name for name in numbers if table[name].drop_nulls().n_unique() > 1]
    scores = _without_copies(table, vectors + (varied or numbers))
    scores = [name for name in scores if not is_like(_INPUT_LIKE, name)] or scores
    predictions = [
        column.name for column in table if role_of(column, classes, elsewhere) == "prediction"
    ]
    for role, names in (("score", scores), ("prediction", _without_copies(table, predictions))):
        shared = [name for name in names if _is_among(name, elsewhere)]
        alike = [name for name in names if is_like(SCORE_LIKE, name)]
        if narrowed := [name for name in shared if name in alike] or alike or shared:
            named = [name for name in narrowed if classes_named_in(name, classes)]
            whole = [name for name in narrowed if name in vectors]
            return role, the_one(whole or named or narrowed, "score", what, table.columns)
    role = "score" if scores else "prediction"
    return role, the_one(scores or predictions, "score", what, table.columns)


def role_of(
    column: pl.Series, classes: Sequence[str], elsewhere: Collection[str] | None = None
) -> str:
    """`prediction` if the first values are all classes, else `score`.

    0 and 1 count in a column that is named like a class or used `elsewhere`, or without that.
    """
    if _are_among(column, classes):
        return "prediction"
    values = column.drop_nulls().head(_SAMPLED_PREDICTIONS).unique()
    are_truths = len(values) and all(truth_of(value) is not None for value in values)
    is_meant = (
        elsewhere is None or may_name_classes(column.name) or _is_among(column.name, elsewhere)
    )
    is_read = are_truths and (class_indexes(values, classes) >= 0).all()
    return "prediction" if is_read and is_meant else "score"


def classes_named_in(field: str, classes: Sequence[str]) -> list[str]:
    """The classes that a field is named after, as `spam_prob` is."""
    last = name_key(field).rpartition(".")[2]
    named = [c for c in classes if not is_code(c) and f"_{name_key(c)}_" in f"_{last}_"]
    return sorted(named, key=len)[-1:]  # `not_spam` is not named after spam.


def _are_among(column: pl.Series, classes: Sequence[str]) -> bool:
    values = set(map(label_key, column.drop_nulls().head(_SAMPLED_PREDICTIONS).unique()))
    return bool(values) and values <= set(map(label_key, classes))


def _is_among(path: str, names: Collection[str]) -> bool:
    return bool(matching(names, path) or matching(names, path.rpartition(".")[2]))


def _patterns(table: pl.DataFrame, numbers: Sequence[str], schema: EventSchema) -> list[str]:
    """Those that give each class a number, the likeliest first."""

    def sum_to_one(pattern: str) -> bool:
        names = (matching(numbers, pattern.replace(CLASS, name))[0] for name in schema.classes)
        total = sum(as_numbers(table[name]) for name in names)
        return bool(np.nanmedian(np.abs(total - 1)) < 1 - _MOST)

    patterns = class_patterns(numbers, schema.classes)
    # Numbered classes fit any numbered columns, such as features.
    if all(map(is_code, schema.classes)):
        patterns = [each for each in patterns if is_like(SCORE_LIKE, each) or sum_to_one(each)]
    return sorted(
        patterns, key=lambda each: (not sum_to_one(each), not is_like(_PROBABILITY_LIKE, each))
    )


def _without_copies(table: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """An item of a list may have a path by its name and one by its place. The first is kept."""
    placed = [name for name in names if "[0]" in name]
    others = [name for name in names if name not in placed]
    return others + [n for n in placed if not any(table[n].equals(table[o]) for o in others)]


def _sums_to_one(column: pl.Series, schema: EventSchema) -> bool:
    """Scores do, unless they are on another scale. A model's inputs do not."""
    values = column.drop_nulls().head(_SAMPLED_VECTORS)
    return bool(ScoreReader(schema).read({"score": values}, len(values)).invalid.mean() < 1 - _MOST)


def _is_vector(column: pl.Series, schema: EventSchema) -> bool:
    """Whether a column has each record's scores in one value: a list, an object or pairs."""
    values = column.drop_nulls().head(_SAMPLED_VECTORS)
    if not values.str.contains(r"\d\.\d").any() or is_numeric(values):
        return False
    enough = _MOST * len(values)
    if values.str.contains(_NUMBERS).sum() >= enough:
        return True
    if all(map(is_code, schema.classes)) and values.str.contains(_TWO_MEMBERS).sum() >= enough:
        return True
    written = ScoreReader(schema).read({"score": values}, len(values)).written
    # One object with a class and a number may hold an ordinary score, so its members are judged.
    is_pair = written.partial & values.str.contains(r"^\s*\{").to_numpy()
    return bool((written.usable & ~is_pair).sum() >= enough)
