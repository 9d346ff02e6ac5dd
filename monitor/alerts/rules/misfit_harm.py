"""For the `misfit` rule: the harm that a segment's misfit could do, worked out from its panes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from monitor.windows.pane import Pane, join_samples

if TYPE_CHECKING:
    from monitor.estimation.fitted_reference import FittedReference
    from monitor.estimation.misfit_error import MisfitError

# An error is measured against the rate, but against no more than this: five points always matter.
_LARGEST_RATE = 0.2
_WITHIN_CHANCE = 2.0  # standard errors. A smaller error is one that the interval allows for.
_EVIDENT = 0.98  # A reference's own sampling error seldom makes a drift look this likely.


@dataclass(frozen=True, slots=True)
class Harm:
    """The error that a misfit could cause, in the class where that matters most."""

    class_name: str
    error: float
    share: float
    """The error as a share of the rate."""
    is_evident: bool
    """Whether these panes show a drift by themselves, without the fit check."""


@dataclass(slots=True)
class PooledPanes:
    """The panes since `start`, up to a window's length of them."""

    reference: str  # Its digest, since the sums are over its bins.
    start: int
    sums: dict[str, list[list[list[float]]]] = field(default_factory=dict)  # By reference group.
    harm: Harm | None = None
    """That of the last whole length or, until there is one, of the panes so far."""
    shares: list[float] = field(default_factory=list)
    """The evident harm of the last two whole lengths."""

    def lasts(self, share: float) -> bool:
        """Whether two lengths in a row showed this much harm, each on its own events."""
        return len(self.shares) == 2 and min(self.shares) >= share


class HarmGauge:
    """Weighs one window's length of panes after another.

    So the state is the same size for any window, and one odd pane counts in one length only.
    """

    def __init__(self, reference: "FittedReference", classes: Mapping[int, str], size: int) -> None:
        from monitor.estimation.misfit_error import DriftAnalysis  # Slow to import.

        self._reference, self._classes, self._size = reference, classes, size
        self._digest = reference.rows.digest()[:16]
        self._analyses = {}
        for group in reference.groups:
            rows = reference.rows.where(reference.rows.groups == group)
            self._analyses[group] = DriftAnalysis(rows.scores, rows.labels, rows.weights)

    def add(
        self, pooled: PooledPanes | None, pane: Pane | None, start: int, end: int
    ) -> PooledPanes:
        """Add the pane from `start` to `end`, which is None if that step had no events."""
        if pooled is None or pooled.reference != self._digest or end - pooled.start > self._size:
            pooled = PooledPanes(self._digest, start)
        samples = self._reference.regrouped(pane.samples(), join_samples) if pane else {}
        for group in sorted(samples.keys() & self._analyses.keys()):
            sums = self._analyses[group].sums(samples[group]) + np.array(pooled.sums.get(group, 0))
            pooled.sums[group] = sums.tolist()
        is_whole = end - pooled.start == self._size
        # Until the first length is whole, a look at each doubling keeps a long window cheap.
        has_doubled = ((end - pooled.start) // (end - start)).bit_count() == 1
        if pooled.sums and (is_whole or (has_doubled and not pooled.shares)):
            pooled.harm = self._harm(pooled)
        if is_whole:
            evident = pooled.harm.share if pooled.harm and pooled.harm.is_evident else 0.0
            pooled.start, pooled.sums, pooled.shares = end, {}, [*pooled.shares[-1:], evident]
        return pooled

    def _harm(self, pooled: PooledPanes) -> Harm:
        sums = {group: np.array(own) for group, own in sorted(pooled.sums.items())}
        by_group = [self._analyses[g].errors(own, list(self._classes)) for g, own in sums.items()]
        weights = [own[0, 0].sum() for own in sums.values()]
        harms = [
            _harm_of(name, errors[0].mixed(errors, weights))
            for name, *errors in zip(self._classes.values(), *by_group, strict=True)
        ]
        return max(harms, key=lambda harm: harm.share)


def _harm_of(class_name: str, found: "MisfitError") -> Harm:
    # The larger rate, so that a rate which doubles and one which halves are equally far off.
    rate = max(found.error, *(min(each, 1 - each) for each in (found.rate, found.drifted_rate)))
    matters = found.error > _WITHIN_CHANCE * found.standard_error
    share = found.error / min(rate, _LARGEST_RATE) if matters else 0.0
    return Harm(class_name, found.error, share, found.chance_of_drift > _EVIDENT)
