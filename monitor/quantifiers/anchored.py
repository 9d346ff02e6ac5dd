"""A quantifier that stays right when the classifier drifts, by learning from a few labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from scipy.special import betaincinv

from monitor.errors import UserError
from monitor.quantifiers.anchored_filter import DriftFilter, SpanLabels, information, log_posteriors
from monitor.quantifiers.auto import DEFAULT_MEMORY, Auto
from monitor.quantifiers.calibration import fit_calibration
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.sample import (
    LABELLED_SPANS,
    Array,
    Basis,
    Estimate,
    Labelled,
    Needs,
    Sample,
)
from monitor.quantifiers.unmixing import class_means

_ROWS_OF_OLDER_SPANS = 1_024  # an earlier span only sets the prior, so it may be thinned
_LARGEST_SHIFT_VARIANCE = 1.0  # in log-odds; unbounded, it explodes for a rate near 0
_LEAST_POSTERIOR = 1e-4  # times the prior: labels can overrule a score that claims certainty
_LEAST_INFORMATION = 0.05  # a label counts for something even where the score seems certain
_WIDTH_AT_95 = 3.92  # of a 95% interval, in standard errors
_UNSEEN_DRIFT = 1 / 3  # the assumed share of drifts that the fit check cannot see
_SEEN_DRIFT_BETA = 0.1  # under the others, its p-value is taken to be Beta(0.1, 1): mostly tiny


class Anchored(Auto):
    """The window's mean score, recalibrated by a few labels from it and from earlier windows.

    It weighs label shift, under which `Auto` is right, against models in which the calibration
    drifts, by how well each has predicted the labels. Without labels it is `Auto`.
    It has no paper: docs/anchored.md describes it.

    Args:
        shrink: As for `Auto`.
        memory: As for `Auto`.
        adapt: In the daemon and the commands, be `Auto`, which learns from labels too, and add a
            note when there are none. This class's own methods are the same either way.

    >>> reference = [0.1, 0.1, 0.1, 0.9] * 50 + [0.1, 0.9, 0.9, 0.9] * 50
    >>> fitted = Anchored().fit(reference, ["ham"] * 200 + ["spam"] * 200)
    >>> reviewed = ([0.1] * 650 + [0.9] * 350, ["ham"] * 400 + ["spam"] * 600)
    >>> fitted.estimate([0.1] * 6500 + [0.9] * 3500, labels=[reviewed]).prevalence.round(1)
    array([0.4, 0.6])
    """

    def __init__(
        self,
        learner: Any = None,
        shrink: bool = True,
        memory: int = DEFAULT_MEMORY,
        adapt: bool = True,
    ) -> None:
        super().__init__(learner, shrink, adapt, memory)

    @property
    def needs(self) -> Needs:
        return Needs(labels=True, windows=self.memory)

    def estimate(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        labels: Sequence[tuple[Any, Any] | None] = (),
        **options: Any,
    ) -> Estimate:
        """Each class's prevalence with its interval. `options` are as for `Quantifier.estimate`.

        Args:
            labels: (X, y) of a random sample of this window's events, then the same for each
                earlier window, newest first. None stands for a window without labels.
        """
        unlabelled = super().estimate(X, sample_weight, **options)
        if not any(labels):
            return unlabelled
        sample = self._sample(X, sample_weight, options.get("weight_kind", "count"))
        spans = [None if pair is None else self._labelled(*pair) for pair in labels]
        return self.estimate_labelled(sample, spans, options.get("confidence", 0.95))

    def estimate_labelled(
        self, sample: Sample, spans: Sequence[Labelled | None], confidence: float
    ) -> Estimate:
        labelled = [
            (age, span)
            for age, span in enumerate(spans[: self.memory])
            if span is not None and len(span.labels)
        ][:LABELLED_SPANS]
        if not labelled:
            return self.estimate_samples([sample], confidence)[0]
        drift = DriftFilter(len(self.classes_))
        own = labelled.pop(0)[1] if labelled[0][0] == 0 else None
        now = labelled[-1][0] if labelled else 0
        for age, span in reversed(labelled):
            drift.wait(now - age)
            now = age
            population = span.population or Sample(
                span.scores, span.weights, span.weights**2 / span.counts
            )
            shift = self._prior_shift(*self.means_.unmix(population))
            drift.observe(*shift, self._span_labels(_thinned(span)))
        drift.wait(now)
        if (fit := self.fit_check_.check([sample])[0]) is not None:
            drift.weigh_label_shift(_odds_of_label_shift(fit.pvalue))
        return self._combine_models(drift, sample, own, confidence)

    def _fit_scores(self, scores: Array, labels: Array, weights: Array) -> None:
        super()._fit_scores(scores, labels, weights)
        self.prior_ = np.bincount(labels, weights) / weights.sum()
        self.calibration_ = fit_calibration("bcts", scores, labels, weights)
        self.centre_ = np.average(self._log_odds(scores), axis=1, weights=weights)[:, None]
        self.means_ = _ClassMeans.of(scores, labels, weights)
        self.fit_check_ = FitCheck(scores, labels, weights=weights if self.sampled_ else None)

    def _labelled(self, X: Any, y: Any) -> Labelled:
        scores = self._sample(X, None, "count").scores
        matches = np.asarray(y).reshape(-1, 1) == self.classes_
        if len(matches) != len(scores) or not matches.any(axis=1).all():
            raise UserError(f"each labelled row needs one label of {self.classes_.tolist()}.")
        ones = np.ones(len(scores))
        return Labelled(scores, matches.argmax(axis=1), ones, ones)

    def _log_odds(self, scores: Array) -> Array:
        """The calibrated log-odds, as (classes, rows)."""
        logs = np.log(self.calibration_(scores).T + _LEAST_POSTERIOR * self.prior_[:, None])
        return np.ascontiguousarray(logs - logs.mean(axis=0))

    def _prior_shift(self, rate: Array, variance: Array) -> tuple[Array, Array]:
        """The change of log prior that a label-free rate implies, and its variance."""
        # Lift a rate near zero to about half its error, since its logarithm says little there.
        rate = np.clip(rate, 0, 1)
        rate = (rate + np.sqrt(rate**2 + np.minimum(variance, 0.25))) / 2 + 1e-9
        shift = np.log(rate / rate.sum() / self.prior_)
        if len(rate) == 2:
            # Two classes' errors mirror each other, so they add up in the log-odds.
            variance = np.full(2, variance[1] * (1 / rate).sum() ** 2 / 2)
        else:
            variance = variance / rate**2
        return shift - shift.mean(), np.minimum(variance, _LARGEST_SHIFT_VARIANCE)

    def _span_labels(self, span: Labelled) -> SpanLabels:
        """The labels weighted like the population, and scaled to their effective number."""
        base = self._log_odds(span.scores)
        uncertainty = 1 + _LEAST_INFORMATION - (self.calibration_(span.scores) ** 2).sum(axis=1)
        scale = uncertainty @ span.weights / (uncertainty @ (span.weights**2 / span.counts))
        return SpanLabels(base, base - self.centre_, span.labels, span.weights * scale)

    def _combine_models(
        self, drift: DriftFilter, sample: Sample, own: Labelled | None, confidence: float
    ) -> Estimate:
        """Take in the window's own labels, and average the models' rates."""
        unlabelled = self.estimate_samples([sample], 0.95)[0]
        error = (unlabelled.upper - unlabelled.lower) / _WIDTH_AT_95
        shift, shift_variance = self._prior_shift(unlabelled.prevalence, error**2)
        labels = None if own is None else self._span_labels(own)
        effects, covariances = drift.observe(shift, shift_variance, labels)

        base, shares = self._log_odds(sample.scores), sample.weights / sample.weights.sum()
        spread = base - self.centre_
        posteriors = np.exp(log_posteriors(effects, base, spread))
        slopes = information(posteriors, spread, shares)[:, :-1]
        variances = np.einsum("mce,mef,mcf->mc", slopes, covariances, slopes)
        # The label-shift model must give Auto's answer, even where the calibration is imperfect.
        shifted = np.exp(log_posteriors(np.append(shift, 0.0)[None], base, spread))[0] @ shares
        rates = posteriors @ shares
        rates[0] += unlabelled.prevalence - shifted
        size = sample.effective_size
        if labels is not None and own is not None:
            # The labelled events' classes are known, not predicted.
            predicted = np.exp(log_posteriors(effects, labels.base, labels.spread))
            truth = np.arange(len(base))[:, None] == own.labels
            known = min(own.counts.sum() / size, 1.0)
            rates += known * (truth - predicted) @ (own.weights / own.weights.sum())
        rate = np.clip(drift.weights @ rates, 0, None)
        rate /= rate.sum()
        variance = drift.cautious_weights @ (variances + (rates - rate) ** 2)
        variance += rate * (1 - rate) / size
        return Estimate(rate, *_beta_bounds(rate, variance, size, confidence), Basis.LABELS)


@dataclass(frozen=True)
class _ClassMeans:
    """PAC and its variance, for earlier spans: of those, only the mean score is known."""

    matrix: Array
    spreads: Array  # (true class, class): the variance of one event's vote.
    sizes: Array

    @classmethod
    def of(cls, scores: Array, labels: Array, weights: Array) -> "_ClassMeans":
        matrix = np.linalg.pinv(class_means(scores, labels, weights))
        votes = scores @ matrix
        spreads = class_means(votes**2, labels, weights) - class_means(votes, labels, weights) ** 2
        return cls(matrix, np.maximum(spreads, 0), np.bincount(labels, weights))

    def unmix(self, sample: Sample) -> tuple[Array, Array]:
        rate = np.average(sample.scores, axis=0, weights=sample.weights) @ self.matrix
        mix = np.clip(rate, 0, 1)
        return rate, (mix / sample.effective_size + mix**2 / self.sizes) @ self.spreads


def _thinned(span: Labelled) -> Labelled:
    kept = slice(None, None, ceil(len(span.labels) / _ROWS_OF_OLDER_SPANS))
    return Labelled(span.scores[kept], span.labels[kept], span.counts[kept], span.weights[kept])


def _odds_of_label_shift(pvalue: float) -> float:
    """How much likelier a fit check's p-value is under label shift than under drift."""
    seen = _SEEN_DRIFT_BETA * max(pvalue, 1e-12) ** (_SEEN_DRIFT_BETA - 1)
    return 1 / (_UNSEEN_DRIFT + (1 - _UNSEEN_DRIFT) * seen)


def _beta_bounds(
    rate: Array, variance: Array, size: float, confidence: float
) -> tuple[Array, Array]:
    """Jeffreys' interval for as many plain labels as would give this variance."""
    error = np.minimum(np.sqrt(variance), 0.5)
    inner = rate.clip(error, 1 - error).clip(1e-12, 1 - 1e-12)
    labels = np.minimum(inner * (1 - inner) / np.maximum(variance, 1e-300), size)
    a, b, tail = labels * rate + 0.5, labels * (1 - rate) + 0.5, (1 - confidence) / 2
    # With less than one label's worth of a class, its absence cannot be ruled out.
    lower = np.where(a < 1.5, 0.0, np.minimum(betaincinv(a, b, tail), rate))
    return lower, np.where(b < 1.5, 1.0, np.maximum(betaincinv(a, b, 1 - tail), rate))
