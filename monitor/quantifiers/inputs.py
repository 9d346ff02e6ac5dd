"""Checks the labels, weights and scores that a library user passes, and makes arrays of them."""

from typing import Any

import numpy as np

from monitor.errors import UserError
from monitor.quantifiers.columns import class_columns
from monitor.quantifiers.sample import Array, as_matrix

_BLOCK = 32_768  # rows checked at a time: few enough to stay in the processor's cache
_EXACT = 1e-12  # a sum this near to 1 is off only by float64 rounding
_ROUNDING = 1e-6  # a score this far outside [0, 1] is off only by float32 rounding
_ROUNDING_OF_SUM_PER_CLASS = 0.0051  # scores written with two decimals
_MOST_ROUNDING_OF_SUM = 0.1  # so that with many classes a wrong sum is still refused


def encode_labels(y: Any) -> tuple[Array, Array]:
    """The sorted classes, and each label's index among them."""
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or not len(labels):
        raise UserError(f"y must hold one label per row, but its shape is {labels.shape}.")
    try:
        classes, indexes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise UserError("y has missing labels or labels of mixed types. Mend those rows.") from None
    if np.any(classes != classes):
        raise UserError("y has missing labels. Drop those rows.")
    if len(classes) < 2:
        raise UserError(
            f"every label in the reference is {classes.tolist()[0]!r}. "
            "Add rows of the other classes."
        )
    return classes, indexes


def true_shares(y: Any, classes: Array, sample_weight: Any, rows: int) -> Array:
    """Each class's share among the labels `y`, of which there must be `rows`."""
    labels = np.asarray(y)
    if labels.shape not in ((rows,), (rows, 1)):
        raise UserError(f"y must hold one label for each of {rows:,} rows, not {labels.shape}.")
    matches = labels.reshape(-1, 1) == classes
    if not (known := matches.any(axis=1)).all():
        raise UserError(
            f"y has the label {labels.ravel().tolist()[known.argmin()]!r}, which is no class of "
            f"the reference ({', '.join(map(str, classes[:10]))})."
        )
    return np.average(matches, axis=0, weights=check_weights(sample_weight, rows))


def check_weights(sample_weight: Any, rows: int) -> Array:
    if sample_weight is None:
        return np.ones(rows)
    weights = _numbers(sample_weight, "sample_weight")
    if weights.shape != (rows,):
        raise UserError(f"sample_weight has shape {weights.shape}, but there are {rows:,} rows.")
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise UserError("sample_weight must be finite, not negative, and not all zero.")
    return weights


def check_scores(X: Any, classes: Array) -> Array:
    """(rows, classes) with rows that sum to 1, from scores or from bare predicted classes."""
    named = class_columns(X, classes)
    values = np.asarray(X[named] if named else X)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim not in (1, 2) or not values.size:
        raise UserError(
            f"scores must have shape (rows,) or (rows, classes) and at least one row, "
            f"not {values.shape}."
        )
    if values.ndim == 1 and _are_predictions(values, classes):
        return _one_hot(values, classes)
    columns = 2 if values.ndim == 1 else values.shape[1]
    if columns != len(classes):
        raise UserError(
            f"the scores are for {columns} classes, but the reference's labels have {len(classes)}"
            f" ({', '.join(map(str, classes[:10]))}). Give one score column per class and "
            "reference rows of every class, or set learner= if these are features."
        )
    scores = _numbers(values, "scores")
    if scores.shape[1:] == (2,) and _are_exact_pairs(scores):
        return scores
    scores = _probabilities(scores)
    return as_matrix(scores) if scores.ndim == 1 else _summing_to_one(scores)


def _are_predictions(values: Array, classes: Array) -> bool:
    if isinstance(values[0], str):
        return True
    if isinstance(classes[0], str):
        return False
    if values.dtype.kind == "f":
        return len(classes) > 2 and bool(np.isin(values, classes).all())
    return values.dtype.kind in "iub"


def _one_hot(predictions: Array, classes: Array) -> Array:
    matches = predictions[:, None] == classes
    known = matches.any(axis=1)
    if not known.all():
        row = int(known.argmin())
        raise UserError(
            f"row {row} predicts {predictions.tolist()[row]!r}, which is no class of the reference "
            f"({', '.join(map(str, classes[:10]))}). If it is a score, pass scores as floats."
        )
    return matches.astype(float)


def _numbers(values: Any, name: str) -> Array:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} must be numbers: {error}.") from None


def _are_exact_pairs(scores: Array) -> bool:
    """A fast path for the usual input: checks are most of `pac` in benchmarks/method_speed.py."""
    for start in range(0, len(scores), _BLOCK):
        block = scores[start : start + _BLOCK]
        sums = block[:, 0] + block[:, 1]
        if not (block.min() >= 0 and 1 - _EXACT < sums.min() <= sums.max() < 1 + _EXACT):
            return False
    return True


def _probabilities(scores: Array) -> Array:
    least, most = scores.min(), scores.max()
    if least >= 0 and most <= 1:
        return scores
    if least >= -_ROUNDING and most <= 1 + _ROUNDING:
        return scores.clip(0, 1)
    if np.isnan(least):
        advice = "Drop the rows without a score."
    elif least >= 0 and most <= 100:
        advice = "If these are percentages, divide them by 100."
    elif most <= 0:
        advice = "If these are log-probabilities, take their exponential."
    else:
        advice = "Turn logits into probabilities first, or set learner= if these are features."
    place = tuple(np.argwhere(~(np.abs(scores - 0.5) <= 0.5 + _ROUNDING))[0])
    raise UserError(
        f"scores must lie in [0, 1], but row {place[0]} has {scores[place]:g}. {advice}"
    )


def _summing_to_one(scores: Array) -> Array:
    classes = scores.shape[1]
    sums = scores @ np.ones(classes)
    worst = max(sums.max() - 1, 1 - sums.min())
    if worst < _EXACT:
        return scores
    if worst > min(_ROUNDING_OF_SUM_PER_CLASS * classes, _MOST_ROUNDING_OF_SUM):
        row = int(np.abs(sums - 1).argmax())
        raise UserError(
            f"the scores of row {row} sum to {sums[row]:g}, not 1. Give each class's probability."
        )
    return scores / sums[:, None]
