"""Maximum likelihood on the classifier's posteriors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from monitor.errors import UserError
from monitor.quantifiers import likelihood
from monitor.quantifiers.calibration import KINDS, fit_with_floor
from monitor.quantifiers.corrected import Corrected
from monitor.quantifiers.inputs import check_scores
from monitor.quantifiers.parameters import check_choice, check_integer, check_number
from monitor.quantifiers.representations import Means
from monitor.quantifiers.sample import Array, Statistic

Criteria = Callable[[Array, Array], float]


def MAE(first: Array, second: Array) -> float:
    """The mean absolute difference."""
    return float(np.abs(np.subtract(first, second)).sum() / len(first))


class EMQ(Corrected):
    """The expectation-maximisation quantifier, or SLD: the prevalences that are likeliest.

    It takes the scores to be true probabilities under the reference's class shares, and is biased
    where they are not. An estimate that is biased as far as a bound of its interval says so in its
    `note`. A reference of bare predictions is calibrated by its confusion matrix.
    Saerens et al., "Adjusting the Outputs of a Classifier to New a Priori Probabilities" (2002).

    Args:
        tol: It stops once `criteria` is under this and the step was short for the rarest class too.
        max_iter: The most steps. The first is an EM step, and the rest are Newton's.
        calib_function: Calibrates the scores first: "ts" (one temperature), "bcts" (and a bias for
            each class), "nbvs" (a slope for each class), "vs" (and a bias), or a function from
            (rows, classes) scores to calibrated ones.
        criteria: The distance between two successive estimates.

    >>> fitted = EMQ().fit([0.2, 0.6, 0.4, 0.8], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.2] * 13 + [0.8] * 7).round(4)
    array([0.75, 0.25])
    """

    def __init__(
        self,
        learner: Any = None,
        tol: float = 1e-4,
        max_iter: int = 100,
        calib_function: str | Callable[[Array], Array] | None = None,
        criteria: Criteria = MAE,
    ) -> None:
        super().__init__(learner)
        self.tol, self.max_iter, self.criteria = tol, max_iter, criteria
        self.calib_function = calib_function

    @classmethod
    def EM(
        cls,
        posteriors: Any,
        priors: Any,
        tolerance: float = 1e-6,
        max_iter: int = 100,
        criteria: Criteria = MAE,
    ) -> tuple[Array, Array]:
        """Run the algorithm without a fit. Returns the prevalences and the updated posteriors.

        `posteriors` are the events' scores, and `priors` the class shares that they assume.
        """
        quantifier = cls(tol=tolerance, max_iter=max_iter, criteria=criteria)
        quantifier._check_parameters()
        priors = np.asarray(priors, dtype=float)
        if priors.ndim != 1 or not (np.isfinite(priors) & (priors > 0)).all():
            raise UserError("priors must be one positive share per class.")
        quantifier.priors_ = priors / priors.sum()
        rows = check_scores(posteriors, np.arange(len(priors))) / priors + likelihood.FLOOR
        prevalence = quantifier._solve(rows, np.ones(len(rows)))
        return prevalence, likelihood.gradients(rows, prevalence) * prevalence

    def _check_parameters(self) -> None:
        check_number("tol", self.tol, 0, np.inf)
        check_integer("max_iter", self.max_iter, 1, 1_000_000)
        if self.calib_function is not None and not callable(self.calib_function):
            check_choice("calib_function", self.calib_function, KINDS)
        if not callable(self.criteria):
            raise UserError(f"criteria must be a function of two arrays, not {self.criteria!r}.")

    @property
    def _bias_note(self) -> str:
        # The interval needs no calibration, so only poor calibration puts the estimate outside it.
        other = "a" if self.calib_function is None else "another"
        return (
            "EMQ's calibration is poor for these scores, so its estimate is biased and sits on a "
            "bound of its interval. Go by the interval, and use auto or "
            f"try {other} calib_function."
        )

    def _learn(self, scores: Array, labels: Array, weights: Array) -> None:
        self._to_likelihoods = np.diag(1 / self.priors_)
        self.calibration_: Callable[[Array], Array] | None = None
        if callable(self.calib_function):
            self.calibration_ = partial(_checked, self.calib_function)
        elif ((scores == 0) | (scores == 1)).all():
            self._to_likelihoods = Means(scores, labels, weights).matrix
        elif self.calib_function is not None:
            self.calibration_ = fit_with_floor(self.calib_function, scores, labels, weights)

    def _rows(self, scores: Array) -> Array:
        """Each event's likelihood under each class, up to a factor of the event's own."""
        calibrated = scores if self.calibration_ is None else self.calibration_(scores)
        rows = calibrated @ self._to_likelihoods
        rows += likelihood.FLOOR
        return rows

    def _solve(self, rows: Array, weights: Array) -> Array:
        def converged(new: Array, old: Array) -> bool:
            return self.criteria(new, old) < self.tol

        return likelihood.maximise(rows, weights, self.priors_, converged, self.max_iter)

    def _statistic(self, prevalence: Array) -> Statistic:
        return partial(likelihood.gradients, prevalence=prevalence)


def _checked(calibrate: Callable[[Array], Array], scores: Array) -> Array:
    """Apply a user's calibration. Saved quantifiers name this function."""
    calibrated = np.asarray(calibrate(scores.copy()), dtype=float)
    if calibrated.shape != scores.shape or not 0 <= calibrated.min() <= calibrated.max() < np.inf:
        raise UserError(
            "calib_function must return finite probabilities in the shape (rows, classes) of the "
            "scores that it is given, also for scores of exactly 0 and 1."
        )
    return calibrated
