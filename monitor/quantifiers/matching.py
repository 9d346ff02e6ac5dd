"""Distribution matching: the mixture of the reference's classes that is nearest to the window.

This is Eq. 9 of Castaño, Alonso, González and del Coz, "An Equivalence Analysis of Binary
Quantification Methods" (AAAI 2023). A method is a representation and a distance.
"""

from abc import abstractmethod
from typing import Any

from monitor.errors import UserError
from monitor.quantifiers.corrected import Corrected
from monitor.quantifiers.distances import DISTANCES
from monitor.quantifiers.parameters import check_choice, check_integer
from monitor.quantifiers.quantiles import Quantiles
from monitor.quantifiers.representations import (
    Histograms,
    Means,
    Predictions,
    Representation,
    Statistic,
    Steps,
)
from monitor.quantifiers.sample import Array

MAX_BINS = 100_000
_MAX_TABLE = 20_000_000
_DISTANCES_FOR = {
    "predictions": (*DISTANCES,),
    "means": (*DISTANCES,),
    "histogram": (*DISTANCES, "emd"),
    "cdf": (*DISTANCES,),
    "exact_cdf": ("l1", "l2"),
    "quantiles": ("l1", "l2"),
}


class Matching(Corrected):
    @abstractmethod
    def _method(self) -> tuple[str, str, int]:
        """The representation, the distance, and the number of bins or quantiles."""

    def _check_parameters(self) -> None:
        representation, distance, size = self._method()
        check_choice("representation", representation, _DISTANCES_FOR)
        check_choice("distance", distance, _DISTANCES_FOR[representation])
        name = "quantiles" if hasattr(self, "quantiles") else "bins"
        check_integer(name, size, 2 if representation in ("histogram", "cdf") else 1, MAX_BINS)

    def _learn(self, scores: Array, labels: Array, weights: Array) -> None:
        representation, distance, size = self._method()
        if size > (most := _MAX_TABLE // scores.shape[1] ** 2):
            raise UserError(f"{scores.shape[1]} classes allow at most {most:,} bins or quantiles.")
        if distance == "emd":  # on a line, earth mover's distance is L1 between the CDFs
            representation, distance = "cdf", "l1"
        self._distance = DISTANCES[distance]
        self._representation = _represent(representation, size, scores, labels, weights)

    def _solve(self, rows: Array, weights: Array) -> Array:
        return self._representation.nearest(rows, weights, self._distance, self.priors_)

    def _statistic(self, prevalence: Array) -> Statistic:
        return self._representation.statistic(prevalence, self._distance)

    def _held_out(self, prevalence: Array, rows: Array, labels: Array) -> Array:
        return self._representation.held_out(prevalence, self._distance, rows, labels)


def _represent(
    name: str, size: int, scores: Array, labels: Array, weights: Array
) -> Representation:
    match name:
        case "predictions":
            return Predictions(scores, labels, weights)
        case "means":
            return Means(scores, labels, weights)
        case "exact_cdf":
            return Steps(scores, labels, weights)
        case "quantiles":
            return Quantiles(scores, labels, weights, size)
        case _:
            return Histograms(scores, labels, weights, size, cumulative=name == "cdf")


class DistributionMatching(Matching):
    """Any representation with any distance that suits it.

    `representation` is predictions, means, histogram, cdf, exact_cdf or quantiles, and `distance`
    is l1, l2, hellinger, topsoe or emd. `bins` counts the bins or the quantiles.

    >>> q = DistributionMatching(representation="cdf", distance="l2", bins=4)
    >>> q.fit([0.1, 0.3, 0.6, 0.9], [0, 0, 1, 1]).predict([0.1, 0.3] * 3 + [0.6, 0.9])
    array([0.75, 0.25])
    """

    def __init__(
        self,
        learner: Any = None,
        representation: str = "histogram",
        distance: str = "hellinger",
        bins: int = 8,
    ) -> None:
        super().__init__(learner)
        self.representation, self.distance, self.bins = representation, distance, bins

    def _method(self) -> tuple[str, str, int]:
        return self.representation, self.distance, self.bins


class HDy(Matching):
    """Histograms under the Hellinger distance (González-Castro et al., 2013)."""

    def __init__(self, learner: Any = None, bins: int = 8) -> None:
        super().__init__(learner)
        self.bins = bins

    def _method(self) -> tuple[str, str, int]:
        return "histogram", "hellinger", self.bins


class DyS(Matching):
    """Histograms under any distance, by default Topsøe's (Maletzke et al., 2019)."""

    def __init__(self, learner: Any = None, bins: int = 10, distance: str = "topsoe") -> None:
        super().__init__(learner)
        self.bins, self.distance = bins, distance

    def _method(self) -> tuple[str, str, int]:
        return "histogram", self.distance, self.bins


class ORD(Matching):
    """Histograms under the earth mover's distance (Maletzke et al., 2019)."""

    def __init__(self, learner: Any = None, bins: int = 64) -> None:
        super().__init__(learner)
        self.bins = bins

    def _method(self) -> tuple[str, str, int]:
        return "histogram", "emd", self.bins


class SORD(Matching):
    """The earth mover's distance between the scores themselves (Maletzke et al., 2019)."""

    def _method(self) -> tuple[str, str, int]:
        return "exact_cdf", "l1", 1


class CDFy(Matching):
    """Binned CDFs, by default under L1: the mixture model of Forman (2005)."""

    def __init__(self, learner: Any = None, bins: int = 64, distance: str = "l1") -> None:
        super().__init__(learner)
        self.bins, self.distance = bins, distance

    def _method(self) -> tuple[str, str, int]:
        return "cdf", self.distance, self.bins


class QUANTy(Matching):
    """The mean score between successive quantiles (Castaño et al., 2023)."""

    def __init__(self, learner: Any = None, quantiles: int = 20, distance: str = "l2") -> None:
        super().__init__(learner)
        self.quantiles, self.distance = quantiles, distance

    def _method(self) -> tuple[str, str, int]:
        return "quantiles", self.distance, self.quantiles
