"""A span's events, reduced to what later estimates need of them. A span is one window long."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from monitor.estimation.adaptive.label_counts import OBJECT_BYTES, LabelCounts, labelled_share
from monitor.estimation.adaptive.log_odds import NODES, histogram, logit
from monitor.estimation.adaptive.moved_scores import MovedScores
from monitor.estimation.adaptive.reviewers import ReviewerKinds, Reviewers
from monitor.estimation.model_labels import by_reviewer, is_model
from monitor.estimation.randomness import Balance
from monitor.estimation.recipe import EstimationSettings, ReferenceRows
from monitor.estimation.span_labels import Source
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.fit_check import FitCheck, Histogram
from monitor.quantifiers.sample import Array, Basis, Estimate, Fit, Labelled, Sample
from monitor.quantifiers.sampling_weights import class_sizes

# A reference whose classes are this near to equal in size was drawn that way on purpose.
_BALANCED_WITHIN = 1.1
_EQUAL_FROM = 1 - 1e-9  # Weights that are this alike differ only by rounding.


@dataclass(frozen=True)
class Evidence:
    """One reference group's events in one span."""

    weight: float
    size: float
    """The effective number of events."""
    shift: Estimate
    """The estimate under label shift."""
    calibrated: Array
    """The mean calibrated score: the rates if the scores still mean what they did."""
    fit: Fit | None
    histogram: Histogram
    shares: Array
    """(modelled classes, nodes): the histogram of the log-likelihood ratios."""
    labels: Mapping[Source, LabelCounts]
    balances: Mapping[Source, Balance]

    @cached_property
    def labelled_share(self) -> float:
        """Of its records. It must have labels."""
        return labelled_share(self.labels.values())

    @property
    def bytes(self) -> int:
        return self.shares.nbytes + sum(c.bytes for c in self.labels.values()) + 4 * OBJECT_BYTES


class ReferenceModel:
    """What one quantifier knows of one reference group."""

    def __init__(
        self, auto: Auto, check: FitCheck, rows: ReferenceRows, settings: EstimationSettings
    ) -> None:
        self.check, self.memory, self._auto = check, auto.memory, auto
        self.expects_labels = auto.needs.labels
        self.classes, self.confidence = settings.classes, settings.confidence
        self.z = float(ndtri(0.5 + settings.confidence / 2))
        self.modelled = slice(1, 2) if len(self.classes) == 2 else slice(None)
        """Of two classes, the first is only the rest of the second."""
        weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
        self.sizes = class_sizes(rows.labels, weights)
        self.prior = np.bincount(rows.labels, weights) / weights.sum()
        self._kinds = ReviewerKinds(settings)
        self.reviewers = Reviewers.of(self._kinds, self.prior, self.modelled)
        self.balanced = bool(self.prior.max() <= _BALANCED_WITHIN * self.prior.min())
        squares = np.average((self._posteriors(rows.scores) - self.prior) ** 2, 0, weights)
        self.strength = (squares / (self.prior * (1 - self.prior))).clip(1e-3, 1 - 1e-3)
        """The share of each class's variance that the calibrated scores explain."""
        self._rows, self._weights = rows, weights

    @cached_property
    def moved_scores(self) -> MovedScores | None:
        """Only for two classes: with more, "the rest" changes with the rates."""
        if len(self.classes) > 2:
            return None
        return MovedScores(
            self._rows, self._weights, self.sizes, lambda s: self._ratios(self._posteriors(s))
        )

    def evidence(
        self,
        samples: Sequence[Sample],
        labels: Sequence[Mapping[Source, Labelled]],
        fits: Sequence[Fit | None] | None = None,
    ) -> list[Evidence]:
        """That of each sample. Give the samples' `fits` if they are known."""
        shifts = self._auto.estimate_adaptable(samples, self.confidence)
        histograms = list(map(self.check.histogram, samples))
        fits = self.check.check_histograms(histograms) if fits is None else fits
        found = []
        for sample, own, shift, bins, fit in zip(
            samples, labels, shifts, histograms, fits, strict=True
        ):
            posteriors, total = self._posteriors(sample.scores), float(sample.weights.sum())
            weights = sample.weights[:, None] / total
            evidence = Evidence(
                weight=total,
                size=sample.effective_size,
                shift=shift,
                calibrated=(weights * posteriors).sum(axis=0),
                fit=fit,
                histogram=bins,
                shares=histogram(self._ratios(posteriors), weights),
                labels={source: self.label_counts(each) for source, each in own.items()},
                balances={source: Balance.of(sample, each) for source, each in own.items()},
            )
            found.append(evidence)
        return found

    def estimate(self, rate: Array, lower: Array, upper: Array, basis: Basis | None) -> Estimate:
        """All the classes' estimate from that of the modelled ones."""
        rate, lower, upper = np.clip([rate, lower, upper], 0.0, 1.0)
        if len(self.classes) == 2:
            rate = np.append(1 - rate, rate)
            lower, upper = np.append(1 - upper, lower), np.append(1 - lower, upper)
        rate = rate / rate.sum()
        return Estimate(rate, np.minimum(lower, rate), np.maximum(upper, rate), basis)

    def chances(self, scores: Array, rates: Array) -> Array:
        """Each row's chance of each class, under label shift to these rates."""
        weighted = self._auto.model_.posteriors(scores) * rates
        return weighted / weighted.sum(axis=1, keepdims=True)

    def truths(self, labelled: Labelled) -> tuple[Array, Array, Array]:
        """(rows, modelled classes): each label as an unbiased reading of its event's class.

        Then the same for a label that names another class, and for one that names this.
        """
        cells = by_reviewer(labelled, self._kinds.of) * len(NODES)
        false, skill = self.reviewers.false.T[cells], self.reviewers.skill.T[cells]
        return (self._hits(labelled) - false) / skill, -false / skill, (1 - false) / skill

    def _hits(self, labelled: Labelled) -> Array:
        return (labelled.labels[:, None] == np.arange(len(self.classes)))[:, self.modelled]

    def _posteriors(self, scores: Array) -> Array:
        """Under the reference's own shares of the classes."""
        return self.chances(scores, self.prior)

    def _ratios(self, posteriors: Array) -> Array:
        return logit(posteriors[:, self.modelled]) - logit(self.prior[self.modelled])

    def label_totals(self, labelled: Labelled) -> tuple[float, float, float]:
        """How many labels there are, then `model_labelled` and `taken_as_true` of those."""
        of_models = labelled.counts * by_reviewer(labelled, is_model)
        as_true = 0.0
        if model_labelled := float(of_models.sum()):
            as_true = of_models @ self._kinds.infallible[by_reviewer(labelled, self._kinds.of)]
        return float(labelled.counts.sum()), model_labelled, float(as_true)

    def label_counts(self, labelled: Labelled) -> LabelCounts:
        ratios = self._ratios(self._posteriors(labelled.scores))
        hits, kinds = self._hits(labelled), by_reviewer(labelled, self._kinds.of)
        # Each class has a column for all the labels, and then one for its own.
        ratios = np.concatenate([ratios, ratios], axis=1)
        counted = np.concatenate([hits | True, hits], axis=1)

        def by_cell(weights: Array) -> Array:
            sums = histogram(ratios, weights[:, None] * counted, kinds[:, None], self._kinds.count)
            return sums.reshape(2, hits.shape[1], -1)

        each = labelled.weights / labelled.counts
        each = each / each.max()
        squares = labelled.counts * each**2 * labelled.unevenness
        are_equal = (each / labelled.unevenness).min() > _EQUAL_FROM
        count, model_labelled, taken_as_true = self.label_totals(labelled)
        records, population = labelled.records or np.inf, labelled.population
        return LabelCounts(
            sums=by_cell(labelled.counts * each),
            squares=None if are_equal else by_cell(squares),
            count=count,
            class_counts=np.bincount(labelled.labels, labelled.counts, len(self.classes)),
            class_weights=np.bincount(labelled.labels, labelled.weights, len(self.classes)),
            infallible=bool(self._kinds.infallible[kinds].all()),
            model_labelled=model_labelled,
            taken_as_true=taken_as_true,
            stated=labelled.stated,
            records=records,
            weighted=population is None or population.weights.sum() != records,
        )
