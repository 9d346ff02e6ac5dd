"""Distribution matching: the mixture of the reference's classes that is nearest to the window.

This is Eq. 9 of Castaño, Alonso, González and del Coz, "An Equivalence Analysis of Binary
Quantification Methods" (AAAI 2023). A method is a representation and a distance.
"""

from functools import partial
from typing import Any

import numpy as np

from monitor.errors import UserError
from monitor.quantifiers.corrected import Corrected
from monitor.quantifiers.distances import DISTANCES
from monitor.quantifiers.parameters import check_choice, check_integer
from monitor.quantifiers.quantiles import Quantiles
from monitor.quantifiers.representations import Histograms, Means, Predictions, Steps
from monitor.quantifiers.sample import Array, Statistic

# These two bound the memory of the reference's table, which has bins × classes² numbers.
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
    """A method that sets a `representation` and a `distance`, as constants or as parameters."""

    representation: str
    distance: str
    bins = 1  # for the representations that have none
    _size_parameter = "bins"

    def _check_parameters(self) -> None:
        check_choice("representation", self.representation, _DISTANCES_FOR)
        check_choice("distance", self.distance, _DISTANCES_FOR[self.representation])
        least = 2 if self.representation in ("histogram", "cdf") else 1
        check_integer(self._size_parameter, getattr(self, self._size_parameter), least, MAX_BINS)

    def _learn(self, scores: Array, labels: Array, weights: Array) -> None:
        representation, distance = self.representation, self.distance
        size = getattr(self, self._size_parameter)
        if size > (most := _MAX_TABLE // scores.shape[1] ** 2):
            raise UserError(f"{scores.shape[1]} classes allow at most {most:,} bins or quantiles.")
        if distance == "emd":  # on a line, earth mover's distance is L1 between the CDFs
            representation, distance = "cdf", "l1"
        self._distance = DISTANCES[distance]
        builders: dict[str, Any] = {
            "predictions": Predictions,
            "means": Means,
            "histogram": partial(Histograms, bins=size, cumulative=False),
            "cdf": partial(Histograms, bins=size, cumulative=True),
            "exact_cdf": Steps,
            "quantiles": partial(Quantiles, groups=size),
        }
        self._representation = builders[representation](scores, labels, weights)

    def _solve(self, rows: Array, weights: Array) -> Array:
        return self._representation.nearest(rows, weights, self._distance, self.priors_)

    def _statistic(self, prevalence: Array) -> Statistic:
        return self._representation.statistic(prevalence, self._distance)

    def _held_out(self, prevalence: Array, rows: Array, labels: Array) -> Array:
        shares = None
        if self._draws is not None:
            shares = self._draws / np.bincount(labels, self._reference[2])[labels]
        return self._representation.held_out(prevalence, self._distance, rows, labels, shares)


class DistributionMatching(Matching):
    """The mixture of the classes that is nearest to the window, in any representation and distance.

    Castaño et al., "An Equivalence Analysis of Binary Quantification Methods" (2023).

    Args:
        representation: "predictions", "means", "histogram", "cdf", "exact_cdf" or "quantiles".
        distance: "l1" or "l2"; "hellinger" or "topsoe", except with the last two representations;
            or "emd" (earth mover's) with "histogram".
        bins: How many bins or quantiles.

    >>> fitted = DistributionMatching(representation="cdf").fit([0.1, 0.6, 0.6, 0.9], [0, 0, 1, 1])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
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


class HDy(Matching):
    """The mixture of the classes' score histograms that is nearest by Hellinger distance.

    González-Castro et al., "Class Distribution Estimation Based on the Hellinger Distance" (2013).

    Args:
        bins: How many equal bins cover [0, 1]. More bins need a larger reference.

    >>> fitted = HDy().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    representation, distance = "histogram", "hellinger"

    def __init__(self, learner: Any = None, bins: int = 8) -> None:
        super().__init__(learner)
        self.bins = bins


class DyS(Matching):
    """The mixture of the classes' score histograms that is nearest by a distance of your choice.

    Maletzke et al., "DyS: A Framework for Mixture Models in Quantification" (2019).

    Args:
        bins: How many equal bins cover [0, 1]. More bins need a larger reference.
        distance: "topsoe", "hellinger", "l1", "l2" or "emd" (earth mover's).

    >>> fitted = DyS().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    representation = "histogram"

    def __init__(self, learner: Any = None, bins: int = 10, distance: str = "topsoe") -> None:
        super().__init__(learner)
        self.bins, self.distance = bins, distance


class ORD(Matching):
    """The mixture of the classes' score histograms that is nearest by earth mover's distance.

    Maletzke et al., "DyS: A Framework for Mixture Models in Quantification" (2019).

    Args:
        bins: How many equal bins cover [0, 1]. With more, the estimate tends to that of `SORD`.

    >>> fitted = ORD().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    representation, distance = "histogram", "emd"

    def __init__(self, learner: Any = None, bins: int = 64) -> None:
        super().__init__(learner)
        self.bins = bins


class SORD(Matching):
    """`ORD` without bins: the earth mover's distance between the scores themselves.

    Maletzke et al., "DyS: A Framework for Mixture Models in Quantification" (2019).

    >>> fitted = SORD().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    representation, distance = "exact_cdf", "l1"


class CDFy(Matching):
    """The mixture of the classes' cumulative score distributions that is nearest to the window's.

    Forman, "Counting Positives Accurately Despite Inaccurate Classification" (2005).

    Args:
        bins: At how many evenly spaced scores the distributions are compared.
        distance: "l1", "l2", "hellinger" or "topsoe".

    >>> fitted = CDFy().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    representation = "cdf"

    def __init__(self, learner: Any = None, bins: int = 64, distance: str = "l1") -> None:
        super().__init__(learner)
        self.bins, self.distance = bins, distance


class QUANTy(Matching):
    """The mixture whose sorted scores, cut into equal groups, have the window's group means.

    Castaño et al., "An Equivalence Analysis of Binary Quantification Methods" (2023).

    Args:
        quantiles: How many groups. With one, this is `PAC`.
        distance: "l2" or "l1", between the groups' means.

    >>> fitted = QUANTy().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    representation, _size_parameter = "quantiles", "quantiles"

    def __init__(self, learner: Any = None, quantiles: int = 20, distance: str = "l2") -> None:
        super().__init__(learner)
        self.quantiles, self.distance = quantiles, distance
