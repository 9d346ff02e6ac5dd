"""Over two classes: a priority sample of score vectors that no order of arrival changes.

A record's priority is a hash of its content, as a number in (0, 1), over its weight. The sample
is the records of lowest priority (Duffield, Lund and Thorup's priority sampling). Records that are
identical in time, scores and weight have one priority, and share one row with a count.

Beside the sample, exact totals are kept by stratum: a predicted class and a band of confidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.quantifiers.sample import Array

# The caps and the hash are part of the stored format. At this cap, estimates from a sample stay
# close to those from all the scores: see `benchmarks/pane_accuracy.py`.
CAP = 16_384
_CLASSES_AT_FULL_CAP = 32  # With more, fewer rows are kept, so that a pane grows no larger.
NO_LIMIT = np.iinfo(np.int64).max
# SplitMix64's constants.
_ODD = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))
# About this many strata in all, within these bounds for each class. Part of the stored format.
_STRATA, _FEWEST_BANDS, _MOST_BANDS = 256, 4, 48


@dataclass(frozen=True, slots=True)
class PrioritySample:
    """Records as rows, in the order of their priority."""

    keys: Array  # (n,) int64: the bits of the priority, a positive float64, which sort as it does.
    counts: Array
    strata: Array
    weights: Array  # (n,) float64: the weight of one record of the row.
    scores: Array  # (n, classes) float32.

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | Array) -> "PrioritySample":
        return PrioritySample(*(column[rows] for column in self.columns))

    @property
    def columns(self) -> tuple[Array, ...]:
        return self.keys, self.counts, self.strata, self.weights, self.scores

    @property
    def size(self) -> int:
        return sum(column.nbytes for column in self.columns)

    def up_to(self, limit: int) -> "PrioritySample":
        """The rows whose key is at most `limit`."""
        return self[: self.keys.searchsorted(limit, side="right")]


def cap_for(classes: int, labelled: bool) -> int:
    """The most rows that a summary keeps. Labelled records have a summary per true class."""
    if labelled:
        return max(CAP // 2 // classes, 2)
    return min(CAP, CAP * _CLASSES_AT_FULL_CAP // classes)


def scramble(state: Array) -> Array:
    """Spread uint64 values evenly, with the finaliser of SplitMix64."""
    state = (state ^ (state >> np.uint64(30))) * _MIXERS[0]
    state = (state ^ (state >> np.uint64(27))) * _MIXERS[1]
    return state ^ (state >> np.uint64(31))


def to_rows(times: Array, scores: Array, strata: Array, weights: Array | None) -> PrioritySample:
    """One row per record, not yet in order."""
    narrow = scores.astype(np.float32) + np.float32(0)  # Adding zero turns -0.0 into 0.0.
    multipliers = scramble(np.arange(1, narrow.shape[1] + 1, dtype=np.uint64) * _ODD) | np.uint64(1)
    content = np.einsum("ij,j->i", narrow.view(np.uint32), multipliers, dtype=np.uint64)
    state = scramble(content + strata.astype(np.uint64)) + times.astype(np.uint64) * _ODD
    if weights is None:
        weights = np.ones(len(times))
    else:
        state = scramble(state) + weights.view(np.uint64)
    priorities = (scramble(state).astype(np.float64) + 1.0) * 2.0**-64 / weights
    counts = np.ones(len(times), dtype=np.int64)
    return PrioritySample(priorities.view(np.int64), counts, strata, weights, narrow)


def stack(pieces: Sequence[PrioritySample]) -> PrioritySample:
    """The pieces' rows, one after another."""
    columns = zip(*(piece.columns for piece in pieces), strict=True)
    return PrioritySample(*(np.concatenate(column) for column in columns))


def lowest(
    added: Sequence[PrioritySample], removed: Sequence[PrioritySample], cap: int
) -> PrioritySample:
    """Up to `cap` rows of lowest priority among some samples' records, less those of others."""
    if len(added) == 1 and not removed:
        return added[0][:cap]
    if not removed:
        limit = min((piece.keys[cap - 1] for piece in added if len(piece) >= cap), default=NO_LIMIT)
        added = [piece.up_to(limit) for piece in added]
    rows = stack([*added, *removed])
    rows.counts[sum(map(len, added)) :] *= -1
    if not len(rows):
        return rows
    order = rows.keys.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(rows.keys[order], prepend=-1))
    counts = np.add.reduceat(rows.counts[order], firsts)
    left = counts.nonzero()[0][:cap]
    return with_counts(rows, order[firsts[left]], counts[left])


def with_counts(rows: PrioritySample, chosen: Array, counts: Array) -> PrioritySample:
    """The chosen rows, with new counts."""
    keys, scores = rows.keys[chosen], rows.scores.take(chosen, axis=0)
    return PrioritySample(keys, counts, rows.strata[chosen], rows.weights[chosen], scores)


def bands(classes: int) -> int:
    """How many strata each predicted class has."""
    return min(max(_STRATA // classes, _FEWEST_BANDS), _MOST_BANDS)


def stratum_of(scores: Array) -> Array:
    """The stratum of each row of (n, classes) scores. A tie goes to the first class."""
    classes = scores.shape[1]
    predicted = scores.argmax(axis=1)
    top = np.take_along_axis(scores, predicted[:, None], axis=1)[:, 0]
    # The fourth root makes the bands narrow near certainty, where a good classifier's scores crowd.
    doubt = np.sqrt(np.sqrt(np.clip((1.0 - top) * (classes / (classes - 1)), 0.0, 1.0)))
    count = bands(classes)
    return predicted * count + np.minimum((doubt * count).astype(np.int64), count - 1)
