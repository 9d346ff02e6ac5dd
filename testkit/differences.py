"""Simulated sides of a comparison, through real panes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from monitor.estimation.difference import differences
from monitor.estimation.event_set import assess_sets
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings, QuantifierSettings, ReferenceRows
from monitor.events.batch import Batch, Categorical
from monitor.quantifiers.sample import as_matrix
from testkit.panes import summarise


@dataclass(frozen=True)
class Rows:
    """Events or a reference. `labels` are -1 where there is none."""

    scores: np.ndarray
    truth: np.ndarray
    labels: np.ndarray | None = None
    chances: np.ndarray | None = None
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    @classmethod
    def joined(cls, parts):
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(None if each[0] is None else np.concatenate(each) for each in columns))

    def where(self, kept):
        return Rows(*(None if each is None else each[kept] for each in vars(self).values()))

    def in_group(self, name):
        return replace(self, groups=np.full(len(self.truth), name))

    def labelled(self, rng, count):
        """With that many labels, on events chosen at random."""
        chosen = rng.permutation(len(self.truth)) < count
        return replace(self, labels=np.where(chosen, self.truth, -1))

    def audited(self, rng, chances):
        """Each event has a label with its own chance, which it states."""
        chosen = rng.random(len(chances)) < chances
        return replace(self, labels=np.where(chosen, self.truth, -1), chances=chances)


@dataclass(frozen=True)
class Classifier:
    """The scores that it can give, and (classes, scores) the chance of each."""

    scores: np.ndarray
    chances: np.ndarray

    @classmethod
    def verdicts(cls, sensitivity=0.9, specificity=0.9):
        chances = [[specificity, 1 - specificity], [1 - sensitivity, sensitivity]]
        return cls(np.eye(2), np.array(chances))

    @classmethod
    def scoring(cls, separation=2.5, drift=0.0):
        """Normal log-odds. The negatives' are `drift` standard deviations too high."""
        evidence = np.linspace(-6, 6, 121)
        means = np.array([[drift - separation / 2], [separation / 2]])
        chances = softmax(-((evidence - means) ** 2) / 2, axis=1)
        return cls(as_matrix(expit(separation * evidence).round(6)), chances)

    @classmethod
    def of_many(cls, classes, bare=False):
        """It is right about four times in five."""
        if bare:
            return cls(np.eye(classes), 0.75 * np.eye(classes) + 0.25 / classes)
        own = np.eye(classes)[np.arange(60 * classes) % classes]
        evidence = 2 * (np.random.default_rng(0).normal(size=own.shape) + 2 * own)
        scores = softmax(evidence, axis=1)
        return cls(scores, (scores / scores.sum(axis=0)).T)

    @cached_property
    def classes(self):
        return len(self.chances)

    def rows(self, rng, size, rates):
        """`rates` are of every class, or of the second of two."""
        return self._scored(rng, rng.multinomial(size, self._all(rates)))

    def reference(self, rng, size):
        """With as many rows of each class."""
        return self._scored(rng, np.full(self.classes, size // self.classes))

    def counted(self, rng, size, rates):
        """As `rows`, but with one row for each score, weighted by its count. It has no truth."""
        counts = rng.multinomial(size, self._all(rates) @ self.chances)
        unknown = np.full(len(counts), -1)
        return Rows(self.scores, unknown, weights=counts.astype(float)).where(counts > 0)

    def _all(self, rates):
        return np.array([1 - rates, rates] if np.isscalar(rates) else rates)

    def _scored(self, rng, sizes):
        drawn = zip(sizes, self.chances, strict=True)
        places = np.concatenate([rng.choice(len(own), size, p=own) for size, own in drawn])
        return Rows(self.scores[places], np.repeat(np.arange(self.classes), sizes))


def fit(rows, method="auto", error_rates=None, confidence=0.95, **parameters):
    """The reference, with one quantifier named `q`."""
    classes = [f"c{index}" for index in range(rows.scores.shape[1])]
    quantifiers = [QuantifierSettings.with_defaults("q", method, parameters)]
    by = None if rows.groups is None else "group"
    settings = EstimationSettings(classes, 1, 1, confidence, by, quantifiers, error_rates)
    groups = np.full(len(rows.truth), "") if by is None else rows.groups
    return FittedReference(
        settings, ReferenceRows(rows.scores, rows.truth, groups, rows.weights), ""
    )


def panes_of(sides, weight_kind="count"):
    """One pane for each of these `Rows`, which must all have the same columns."""
    rows, lengths = Rows.joined(sides), [len(side.truth) for side in sides]
    step = 10**3
    times = np.repeat(np.arange(len(sides)), lengths) * step * 10**6 + np.arange(sum(lengths))
    classes, groups, names = rows.scores.shape[1], None, []
    if rows.groups is not None:
        names, codes = np.unique(rows.groups, return_inverse=True)
        names = names.tolist()
        groups = Categorical(codes, names)
    scores = np.ascontiguousarray(rows.scores[:, 1]) if classes == 2 else rows.scores
    batch = Batch(times, scores, rows.weights, {}, groups, None, rows.labels, rows.chances)
    panes = summarise(batch, step, weight_kind, classes, {}, names)
    return [panes["all", index * step] for index in range(len(sides))]


def sets_of(reference, sides, weight_kind="count"):
    """Each side estimated by itself."""
    named = {f"side={index}": pane for index, pane in enumerate(panes_of(sides, weight_kind))}
    return list(assess_sets(reference, named).values())


def compare(reference, pairs, weight_kind="count"):
    """The differences of pairs of `Rows`."""
    sets = sets_of(reference, [side for pair in pairs for side in pair], weight_kind)
    return differences(reference, "q", list(zip(sets[::2], sets[1::2], strict=True)))


def holds(found, truth, column=1):
    return found.lower[column] <= truth <= found.upper[column]
