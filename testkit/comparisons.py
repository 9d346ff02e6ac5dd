"""Simulated periods with segments, as the event sets that a comparison takes."""

from dataclasses import dataclass

import numpy as np

from monitor.estimation.breakdown.binned_rates import Histograms, bin_values, level_errors
from monitor.estimation.breakdown.fields import needed_score
from monitor.estimation.breakdown.standing_out import Changes, mix_scores, rate_scores
from monitor.estimation.event_set import assess_sets
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings, QuantifierSettings, ReferenceRows
from monitor.events.batch import Batch, Categorical
from monitor.quantifiers.sample import as_matrix
from testkit.panes import summarise
from testkit.project import draw_scores

_ONE_STEP = 10**9


@dataclass(frozen=True)
class Classifier:
    """Of ham and spam, or of more classes. It has a reference of `rows` rows."""

    separation: float = 3.0
    classes: int = 2
    bare: bool = False
    rows: int = 2_000

    def scores(self, rng, truth):
        if self.classes == 2:
            scores = draw_scores(truth, rng, self.separation)
            return scores.round() if self.bare else scores
        evidence = rng.normal(np.eye(self.classes)[truth] * self.separation / np.sqrt(2))
        odds = np.exp(evidence * self.separation / np.sqrt(2))
        return odds / odds.sum(axis=1, keepdims=True)

    def fit(self, rng, methods=("auto",), min_events=30):
        truth = np.arange(self.rows) % self.classes
        names = ["ham", "spam", *(f"c{index}" for index in range(2, self.classes))]
        quantifiers = [QuantifierSettings.with_defaults(name, name, {}) for name in methods]
        settings = EstimationSettings(names, 1, min_events, 0.95, None, quantifiers)
        rows = ReferenceRows(as_matrix(self.scores(rng, truth)), truth, np.full(self.rows, ""))
        return FittedReference(settings, rows, "reference")

    def period(
        self,
        rng,
        reference,
        sizes,
        rates,
        *,
        unnamed=0,
        others=(),
        weigh=None,
        labelled=0,
        seen=None,
    ):
        """The event sets of `all` and of `region=0`, `region=1`..., with these sizes and rates.

        The last `unnamed` regions' events lack the field. `others` are fields by their number of
        values, which fall at random. `weigh(rng, regions)` gives sampling weights. A share of the
        events is `labelled`. `seen(truth, regions)` gives the classes that the classifier sees.
        """
        regions = np.repeat(np.arange(len(sizes)), sizes)
        is_spam = rng.random(len(regions)) < np.broadcast_to(rates, len(sizes))[regions]
        usual = np.delete(np.arange(self.classes), 1)
        truth = np.where(is_spam, 1, rng.choice(usual, len(regions)))
        named = len(sizes) - unnamed
        fields = {"region": _field(np.where(regions < named, regions, -1), named)}
        for name, count in dict(others).items():
            fields[name] = _field(rng.integers(count, size=len(regions)), count)
        batch = Batch(
            np.arange(len(regions)),
            self.scores(rng, seen(truth, regions) if seen else truth),
            weigh and weigh(rng, regions),
            fields,
            labels=np.where(rng.random(len(truth)) < labelled, truth, -1) if labelled else None,
        )
        names = {name: [f"{name}={v}" for v in own.values] for name, own in fields.items()}
        panes = summarise(batch, _ONE_STEP, "sampling", self.classes, names, [])
        return assess_sets(reference, {name: pane for (name, _), pane in panes.items()})


def _field(codes, count):
    return Categorical(codes, [str(value) for value in range(count)])


class BinnedStream:
    """Draws the segments' histograms directly, which is fast enough to count rare mistakes.

    It applies the tests by scores alone. A comparison also asks that a segment's interval agree
    and that a change of mix be material.
    """

    def __init__(self, rng, classifier):
        self._rng, self._reference = rng, classifier.fit(rng)
        check = self._reference.groups[""].fit_check
        bins = check.class_histograms.shape[1]
        truths = (np.full(100_000, index) for index in range(classifier.classes))
        drawn = (check.bins_of(as_matrix(classifier.scores(rng, truth))) for truth in truths)
        chances = np.array([np.bincount(each, minlength=bins) / len(each) for each in drawn])
        self._spam, self._others = chances[1], np.delete(chances, 1, axis=0).mean(axis=0)

    def named(self, sizes, rates, weigh=None):
        """Which segments stand out. `sizes` and `rates` are (2, segments): after, and before."""
        rates = np.broadcast_to(rates, sizes.shape)[..., None]
        counts = self._rng.multinomial(sizes, rates * self._spam + (1 - rates) * self._others)
        sides = Histograms(counts.astype(float), counts.astype(float))
        if weigh:
            cells = np.repeat(np.arange(counts.size), counts.ravel())
            weights = weigh(self._rng, cells)
            sums = (np.bincount(cells, each, counts.size) for each in (weights, weights**2))
            sides = Histograms(*(each.reshape(counts.shape) for each in sums))
        values = bin_values(self._reference, sides)
        shares = sides.totals / sides.totals.sum(axis=1, keepdims=True)
        middle = sides.means(values).mean(axis=0)
        changes, levels = Changes.of(sides, values, shares), level_errors(self._reference, values)
        by_rate = rate_scores(sides, values, changes, middle, levels).in_every_way
        scores = np.maximum(by_rate, np.abs(mix_scores(sides, values, shares)))
        return scores.max(axis=1) > needed_score(self._reference, 2 * (sizes.shape[1] + 1))
