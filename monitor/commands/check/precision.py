"""How wide intervals will be, and what would narrow them."""

from dataclasses import dataclass

import numpy as np

from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.sample import Array, Sample

# Four times the data halves a standard error, which is easy to see in the widths.
TIMES_MORE = 4
# Keeps a weight above zero on the rows of a class that the sample seems to lack.
_MIN_SHARE = 1e-4


@dataclass(frozen=True, slots=True)
class Widths:
    """The width of one class's interval: now, and with TIMES_MORE the events or reference rows."""

    class_index: int
    rate: float
    now: float
    more_events: float
    more_rows: float


def expected_widths(
    reference: FittedReference, group: str, events: float, scores: Array | None
) -> Widths:
    """The first quantifier's widths on the reference, mixed at the rate of `scores` or its own.

    The class is the second of two, or the one whose interval is widest.
    """
    rows = reference.rows.where(reference.rows.groups == group)
    sizes = np.bincount(rows.labels)
    fitted = reference.quantifier(reference.names[0], group)
    rates = sizes if scores is None else fitted.predict(scores).clip(_MIN_SHARE)
    rates = rates / rates.sum()

    def widths(quantifier: Quantifier, size: float) -> Array:
        weights = (size * rates / sizes)[rows.labels]
        window = Sample(rows.scores, weights, weights)
        [estimate] = quantifier.estimate_samples([window], reference.settings.confidence)
        return estimate.upper - estimate.lower

    larger = reference.settings.quantifiers[0].build()
    larger.fit(rows.scores, rows.labels, sample_weight=np.full(sizes.sum(), float(TIMES_MORE)))
    now = widths(fitted, events)
    at = 1 if len(sizes) == 2 else int(now.argmax())
    more_events, more_rows = widths(fitted, TIMES_MORE * events), widths(larger, events)
    return Widths(at, rates[at], now[at], more_events[at], more_rows[at])
