"""Rates that are plain means over score bins, and a test of two of them that holds in its tails.

Unlike estimates, these rates exist for any number of events, add up over segments, and borrow
nothing from other segments. That suits them to asking which of a thousand segments stands out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.sample import Array
from monitor.windows.pane import Pane, join_samples

_TINY = 1e-300
_PADDING = 1e-3  # of the events, spread over the bins, so that no empty bin gets a huge value
_WORTH_REFINING = 2.0  # standard errors; no smaller distance can be a finding
_TILTS = np.geomspace(0.02, 8, 36)  # as multiples of the tilt that suits a normal distribution


@dataclass(frozen=True, slots=True)
class Histograms:
    """The weight of some sets of events in each bin. The last axis is the bins."""

    weights: Array
    variance_weights: Array

    @classmethod
    def of(cls, reference: FittedReference, panes: Sequence[Pane | None]) -> Self:
        """In the fit check's bins, one reference group after another. None has no events."""
        checks = {name: group.fit_check for name, group in sorted(reference.groups.items())}
        edges = np.cumsum([0, *(check.class_histograms.shape[1] for check in checks.values())])
        found = np.zeros((2, len(panes), edges[-1]))
        for row, pane in enumerate(panes):
            samples = {} if pane is None else reference.regrouped(pane.samples(), join_samples)
            for (group, check), first in zip(checks.items(), edges, strict=False):
                if (sample := samples.get(group)) is not None:
                    bins = first + check.bins_of(sample.scores)
                    found[0, row] += np.bincount(bins, sample.weights, edges[-1])
                    found[1, row] += np.bincount(bins, sample.variance_weights, edges[-1])
        return cls(*found)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.weights[index], self.variance_weights[index])

    @property
    def totals(self) -> Array:
        return self.weights.sum(axis=-1)

    @property
    def sizes(self) -> Array:
        """The effective numbers of events."""
        return self.totals**2 / np.maximum(self.variance_weights.sum(axis=-1), _TINY)

    def others(self) -> Self:
        """For each set along the second-last axis, all the other sets together."""
        both = self.weights, self.variance_weights
        return type(self)(*((each.sum(axis=-2, keepdims=True) - each).clip(0) for each in both))

    def means(self, values: Array) -> Array:
        """Of (bins, classes) values. An empty set has 0."""
        return self.weights @ values / np.maximum(self.totals, _TINY)[..., None]

    def variances(self, values: Array) -> Array:
        """Those of the means."""
        means, squares = self.means(values), self.variance_weights
        spread = squares @ values**2 - 2 * means * (squares @ values)
        spread += means**2 * squares.sum(axis=-1, keepdims=True)
        return spread.clip(0) / np.maximum(self.totals**2, _TINY)[..., None]


def bin_values(reference: FittedReference, whole: Histograms) -> Array:
    """(bins, classes): values whose mean is each class's rate, most precisely for such events."""
    weights, values = whole.weights.reshape(-1, whole.weights.shape[-1]).sum(axis=0), []
    for _, group in sorted(reference.groups.items()):
        by_class = group.fit_check.class_histograms
        own, weights = np.split(weights, [by_class.shape[1]])
        scale = (own / max(own.sum(), _TINY) + _PADDING / len(own)) ** -0.5
        # Weighted least squares. The last class has what the others leave, so rates sum to 1.
        unmix = np.linalg.pinv((by_class[:-1] - by_class[-1]) * scale) * scale[:, None]
        unmix -= by_class[-1] @ unmix
        values.append(np.column_stack([unmix, 1 - unmix.sum(axis=1)]))
    return np.concatenate(values)


def level_errors(reference: FittedReference, values: Array) -> Array:
    """(classes,): about how far the reference's own noise may shift every segment's rate."""
    variances, rows = [], reference.rows
    for name, group in sorted(reference.groups.items()):
        by_class = group.fit_check.class_histograms
        own, values = np.split(values, [by_class.shape[1]])
        sizes = np.bincount(rows.labels[rows.groups == name], minlength=len(by_class)).clip(1)
        variances.append((by_class @ own**2 - (by_class @ own) ** 2) / sizes[:, None])
    return np.sqrt(np.concatenate(variances).max(axis=0).clip(0))


def standard_scores(first: Histograms, second: Histograms, values: Array, gaps: Array) -> Array:
    """(sets, classes): how unlikely such gaps between two means are, as normal deviates.

    The events of each pair of sets are dealt to the two sides at random, and the saddlepoint
    approximation gives the tail. A normal one would make far too much of two positives in a small
    set. `gaps` are the first's means less the second's, and the scores have no sign.
    """
    sizes = np.array([first.sizes, second.sizes])
    scales = sizes / np.maximum([first.totals, second.totals], _TINY)
    sides = list(zip((first, second), scales[..., None], strict=True))
    masses = np.sum([side.weights * scale for side, scale in sides], axis=0)
    squares = np.sum([side.variance_weights * scale**2 for side, scale in sides], axis=0)
    pooled = Histograms(masses, squares)
    chance = (sizes[0] / np.maximum(sizes.sum(axis=0), _TINY))[:, None]
    sums = gaps * chance * sizes[1][:, None]
    variances = chance * (1 - chance) * pooled.variances(values) * pooled.totals[:, None] ** 2
    varies = variances > 1e-12
    scores = np.where(varies, np.abs(sums) / np.sqrt(np.where(varies, variances, 1.0)), 0.0)

    sets, classes = np.nonzero(scores > _WORTH_REFINING)
    event_weights = squares[sets] / np.maximum(masses[sets], _TINY)
    counts = masses[sets] / np.maximum(event_weights, _TINY)
    steps = event_weights * (values.T[classes] - pooled.means(values)[sets, classes, None])
    dealt, target = chance[sets], sums[sets, classes]
    best = np.zeros(len(sets))
    for tilt in np.outer(_TILTS, target / variances[sets, classes]):
        moves = tilt[:, None] * steps
        cumulants = np.logaddexp(np.log1p(-dealt), np.log(dealt) + moves) - dealt * moves
        best = np.maximum(best, tilt * target - (counts * cumulants).sum(axis=1))
    scores[sets, classes] = np.minimum(scores[sets, classes], np.sqrt(2 * best))
    return scores
