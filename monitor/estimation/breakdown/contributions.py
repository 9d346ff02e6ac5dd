"""Splitting a difference among the segments of a field, into changes of rate and of mix.

This is Kitagawa's decomposition. A segment with shares w and v of the traffic, and rates p and q:

    from its rate:  (w + v) / 2 * (p - q)
    from the mix:   (w - v) * ((p + q) / 2 - the overall rate)

The overall rate changes no total, as the shares' changes add up to zero. It keeps the blame off
a segment that grows with an average rate.
"""

from dataclasses import dataclass

import numpy as np

from monitor.quantifiers.sample import Array


@dataclass(frozen=True, slots=True)
class Contributions:
    """Each array is (segments, classes). Together they add up to the whole's difference."""

    from_rate: Array
    from_mix: Array
    spread: Array
    """(classes,): what the segments' own estimates left unexplained. It is within the others."""

    @property
    def total(self) -> Array:
        return self.from_rate + self.from_mix


def split_difference(whole: Array, shares: Array, rates: Array, changes: Array) -> Contributions:
    """Split `whole`, the difference of each class, among segments that hold every event once.

    `shares` is (2, segments): these events' and the others'. `rates` is (segments, classes), midway
    between the two sides, and `changes` their differences. A segment that one side lacks has the
    rate of the other side, and all that it contributes is a change of mix.

    >>> shares = np.array([[0.5, 0.5], [0.2, 0.8]])
    >>> rates, changes = np.array([[0.3], [0.1]]), np.zeros((2, 1))
    >>> split_difference(np.array([0.06]), shares, rates, changes).from_mix.round(3).tolist()
    [[0.039], [0.021]]
    """
    mean_shares, on_both = shares.mean(axis=0), shares.min(axis=0) > 0
    from_rate = np.where(on_both[:, None], mean_shares[:, None] * changes, 0.0)
    from_mix = (shares[0] - shares[1])[:, None] * (rates - mean_shares @ rates)
    # Estimates are clipped, pooled and corrected by labels, so the segments' do not quite add up
    # to the whole's. Every event takes an equal part of the gap.
    gap = whole - (from_rate + from_mix).sum(axis=0)
    if on_both.any():
        takers = mean_shares * on_both
        from_rate += np.outer(takers / takers.sum(), gap)
    else:
        from_mix += np.outer(mean_shares, gap)
    return Contributions(from_rate, from_mix, gap)
