"""A third reading of two classes' scores: one class's log-odds, or both, have moved by a constant.

A retrained classifier does that. Label shift reads it as a change of rate, and so does the mean
calibrated score, so the two can agree and both be far off.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from monitor.estimation.adaptive.log_odds import histogram, logit, ramp
from monitor.estimation.recipe import ReferenceRows
from monitor.quantifiers.sample import Array, as_matrix

_MOVES = np.arange(-40, 41) / 8  # in log-odds
_BIN = 1 / 16
_PADDING = 1e-3  # of a node's share, so that the tails do not decide
_WITHIN = 4.0  # of the least chi-squared, a fit is as good: about two standard errors
_CLEAR_FROM, _CLEAR_AT = 30.0, 60.0  # how much chi-squared a move must gain
_EXPLAINS_FROM, _EXPLAINS_AT = 0.9, 0.99  # and what share of the misfit


@dataclass(frozen=True, slots=True)
class MovedReading:
    belief: float
    """From 0 to 1: how clearly a move explains the misfit."""
    lower: float
    upper: float
    """The second class's rates under the moves that fit."""


class MovedScores:
    """Fitted to a reference. `ratios` turns scores into log-likelihood ratios."""

    def __init__(
        self, rows: ReferenceRows, weights: Array, sizes: Array, ratios: Callable[[Array], Array]
    ) -> None:
        # Rows are binned by the log-odds of their scores, so that a move costs the same for any.
        log_odds = logit(rows.scores[:, 1])
        _, bins = np.unique((log_odds / _BIN).round(), return_inverse=True)
        centres = np.bincount(bins, log_odds) / np.bincount(bins)
        members = np.array([np.bincount(bins, weights * (rows.labels == c)) for c in (0, 1)])
        members = members / members.sum(axis=1, keepdims=True)

        def histograms(move: float) -> Array:
            return histogram(ratios(as_matrix(expit(centres + move))).repeat(2, 1), members.T)

        shares = histograms(0.0)
        first, second = np.array(list(map(histograms, _MOVES))).transpose(1, 0, 2)
        still = np.broadcast_to(shares[:, None], (2, *first.shape))
        self._firsts = np.concatenate([shares[:1], first, first, still[0]])
        self._gaps = np.concatenate([shares[1:], still[1], second, second]) - self._firsts
        self._sizes = sizes

    def read(self, shares: Array, size: float) -> MovedReading:
        """Fit a rate for each move to a span's histogram, by weighted least squares."""
        weights, residuals = 1 / (shares + _PADDING), shares - self._firsts
        information = self._gaps**2 @ weights + 1e-12
        rates = ((residuals * self._gaps) @ weights / information).clip(0, 1)
        left = (residuals - rates[:, None] * self._gaps) ** 2 @ weights
        best = rates[left.argmin()]
        noise = 1 / size + np.array([1 - best, best]) ** 2 @ (1 / self._sizes)
        by_chance = noise * (shares @ weights - 1)
        gain = left[0] - left.min()
        explained = gain / max(left[0] - by_chance, gain, 1e-300)
        belief = ramp(gain / noise, _CLEAR_FROM, _CLEAR_AT)
        belief *= ramp(explained, _EXPLAINS_FROM, _EXPLAINS_AT)
        slack = _WITHIN * max(noise, left.min() / (shares @ weights)) - (left - left.min())
        margins = np.sqrt(slack[slack >= 0] / information[slack >= 0])
        near = rates[slack >= 0]
        return MovedReading(float(belief), (near - margins).min(), (near + margins).max())
