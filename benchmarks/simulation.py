"""Simulated classifiers for the coverage and fit benchmarks.

A classifier is a finite set of score vectors with each class's chance of giving each, so that a
window of a million events costs no more to draw than one of a hundred.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from monitor.quantifiers.sample import Array, Sample, as_matrix

KINDS = ("calibrated", "distorted", "rounded", "bare")


@dataclass(frozen=True)
class Classifier:
    scores: Array
    chances: Array
    """(classes, score vectors)."""

    def reference(self, rng: np.random.Generator, rows: int) -> tuple[Array, Array, Array]:
        """Scores, labels and counts, with `rows` rows of each class."""
        counts = rng.multinomial(rows, self.chances)
        labels, which = np.nonzero(counts)
        return self.scores[which], labels, counts[labels, which].astype(float)

    def window(
        self, rng: np.random.Generator, events: int, rates: Array, keep: Array | None = None
    ) -> Sample:
        """`keep` is each score vector's chance of being logged, for a sampled stream."""
        counts = rng.multinomial(events, rates @ self.chances)
        if keep is None:
            weights = counts[counts > 0].astype(float)
            return Sample(self.scores[counts > 0], weights, weights)
        counts = rng.binomial(counts, keep)
        seen = counts > 0
        return Sample(self.scores[seen], (counts / keep)[seen], (counts / keep**2)[seen])


def two_classes(kind: str, separation: float) -> Classifier:
    """Evidence is normal with unit variance, and the classes' means are `separation` apart."""
    evidence = np.linspace(-5 - separation / 2, 5 + separation / 2, 401)
    chances = softmax(-((evidence - [[-separation / 2], [separation / 2]]) ** 2) / 2, axis=1)
    odds = separation * evidence
    scores = {
        "calibrated": expit(odds),
        "distorted": expit(2.5 * odds + 1.5 + np.sin(2 * odds)) ** 2,
        "rounded": expit(odds).round(1),
        "bare": (odds > 0).astype(float),
    }[kind]
    return _merged(as_matrix(scores), chances)


def many_classes(kind: str, separation: float, classes: int) -> Classifier:
    """Evidence is normal, with any two classes' means `separation` apart."""
    rng = np.random.default_rng(classes)
    shift = separation / np.sqrt(2)
    centres = shift * np.eye(classes).repeat(500, axis=0)
    posteriors = softmax(shift * rng.normal(centres), axis=1)
    distorted = softmax(2.5 * np.log(posteriors) + np.linspace(-1.5, 1.5, classes), axis=1)
    scores = {
        "calibrated": posteriors,
        "distorted": distorted,
        "rounded": np.ceil(posteriors * 10 - 0.3).clip(0) + 1e-9 * np.eye(classes)[0],
        "bare": np.eye(classes)[posteriors.argmax(axis=1)],
    }[kind]
    chances = (posteriors / posteriors.sum(axis=0)).T
    return _merged(scores / scores.sum(axis=1, keepdims=True), chances)


def _merged(scores: Array, chances: Array) -> Classifier:
    distinct, which = np.unique(scores, axis=0, return_inverse=True)
    return Classifier(distinct, np.array([np.bincount(which.ravel(), row) for row in chances]))
