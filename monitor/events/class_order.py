"""The classes of a reference and their order, where no configuration gives them."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from pydantic import ValidationError

from monitor.errors import UserError
from monitor.events.columns import ABSENT, is_absent, name_key
from monitor.events.fields import score_text
from monitor.events.fields.labels import class_indexes, label_key, truth_of
from monitor.events.fields.scores import ScoreReader
from monitor.events.rejects import listed
from monitor.events.schema import MAX_CLASSES, EventSchema, Fields, fold
from monitor.validation import plain_message


def infer_classes(table: pl.DataFrame, label: str, fields: Fields) -> tuple[str, ...]:
    """`p_<class>` columns and objects name the classes; otherwise the labels do.

    With one score the second class is the 1, true or yes, or else the one that scores higher.
    A list is taken in the order that agrees best with the labels.
    """
    field = fields.prediction or fields.score
    scored = table.filter(~is_absent(table[field])) if field in table else table.clear()
    labelled = _distinct((table if scored.is_empty() else scored)[label])
    if fields.prediction:
        return _checked(_two_in_order(sorted(labelled)))

    keys = _object_keys(scored[field]) if scored.height else []
    columns = [name.strip()[2:] for name in table.columns if name_key(name).startswith("p_")]
    spelled = {name_key(name): name for name in labelled}
    named = [spelled.get(name_key(name), name) for name in keys or columns]
    if keys or (scored.is_empty() and len(named) > 1):
        return _checked(_two_in_order(named))
    if len(named) > 2 and set(labelled) <= set(named):
        return _checked(named)
    if scored.is_empty() and len(named) == 1 and named[0] in labelled:
        return _checked([*(name for name in labelled if name != named[0]), named[0]])

    classes = _checked(_two_in_order(sorted(labelled)))
    if scored.is_empty() or all(truth_of(name) is not None for name in classes):
        return classes
    return _by_scores(scored[field], scored[label], classes)


def _object_keys(scores: pl.Series) -> list[str]:
    members = score_text.members(scores.head(1).str.strip_chars()).to_list()[0]
    return [member["name"] for member in members or []]


def _distinct(labels: pl.Series) -> list[str]:
    """The commonest spelling of each label, with 1.0 as 1."""
    counts = labels.drop_nulls().str.strip_chars().alias("label").value_counts()
    names: dict[str, str] = {}
    for name in counts.sort(["count", "label"], descending=[True, False])["label"]:
        key = label_key(name)
        if key not in ABSENT or key == "none":
            names.setdefault(key, name if key == fold(name) or name.isdigit() else key)
        if len(names) > MAX_CLASSES:
            break
    return list(names.values())


def _two_in_order(names: list[str]) -> list[str]:
    return names[::-1] if [truth_of(name) for name in names] == [1, 0] else names


def _checked(names: Sequence[str]) -> tuple[str, ...]:
    if not 2 <= len(names) <= MAX_CLASSES:
        raise UserError(
            f"the labels are {listed(names) or 'all empty'}, but a reference needs rows "
            f"of at least 2 classes and at most {MAX_CLASSES}"
        )
    try:
        return EventSchema(classes=tuple(names)).classes
    except ValidationError as error:
        problem = plain_message(error.errors()[0])
        raise UserError(f"{listed(names)} cannot be the names of classes: {problem}") from None


def _by_scores(column: pl.Series, labels: pl.Series, classes: tuple[str, ...]) -> tuple[str, ...]:
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    scores = ScoreReader(EventSchema(classes=classes)).read({"score": column}, len(column))
    indexes = class_indexes(labels, classes)
    written = scores.written
    if len(classes) == 2:
        last = written[:, -1]
        written = np.column_stack([np.where(scores.single, -last, written[:, 0]), last])
    usable = np.isfinite(written).all(axis=1)
    groups = [written[usable & (indexes == index)] for index in range(len(classes))]
    if not all(len(group) for group in groups):
        return classes  # reading the reference will say what is wrong with its scores
    means = np.array([group.mean(axis=0) for group in groups])
    _, order = linear_sum_assignment(means.T, maximize=True)
    return tuple(classes[index] for index in order)
