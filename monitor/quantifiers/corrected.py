"""The base class that gives the classical corrected methods their intervals and readings.

Near its answer, each method amounts to matching the mean of some statistic of the scores, and
`unmixing` turns that statistic into an interval. The interval is for the true rate even where the
method's estimate is biased, so it is stretched to include the estimate.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.quantifiers import grid
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.sample import Array, Estimate, Reading, Sample, Statistic, as_matrix
from monitor.quantifiers.sampling_weights import by_score_alone, mean_draws
from monitor.quantifiers.unmixing import LEAST_SINGULAR_VALUE, Unmixing, Voting, class_means

ReferenceArrays = tuple[Array, Array, Array]  # Rows, class indexes and weights.


class Corrected(Quantifier):
    """A method that turns scores into *rows* (by default the scores), and rows into an estimate."""

    _draws: Array | None = None  # If `sampled_`: the weight of one draw of each reference row.

    @abstractmethod
    def _learn(self, scores: Array, labels: Array, weights: Array) -> None:
        """Fit what `_rows`, `_solve` and `_statistic` need."""

    @abstractmethod
    def _solve(self, rows: Array, weights: Array) -> Array:
        """Each class's prevalence among these weighted rows, without an interval."""

    @abstractmethod
    def _statistic(self, prevalence: Array) -> Statistic:
        """The function of rows whose mean the method matches, for windows near `prevalence`.

        Only the differences between its columns matter.
        """

    @property
    def _bias_note(self) -> str | None:
        """What to say of an estimate that lies outside its statistic's own interval."""
        return None

    def _rows(self, scores: Array) -> Array:
        return scores

    def _reference_rows(self, scores: Array, labels: Array, weights: Array) -> ReferenceArrays:
        return self._rows(scores), labels, weights

    def _reference_draws(self, scores: Array, labels: Array, weights: Array) -> Array | None:
        """For sampling weights: the weight of one draw of each of the `_reference_rows`."""
        return condensed_draws(scores, labels, weights)

    def _held_out(self, prevalence: Array, rows: Array, labels: Array) -> Array:
        """The statistic on the reference's rows, as if each row had been left out of the fit."""
        return self._statistic(prevalence)(rows)

    def _fit_scores(self, scores: Array, labels: Array, weights: Array) -> None:
        self.sizes_ = np.bincount(labels, weights)
        self.priors_ = self.sizes_ / self.sizes_.sum()
        self._learn(scores, labels, weights)
        if self.sampled_:
            weights = by_score_alone(scores, labels, weights)
        self._draws = self._reference_draws(scores, labels, weights) if self.sampled_ else None
        self._reference = self._reference_rows(*condensed(scores, labels, weights))
        classes = len(self.sizes_)
        self._corners = self._rows(np.eye(classes))  # the most extreme rows possible
        self._even = np.full(classes, 1 / classes)
        _, values, self._offsets = self._linearise(self._even)
        self._unmixing = Unmixing.of(values, *self._reference[1:], self._draws)

    @property
    def method_warnings_(self) -> list[str]:
        rows, labels, weights = self._reference
        values = _on_simplex(self._statistic(self._even)(rows), self._offsets)
        means = class_means(values, labels, weights)
        if np.linalg.matrix_rank(means, tol=LEAST_SINGULAR_VALUE) == len(means):
            return []
        return [
            f"{type(self).__name__} cannot tell some classes of this reference apart, as when "
            "a class is never predicted, so its estimate of them means nothing. Use auto."
        ]

    def _prevalence(self, sample: Sample) -> Array:
        return self._solve(self._rows(sample.scores), sample.weights)

    def estimate_samples(self, samples: Sequence[Sample], confidence: float) -> list[Estimate]:
        return [self._estimate(sample, confidence) for sample in samples]

    def read_samples(self, samples: Sequence[Sample]) -> list[Reading]:
        # One statistic for every pane keeps readings unbiased and comparable.
        statistic = self._statistic(self._even)
        values = (_on_simplex(statistic(self._rows(s.scores)), self._offsets) for s in samples)
        return list(map(self._unmixing.read, samples, values))

    def voting(self, class_weights: Array) -> Voting:
        statistic, offsets, unmixing = self._near(class_weights)
        return unmixing.voting(lambda scores: _on_simplex(statistic(self._rows(scores)), offsets))

    def _estimate(self, sample: Sample, confidence: float) -> Estimate:
        rows = self._rows(sample.scores)
        prevalence = self._solve(rows, sample.weights)
        # Linearise off zero, by as much as one event or one reference row could change.
        near = prevalence + 1 / sample.effective_size + 1 / self.sizes_[::-1]
        statistic, offsets, unmixing = self._near(near / near.sum())
        values = _on_simplex(statistic(rows), offsets)
        note = self._bias_note
        estimate = unmixing.estimate(prevalence, sample, values, confidence, note)
        if note and not estimate.note and len(prevalence) == 2 and prevalence.min() == 0:
            # Linearised at zero, the interval can reach zero at any rate, which hides the bias.
            values = _on_simplex(self._statistic(self._even)(rows), self._offsets)
            even = self._unmixing.estimate(prevalence, sample, values, confidence, note)
            return replace(estimate, note=even.note)
        return estimate

    def _near(self, prevalence: Array) -> tuple[Statistic, Array, Unmixing]:
        """The statistic for windows near this prevalence, its offsets, and its votes."""
        if len(prevalence) > 2:
            # A reference of many classes is too large to linearise anew for every window.
            return self._statistic(self._even), self._offsets, self._unmixing
        statistic, values, offsets = self._linearise(prevalence)
        return statistic, offsets, Unmixing.of(values, *self._reference[1:], self._draws)

    def _linearise(self, prevalence: Array) -> tuple[Statistic, Array, Array]:
        """The statistic, its reference values moved onto the simplex, and the offsets used."""
        statistic = self._statistic(prevalence)
        values = self._held_out(prevalence, *self._reference[:2])
        possible = _centred(np.concatenate([values, statistic(self._corners)]))
        offsets = 1e-150 - np.ascontiguousarray(possible.T).min(axis=1)
        return statistic, _on_simplex(values, offsets), offsets


def condensed(scores: Array, labels: Array, weights: Array) -> ReferenceArrays:
    """A large two-class reference as one row for each class and grid cell; any other as it is."""
    if (places := _places(scores, labels)) is None:
        return scores, labels, weights
    totals, sums = np.bincount(places, weights), np.bincount(places, weights * scores[:, 1])
    used = np.flatnonzero(totals)
    return as_matrix(sums[used] / totals[used]), used % 2, totals[used]


def condensed_draws(scores: Array, labels: Array, weights: Array) -> Array:
    """For sampling weights: the weight of one draw of each row that `condensed` gives."""
    if (places := _places(scores, labels)) is None:
        return weights
    return mean_draws(places, weights, weights)[np.unique(places)]


def _places(scores: Array, labels: Array) -> Array | None:
    if scores.shape[1] > 2 or len(scores) <= grid.CELLS:
        return None
    return grid.cell_of(scores[:, 1]) * 2 + labels


def _centred(values: Array) -> Array:
    classes = values.shape[1]
    return values @ (np.eye(classes) - 1 / classes)


def _on_simplex(values: Array, offsets: Array) -> Array:
    """The values shifted and scaled so that each row is positive and sums to 1."""
    return (_centred(values) + offsets) / offsets.sum()
