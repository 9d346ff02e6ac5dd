"""`auto` for more than two classes. Each sample is solved on its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from monitor.quantifiers.auto_softmax import Rows, fit_softmax, thinned
from monitor.quantifiers.sample import Array, Estimate, Reading, Sample
from monitor.quantifiers.sampling_weights import by_score_alone
from monitor.quantifiers.simplex import NNLS_STEPS
from monitor.quantifiers.unmixing import Unmixing, Voting

_ROUNDS = 3  # of reweighting and adjusting; rough weights cost only a little precision
_MAX_REFERENCE_SCORES = 1_000_000  # rows × classes; every estimate reads them all
_ALWAYS_KEPT_ROWS = 500  # of a class, so that thinning for many classes leaves a usable reference
_RATE_PADDING = 0.1  # shared among the classes, so that one estimated at 0 keeps some weight
_BALANCING_ROUNDS = 20  # a rough balance costs only a little precision
_RIDGE = 1e-3  # keeps the covariance invertible, although the statistic's rows sum to 1


class ManyClasses:
    """The fitted model. A *tilt* is the class weights under which posteriors are taken."""

    # For a sampled reference, what turns the posteriors into those of classes of equal weight.
    _balance: Array | None = None

    def __init__(
        self, scores: Array, labels: Array, weights: Array, precision: float, sampled: bool = False
    ) -> None:
        reference = (_distinct_draws if sampled else _distinct)(scores, labels, weights)
        limit = max(_MAX_REFERENCE_SCORES // scores.shape[1] ** 2, _ALWAYS_KEPT_ROWS)
        reference = reference.weighted(thinned(reference, limit))
        self._calibrate, self._held_out = fit_softmax(reference)
        self._fitted = replace(reference, values=self._calibrate(reference.values))
        self._sizes = np.bincount(reference.labels, reference.totals)
        self._starts = np.searchsorted(reference.labels, np.arange(len(self._sizes)))
        self._row_shares = reference.totals / self._sizes[reference.labels]
        self._precision = precision
        if sampled:
            self._balance = balance = _balancing_tilt(self._fitted.values, self._row_shares)
            self._fitted, self._held_out = (
                replace(rows, values=_tilted(rows.values, balance))
                for rows in (self._fitted, self._held_out)
            )
        self._reader = _unmixing(self._fitted.values, reference)
        if drawn := self._reader.spread.draws:
            variances = self._reader.spread.variances
            self._sizes = (
                self._sizes
                * (variances.sum(axis=1) + 1e-12)
                / (drawn.variances.sum(axis=1) + 1e-12)
            )

    def prevalence(self, sample: Sample) -> Array:
        return self._solve(sample, self._posteriors(sample.scores))[0]

    def posteriors(self, scores: Array) -> Array:
        """The calibrated chance of each class, if all were equally common."""
        return self._calibrate(scores)

    def estimate(self, samples: Sequence[Sample], confidence: float) -> list[Estimate]:
        return [self._estimate(sample, confidence) for sample in samples]

    def read(self, samples: Sequence[Sample]) -> list[Reading]:
        return [self._reader.read(sample, self._posteriors(sample.scores)) for sample in samples]

    def voting(self, class_weights: Array) -> Voting:
        rows, tilt = self._held_out, np.sqrt(class_weights)  # as for an interval
        unmixing = _unmixing(_tilted(rows.values, tilt), rows)
        return unmixing.voting(lambda scores: _tilted(self._posteriors(scores), tilt))

    def _posteriors(self, scores: Array) -> Array:
        posteriors = self._calibrate(scores)
        return posteriors if self._balance is None else _tilted(posteriors, self._balance)

    def _estimate(self, sample: Sample, confidence: float) -> Estimate:
        posteriors = self._posteriors(sample.scores)
        point, tilt = self._solve(sample, posteriors)
        # Intervals would be too narrow on the rows that the model was fitted to. So they would
        # under the full tilt, whose votes have tails that a small reference does not show.
        rows, tilt = self._held_out, np.sqrt(tilt)
        unmixing = _unmixing(_tilted(rows.values, tilt), rows)
        return unmixing.estimate(point, sample, _tilted(posteriors, tilt), confidence)

    def _solve(self, sample: Sample, posteriors: Array) -> tuple[Array, Array]:
        """The prevalences, and the class weights of the statistic that gave them."""
        classes = len(self._sizes)
        shares, size = sample.weights / sample.weights.sum(), sample.effective_size
        point = np.full(classes, 1 / classes)
        for _ in range(_ROUNDS):
            rates = point + _RATE_PADDING / classes
            tilt = rates / size + rates**2 / self._sizes
            point = self._adjust(tilt * (shares / (posteriors @ tilt) @ posteriors), tilt)
        return point, tilt

    def _adjust(self, observed: Array, tilt: Array) -> Array:
        """The mixture nearest to the window's mean statistic, in units of their sampling error."""
        labels, classes = self._fitted.labels, len(tilt)
        statistic = _tilted(self._fitted.values, tilt)
        means = np.add.reduceat(statistic * self._row_shares[:, None], self._starts)
        deviations = statistic - means[labels]
        covariance = (deviations.T * (self._row_shares * tilt[labels])) @ deviations
        covariance += np.diag(_RIDGE * tilt / self._sizes)
        whitened = np.linalg.solve(np.linalg.cholesky(covariance), (means - observed).T)
        # On the simplex both the misfit and the shrinkage are linear in the point, with no
        # constant. So the best non-negative point near the simplex is a multiple of the best on it.
        shrinkage = np.sqrt(self._precision) * (np.eye(classes) - 1 / classes)
        system = np.vstack([whitened, shrinkage])
        system = np.vstack([system / np.abs(system).max(), np.ones(classes)])
        point = scipy.optimize.nnls(system, np.eye(len(system))[-1], maxiter=NNLS_STEPS * classes)[
            0
        ]
        return point / point.sum()


def _tilted(posteriors: Array, tilt: Array) -> Array:
    return posteriors * tilt / (posteriors @ tilt)[:, None]


def _unmixing(statistic: Array, rows: Rows) -> Unmixing:
    return Unmixing.of(statistic, rows.labels, rows.totals, rows.draws)


def _balancing_tilt(posteriors: Array, row_shares: Array) -> Array:
    """The tilt under which an even mixture of the classes has even mean posteriors."""
    tilt = np.ones(posteriors.shape[1])
    for _ in range(_BALANCING_ROUNDS):
        tilt /= row_shares @ _tilted(posteriors, tilt)
    return tilt


def _distinct_draws(scores: Array, labels: Array, weights: Array) -> Rows:
    """As `_distinct`, for sampling weights. Only draws of one weight are counted together."""
    draws = by_score_alone(scores, labels, weights)
    rows = _distinct(np.column_stack([scores, draws]), labels, np.ones(len(labels)))
    return Rows(rows.values[:, :-1], rows.labels, rows.weights, rows.values[:, -1])


def _distinct(scores: Array, labels: Array, weights: Array) -> Rows:
    """Distinct rows, sorted by class. Their order in the reference must not change the fit."""
    rows, row_of = np.unique(np.column_stack([labels, scores]), axis=0, return_inverse=True)
    return Rows(rows[:, 1:], rows[:, 0].astype(np.intp), np.bincount(row_of.ravel(), weights))
