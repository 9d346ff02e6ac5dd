"""A quantifier that stays right when the classifier drifts, by learning from a few labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

from monitor.errors import UserError
from monitor.quantifiers.anchored_filter import DriftFilter, Evidence, information, log_posteriors
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.calibration import fit_calibration
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.sample import LABELLED_SPANS, Array, Estimate, Labelled, Needs, Sample

MAX_MEMORY = 2_000
_ROWS_OF_OLDER_SPANS = 1_024
_LARGEST_SHIFT_VARIANCE = 1.0


class Anchored(Auto):
    """Averages the window's scores, recalibrated by its labels and those of earlier windows.

    It weighs label shift, under which `Auto` is right, against models in which the calibration
    drifts, by how well each has predicted the labels. Without labels it is `Auto`. `memory` is how
    many window sizes back it looks for them.

    >>> anchored = Anchored().fit([0.1, 0.1, 0.1, 0.9] * 50 + [0.1, 0.9, 0.9, 0.9] * 50,
    ...                           [0] * 200 + [1] * 200)
    >>> window = [0.1] * 6500 + [0.9] * 3500
    >>> reviewed = ([0.1] * 650 + [0.9] * 350, [0] * 400 + [1] * 600)
    >>> anchored.estimate(window, labels=[reviewed]).prevalence.round(1)
    array([0.4, 0.6])
    """

    def __init__(self, learner: Any = None, shrink: bool = True, memory: int = 200) -> None:
        super().__init__(learner, shrink)
        self.memory = memory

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
        """`labels` holds (X, y) of a random sample of this window, then of each earlier one."""
        unlabelled = super().estimate(X, sample_weight, **options)
        if not any(labels):
            return unlabelled
        sample = self._sample(X, sample_weight, options.get("weight_kind", "count"))
        spans = [None if pair is None else self._labelled(*pair) for pair in labels]
        return self.estimate_labelled(sample, spans, options.get("confidence", 0.95))

    def estimate_labelled(
        self, sample: Sample, labels: Sequence[Labelled | None], confidence: float
    ) -> Estimate:
        """`labels[j]` holds the labels of the window that ended j sizes before this one."""
        labelled = [
            (age, span)
            for age, span in enumerate(labels[: self.memory])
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
            shift = self._shift(*self.means_.unmix(population))
            drift.observe(*shift, self._evidence(_thinned(span)))
        drift.wait(now)
        if (fit := self.fit_check_.check([sample])[0]) is not None:
            drift.weigh_label_shift(_odds_of_label_shift(fit.pvalue))
        return self._conclude(drift, sample, own, confidence)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if type(self.memory) is not int or not 1 <= self.memory <= MAX_MEMORY:
            raise UserError(
                f"memory is a number of window sizes from 1 to {MAX_MEMORY:,}, not {self.memory!r}."
            )

    def _fit_scores(self, scores: Array, labels: Array, weights: Array) -> None:
        super()._fit_scores(scores, labels, weights)
        self.prior_ = np.bincount(labels, weights) / weights.sum()
        self.calibration_ = fit_calibration("bcts", scores, labels, weights)
        self.centre_ = np.average(self._base(scores), axis=1, weights=weights)[:, None]
        self.means_ = _ClassMeans.of(scores, labels, weights)
        self.fit_check_ = FitCheck(scores, labels)

    def _labelled(self, X: Any, y: Any) -> Labelled:
        scores = self._sample(X, None, "count").scores
        matches = np.asarray(y).reshape(-1, 1) == self.classes_
        if len(matches) != len(scores) or not matches.any(axis=1).all():
            raise UserError(f"each labelled row needs one label of {self.classes_.tolist()}.")
        ones = np.ones(len(scores))
        return Labelled(scores, matches.argmax(axis=1), ones, ones)

    def _base(self, scores: Array) -> Array:
        """Calibrated log-odds, (classes, rows). The bound leaves labels room to overrule them."""
        logs = np.log(self.calibration_(scores).T + 1e-4 * self.prior_[:, None])
        return np.ascontiguousarray(logs - logs.mean(axis=0))

    def _shift(self, rate: Array, variance: Array) -> tuple[Array, Array]:
        """The change of log prior that a label-free rate implies, and its variance."""
        # A rate within its error of zero is not known to be far smaller than that error.
        rate = np.clip(rate, 0, 1)
        rate = (rate + np.sqrt(rate**2 + np.minimum(variance, 0.25))) / 2 + 1e-9
        shift = np.log(rate / rate.sum() / self.prior_)
        if len(rate) == 2:
            # The two errors are one, and add up in the log-odds.
            variance = np.full(2, variance[1] * (1 / rate).sum() ** 2 / 2)
        else:
            variance = variance / rate**2
        return shift - shift.mean(), np.minimum(variance, _LARGEST_SHIFT_VARIANCE)

    def _evidence(self, span: Labelled) -> Evidence:
        """Weighted as the population is, and scaled to the information that the labels carry."""
        base = self._base(span.scores)
        uncertainty = 1.05 - (self.calibration_(span.scores) ** 2).sum(axis=1)
        scale = uncertainty @ span.weights / (uncertainty @ (span.weights**2 / span.counts))
        return Evidence(base, base - self.centre_, span.labels, span.weights * scale)

    def _conclude(
        self, drift: DriftFilter, sample: Sample, own: Labelled | None, confidence: float
    ) -> Estimate:
        free = self.estimate_samples([sample], 0.95)[0]
        shift, shift_variance = self._shift(
            free.prevalence, ((free.upper - free.lower) / 3.92) ** 2
        )
        evidence = None if own is None else self._evidence(own)
        effects, covariances = drift.observe(shift, shift_variance, evidence)

        base, shares = self._base(sample.scores), sample.weights / sample.weights.sum()
        spread = base - self.centre_
        posteriors = np.exp(log_posteriors(effects, base, spread))
        slopes = information(posteriors, spread, shares)[:, :-1]
        variances = np.einsum("mce,mef,mcf->mc", slopes, covariances, slopes)
        # Where the calibration is imperfect, label shift still has to give Auto's answer.
        shifted = np.exp(log_posteriors(np.append(shift, 0.0)[None], base, spread))[0] @ shares
        rates = posteriors @ shares
        rates[0] += free.prevalence - shifted
        size = sample.effective_size
        if evidence is not None and own is not None:
            # The labelled events' classes are known, not predicted.
            predicted = np.exp(log_posteriors(effects, evidence.base, evidence.spread))
            truth = np.arange(len(base))[:, None] == own.labels
            known = min(own.counts.sum() / size, 1.0)
            rates += known * (truth - predicted) @ (own.weights / own.weights.sum())
        rate = np.clip(drift.weights @ rates, 0, None)
        rate /= rate.sum()
        variance = (
            drift.cautious_weights @ (variances + (rates - rate) ** 2) + rate * (1 - rate) / size
        )
        return Estimate(rate, *_beta_bounds(rate, variance, size, confidence))


@dataclass(frozen=True)
class _ClassMeans:
    """PAC, which needs no more of an earlier span than its mean score."""

    matrix: Array
    spreads: Array
    """(true class, class): the variance of one event's vote."""
    sizes: Array

    @classmethod
    def of(cls, scores: Array, labels: Array, weights: Array) -> "_ClassMeans":
        members = (np.arange(scores.shape[1])[:, None] == labels) * weights
        sizes = members.sum(axis=1)
        members /= sizes[:, None]
        matrix = np.linalg.pinv(members @ scores)
        votes = scores @ matrix
        return cls(matrix, np.maximum(members @ votes**2 - (members @ votes) ** 2, 0), sizes)

    def unmix(self, sample: Sample) -> tuple[Array, Array]:
        rate = np.average(sample.scores, axis=0, weights=sample.weights) @ self.matrix
        mix = np.clip(rate, 0, 1)
        return rate, (mix / sample.effective_size + mix**2 / self.sizes) @ self.spreads


def _thinned(span: Labelled) -> Labelled:
    """An earlier span only sets the prior, for which this many rows are plenty."""
    stride = -(-len(span.labels) // _ROWS_OF_OLDER_SPANS)
    kept = slice(None, None, stride)
    return Labelled(span.scores[kept], span.labels[kept], span.counts[kept], span.weights[kept])


def _odds_of_label_shift(pvalue: float) -> float:
    """Under label shift the fit's p-value is uniform. Under drift it is taken to be uniform a third
    of the time, as the check cannot see every drift, and otherwise Beta(0.1, 1)."""
    return 1 / (1 / 3 + 2 / 3 * 0.1 * max(pvalue, 1e-12) ** -0.9)


def _beta_bounds(
    rate: Array, variance: Array, size: float, confidence: float
) -> tuple[Array, Array]:
    """Jeffreys' interval for as many plain labels as would give this variance."""
    held = np.clip(rate, np.minimum(np.sqrt(variance), 0.5), None)
    held = np.clip(np.minimum(held, 1 - np.minimum(np.sqrt(variance), 0.5)), 1e-12, 1 - 1e-12)
    labels = np.minimum(held * (1 - held) / np.maximum(variance, 1e-300), size)
    a, b, tail = labels * rate + 0.5, labels * (1 - rate) + 0.5, (1 - confidence) / 2
    lower = np.where(a < 1.5, 0.0, np.minimum(betaincinv(a, b, tail), rate))
    return lower, np.where(b < 1.5, 1.0, np.maximum(betaincinv(a, b, 1 - tail), rate))
