"""Checks that a reference can support an estimate: errors if not, warnings if barely."""

from collections.abc import Sequence

import numpy as np
import scipy

from monitor.errors import UserError
from monitor.quantifiers.sample import Array, as_matrix
from monitor.quantifiers.sampling_weights import class_sizes
from monitor.quantifiers.unmixing import class_means

MIN_ROWS = 2  # of a class: the fewest that have a variance
FEW_ROWS = 30  # of a class: the usual rule of thumb for a mean to be about normal
_CLEAR = 3.0  # standard errors, which a difference reaches by chance about once in 700 times


def diagnose(
    scores: Array,
    labels: Array,
    classes: Sequence[object],
    weights: Array | None = None,
    *,
    sampled: bool = False,
) -> list[str]:
    """Raise UserError for a reference that is of no use, and return the doubts about any other.

    The `weights` are counts, unless the rows were `sampled` with chances of one over them.
    """
    scores = as_matrix(scores)
    weights = np.ones(len(labels)) if weights is None else weights
    names = np.array([repr(str(name)) for name in classes])
    rows = np.bincount(labels, minlength=len(names))
    sizes = (class_sizes if sampled else np.bincount)(labels, weights, len(names))
    _require_rows(np.maximum(sizes, rows), names)
    if np.ptp(scores, axis=0).max() < 1e-12:
        raise UserError(
            "every row of the reference has the same score, so it says nothing about the classes. "
            "Check that the score column holds the classifier's output."
        )

    means = class_means(scores, labels, weights)
    _require_order(scores, weights, means, sizes, names)

    doubts = []
    if (few := sizes < FEW_ROWS).any():
        has = "is, as weighted, worth" if sampled else "has"
        which = ", above all of the kind whose weight is greatest" if sampled else ""
        doubts.append(
            f"the reference {has} fewer than {FEW_ROWS} rows of {_listed(names[few])}, "
            f"so intervals will be wide. Label more rows{which}."
        )
    if (weak := _signal(scores, weights, means, sizes) < _CLEAR).any():
        doubts.append(
            f"the reference shows little or no signal for {_listed(names[weak])}: the scores "
            "hardly differ between the classes, so estimates say little. "
            "Check that scores and labels belong to the same rows, or label more rows."
        )
    if _separates(scores, labels):
        doubts.append(
            "the reference's scores separate the classes perfectly. If the classifier was trained "
            "on these rows, its errors will go uncorrected: use held-out or cross-validated scores."
        )
    return doubts


def _require_rows(sizes: Array, names: Array) -> None:
    if (sizes == 0).any():
        raise UserError(
            f"the reference has no rows of class {_listed(names[sizes == 0])}. "
            "Add labelled rows of every class, or remove the class."
        )
    if (sizes < MIN_ROWS).any():
        raise UserError(
            f"the reference has only one row of class {_listed(names[sizes < MIN_ROWS])}, which "
            f"cannot show how its scores vary. Label more: {FEW_ROWS} a class is a start."
        )


def _require_order(scores: Array, weights: Array, means: Array, sizes: Array, names: Array) -> None:
    """Refuse if the columns clearly match the labels better in another order."""
    if any((means.argmax(axis) == np.arange(len(names))).all() for axis in (0, 1)):
        return  # No other order can be better, and that spares a slow import.
    _, columns = scipy.optimize.linear_sum_assignment(means, maximize=True)
    moved = np.flatnonzero(columns != np.arange(len(names)))
    if not len(moved):
        return
    gain = (means[moved, columns[moved]] - means[moved, moved]).sum()
    noise = _variances(scores[:, columns[moved]] - scores[:, moved], weights) @ (1 / sizes[moved])
    # The best of many orders gains something by chance alone.
    needed = max(_CLEAR, np.sqrt(2 * len(moved) * np.log(len(names))))
    # A weak classifier of ordered or rare classes also gains from another order. So refuse only if
    # the columns say nothing of their own classes, or if the other order suits every class.
    uninformative = np.median(_signal(scores, weights, means, sizes)[moved]) < _CLEAR
    suits_all = (means.argmax(axis=1) == columns).all()
    if gain > needed * np.sqrt(noise) and (uninformative or suits_all):
        rule = " With two classes, the score is the probability of the second." * (len(names) == 2)
        raise UserError(
            "the reference's scores run against its labels, so the classes seem to be in the wrong "
            f"order. The scores fit the order {', '.join(names[np.argsort(columns)])}.{rule} "
            "Reorder the classes or the score columns."
        )


def _signal(scores: Array, weights: Array, means: Array, sizes: Array) -> Array:
    """By how many standard errors each class's own score is higher on its rows than on the rest."""
    own, others = means.diagonal(), sizes.sum() - sizes
    rest = (sizes @ means - sizes * own) / others
    noise = np.sqrt(_variances(scores, weights) * (1 / sizes + 1 / others))
    return (own - rest) / np.maximum(noise, 1e-300)


def _variances(values: Array, weights: Array) -> Array:
    shares = weights / weights.sum()
    return shares @ (values - shares @ values) ** 2


def _separates(scores: Array, labels: Array) -> bool:
    if scores.shape[1] == 2:
        return bool(scores[labels == 0, 1].max() < scores[labels == 1, 1].min())
    return bool((scores.argmax(axis=1) == labels).all())


def _listed(names: Array) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
