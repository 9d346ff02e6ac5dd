"""The differences of many pairs of event sets."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from monitor.estimation.assessment import read_rates
from monitor.estimation.difference.result import Difference
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference


def differences(
    reference: FittedReference, quantifier: str, pairs: Sequence[tuple[EventSet, EventSet]]
) -> list[Difference | str]:
    """For each pair (these, against): their difference, or why there is none."""
    z = float(ndtri(0.5 + reference.settings.confidence / 2))
    readings = read_rates(reference, [side.pane for pair in pairs for side in pair])
    found: list[Difference | str] = []
    for pair, first, second in zip(pairs, readings[::2], readings[1::2], strict=True):
        lacking = [side for side in pair if quantifier not in side.assessment.estimates]
        if lacking or first is None or second is None:
            found.append((lacking or pair)[0].assessment.notes.get(quantifier, "no estimate"))
            continue
        these, against = (side.assessment.estimates[quantifier] for side in pair)
        change, error = first.rate - second.rate, np.hypot(first.error, second.error)
        found.append(
            Difference(
                these.prevalence,
                against.prevalence,
                change,
                change - z * error,
                change + z * error,
                2 * ndtr(-np.abs(change) / error),
                these.basis,
                these.basis is not None,
            )
        )
    return found
