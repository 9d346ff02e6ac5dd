"""How wide intervals will be, and what would narrow them."""

from dataclasses import dataclass

import numpy as np

from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.registry import build
from monitor.quantifiers.sample import Array, Sample

TIMES_MORE = 4
_LEAST_SHARE = 1e-4


@dataclass(frozen=True, slots=True)
class Widths:
    """Of the interval of one class, under the first quantifier."""

    class_index: int
    rate: float
    now: float
    more_events: float
    more_rows: float


def expected_widths(
    recipe: FittedReference, part: str, events: float, scores: Array | None
) -> Widths:
    """For a window that is the reference mixed at the rate of `scores`, or else at its own.

    The class is the second of two, or the one whose interval is widest.
    """
    rows = recipe.rows.groups == part
    reference, labels = recipe.rows.scores[rows], recipe.rows.labels[rows]
    sizes = np.bincount(labels)
    fitted = recipe.quantifier(recipe.names[0], part)
    rates = sizes / sizes.sum()
    if scores is not None:
        rates = fitted.predict(scores).clip(_LEAST_SHARE)
        rates /= rates.sum()

    def widths(quantifier: Quantifier, size: float) -> Array:
        weights = (size * rates / sizes)[labels]
        window = Sample(reference, weights, weights)
        [estimate] = quantifier.estimate_samples([window], recipe.settings.confidence)
        return estimate.upper - estimate.lower

    settings = recipe.settings.quantifiers[0]
    larger = build(settings.method, settings.parameters)
    larger.fit(reference, labels, sample_weight=np.full(len(labels), float(TIMES_MORE)))
    now = widths(fitted, events)
    at = 1 if len(sizes) == 2 else int(now.argmax())
    return Widths(
        at,
        float(rates[at]),
        float(now[at]),
        float(widths(fitted, TIMES_MORE * events)[at]),
        float(widths(larger, events)[at]),
    )
