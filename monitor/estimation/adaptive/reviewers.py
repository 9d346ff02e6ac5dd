"""How reviewers err, and so what a label says of an event's class.

Reviewers with the same error rates are one *kind*. Labels are counted by *cell*: a kind of
reviewer and a node of the scores' histogram.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from monitor.estimation.adaptive.log_odds import NODES
from monitor.estimation.model_labels import ANY_MODEL, is_model
from monitor.estimation.recipe import EstimationSettings
from monitor.quantifiers.sample import Array


class ReviewerKinds:
    """The distinct error rates of some settings. The first kind is any reviewer not named."""

    def __init__(self, settings: EstimationSettings) -> None:
        usual = tuple(settings.label_error_rates or [0.0] * len(settings.classes))
        named = {name: tuple(own) for name, own in (settings.reviewer_error_rates or {}).items()}
        kinds = [usual, *sorted(set(named.values()) - {usual})]
        self.error_rates = np.array(kinds)
        """(kinds, classes)."""
        self.count, self.infallible = len(kinds), self.error_rates.sum(axis=1) == 0
        self._named = {name: kinds.index(own) for name, own in named.items()}

    def of(self, reviewer: str) -> int:
        """The reviewer's kind."""
        unnamed = self._named.get(ANY_MODEL, 0) if is_model(reviewer) else 0
        return self._named.get(reviewer, unnamed)


@dataclass(frozen=True, slots=True)
class Reviewers:
    """An event with chance q of a class gets its label with chance `false + skill × q`."""

    false: Array
    """(modelled classes, cells), as is `skill`."""
    skill: Array
    infallible: Array
    """(cells,), as is `nodes`."""
    nodes: Array

    @classmethod
    def of(cls, kinds: ReviewerKinds, prior: Array, modelled: slice) -> "Reviewers":
        """A wrong label is taken to be any of the other classes alike."""
        errors = kinds.error_rates.repeat(len(NODES), axis=0)
        false = ((errors @ prior)[:, None] - errors * prior) / (1 - prior) / (len(prior) - 1)
        skill, nodes = 1 - errors - false, np.tile(NODES, len(kinds.error_rates))
        return cls(false.T[modelled], skill.T[modelled], errors.sum(axis=1) == 0, nodes)

    def chances(self, intercept: Array, slope: Array) -> Array:
        """(..., classes, cells): each cell's chance of being of the class."""
        return expit(slope[..., None] * self.nodes + intercept[..., None])

    def known_share(self, trials: Array, sizes: Array) -> Array:
        """(spans, classes): how much of each span the labels settle. Both sides are effective."""
        return np.minimum((trials * self.infallible).sum(axis=-1) / sizes, 1.0)

    def at(self, classes: Array, cells: Array) -> "Reviewers":
        """For values that lie along one axis, each of one of these modelled classes and cells."""
        false, skill = self.false[classes, cells], self.skill[classes, cells]
        return Reviewers(false, skill, self.infallible[cells], self.nodes[cells])

    def log_chances(self, chance: Array) -> tuple[Array, Array]:
        """The log of the chance of the class's label, and of any other."""
        labelled = (self.false + self.skill * chance).clip(1e-12, 1 - 1e-12)
        return np.log(labelled), np.log1p(-labelled)

    def log_likelihood(self, trials: Array, positives: Array, chance: Array) -> Array:
        hits, misses = self.log_chances(chance)
        return positives * hits + (trials - positives) * misses

    def derivatives(self, trials: Array, positives: Array, chance: Array) -> tuple[Array, Array]:
        """Each cell's score and Fisher information for its log-odds."""
        labelled, weight, gain = self._slopes(chance)
        return weight * (positives - trials * labelled), weight * gain * trials

    def information(self, chance: Array) -> Array:
        """That of one label in each cell."""
        _, weight, gain = self._slopes(chance)
        return weight * gain

    def moments(self, chance: Array) -> Array:
        """(..., 3, classes, cells): a label's information, and its squared score either way."""
        labelled, weight, gain = self._slopes(chance)
        moments = weight * gain, (weight * (1 - labelled)) ** 2, (weight * labelled) ** 2
        return np.stack(moments, -3)

    def _slopes(self, chance: Array) -> tuple[Array, Array, Array]:
        """The label's chance, and how fast its log-odds and it move with the class's log-odds."""
        seen = self.skill * chance
        labelled, gain = self.false + seen, seen * (1 - chance)
        return labelled, gain / np.maximum(labelled * (1 - labelled), 1e-300), gain
