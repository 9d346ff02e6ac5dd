"""The difference under label shift: that of the sides' mean votes, with Fieller's interval.

An error in a class's mean vote moves the difference only by as much as the sides differ in that
class. So the reference adds next to nothing to the margin of a small difference.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.estimation.difference.interval import Interval, largest
from monitor.estimation.difference.sampling import Values, sampling_margins
from monitor.estimation.difference.sides import FAR_Z, Pair, Scales, with_unreferenced
from monitor.quantifiers.sample import Array


@dataclass(frozen=True, slots=True)
class Votes:
    """How the sides of one pair vote. The first axis of each array is the pair's groups."""

    sides: list[Values]
    groups: list[str]
    shares: Array
    """(groups, sides)."""
    rates: Array
    """(groups, sides, classes), not clipped."""
    margins: Array
    """Those of each group's `Scale`, as are the variances."""
    variances: Array

    @classmethod
    def of(cls, pair: Pair, scales: Scales, modelled: slice) -> "Votes":
        groups = sorted({group for side in pair for group in side.samples})
        chosen = {group: scales.of(pair, group) for group in groups}
        shares = np.array([[side.shares.get(group, 0.0) for side in pair] for group in groups])
        rates = np.zeros((*shares.shape, len(pair[0].estimate.prevalence)))
        votes = []
        for index, side in enumerate(pair):
            own = []
            for group, sample in side.samples.items():
                own.append(chosen[group].voting.votes(sample.scores))
                rates[groups.index(group), index] = sample.weights @ own[-1] / sample.weights.sum()
            votes.append(np.concatenate(own)[:, modelled])
        # Either side may lack, by chance, what the other has or what a whole class votes.
        both = np.concatenate(votes)
        ends = both.min(axis=0, initial=0.0), both.max(axis=0, initial=1.0)
        return cls(
            [side.values(own, *ends) for side, own in zip(pair, votes, strict=True)],
            groups,
            shares,
            rates,
            np.array([scale.margins for scale in chosen.values()]),
            np.array([scale.variances for scale in chosen.values()]),
        )

    @property
    def moves(self) -> Array:
        """(groups, classes): each one's share of these events, less its share of the others."""
        parts = self.shares[..., None] * self.rates
        return parts[:, 0] - parts[:, 1]


def from_scores(
    pairs: Sequence[Pair], votes: Sequence[Votes], modelled: slice, z: float
) -> Interval:
    """(pairs, modelled classes)."""
    sampling = sampling_margins([(own.sides[0], -own.sides[1]) for own in votes], z)
    reference = _ReferenceError(pairs, votes, modelled, sampling.total)
    centre = sampling.total.clip(-1, 1)

    def margin(end: int, sign: int) -> Array:
        def passes(distance: Array) -> Array:
            of_reference = reference.margin(centre + sign * distance, 0, centre_is_high=sign < 0)
            return distance <= np.hypot(sampling.at_z[end], of_reference)

        return largest(passes, 1 - sign * centre)

    near, far = (reference.margin(np.zeros_like(centre), at, centre > 0) for at in (0, 1))

    def towards_zero(wanted: Array) -> Array:
        way = ((wanted - z) / max(FAR_Z - z, 1.0)).clip(0)
        error = near / z + way * np.maximum(far / FAR_Z - near / z, 0.0)
        return np.hypot(sampling.towards_zero(wanted), wanted * error)

    margins = margin(0, -1), margin(1, 1)
    return with_unreferenced(pairs, modelled, centre, margins, towards_zero)


class _ReferenceError:
    """The reference's part of a margin. The axes are (a pair's group, true class, class tested)."""

    def __init__(
        self, pairs: Sequence[Pair], votes: Sequence[Votes], modelled: slice, observed: Array
    ) -> None:
        lengths = [len(own.groups) for own in votes]
        self._owners = np.repeat(np.arange(len(votes)), lengths)
        self._starts = np.cumsum([0, *lengths[:-1]])
        self._observed = observed
        self._margins = np.concatenate([own.margins[..., modelled] for own in votes])
        self._moves = np.concatenate([own.moves for own in votes])[..., None]
        # While one class's difference is tested, the others give way in proportion to their rates.
        rates = np.array([sum(side.estimate.prevalence for side in pair) for pair in pairs])
        tested = np.eye(rates.shape[1])[:, modelled]
        others = (rates[..., None] + 1e-9) * (1 - tested)
        ways = tested - others / others.sum(axis=1, keepdims=True)
        shares = np.concatenate([own.shares for own in votes]).mean(axis=1)
        self._ways = shares[:, None, None] * ways[self._owners]

    def margin(self, difference: Array, level: int, centre_is_high: Array | bool) -> Array:
        """(pairs, classes): if this were the true difference, and the estimate above or below."""
        moves = self._moves + self._ways * (difference - self._observed)[self._owners, None]
        high = np.broadcast_to(centre_is_high, difference.shape)[self._owners, None]
        up, down = self._margins[:, level, 0], self._margins[:, level, 1]
        squares = (moves * np.where((moves > 0) == high, up, down)) ** 2
        return np.sqrt(np.add.reduceat(squares.sum(axis=1), self._starts))
