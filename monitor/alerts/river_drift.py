"""river's drift detectors, fed standardised readings and restored by replay.

Their thresholds are in input units, so on raw rates they see nothing. Their objects are never
stored: the state is the recent input, which any version of river can be given again.
"""

import math
from dataclasses import dataclass, field
from typing import Any

_KEPT = 200


def _build(kind: str, rarity: float) -> Any:
    from river import drift  # Slow to import, so only when configured.

    chance = min(math.exp(-rarity), 0.05)
    if kind == "adwin":
        return drift.ADWIN(delta=min(chance * 100, 0.5), clock=1)
    if kind == "page_hinkley":
        return drift.PageHinkley(min_instances=10, delta=0.5, threshold=rarity - 1, alpha=1.0)
    return drift.KSWIN(alpha=chance, window_size=60, stat_size=30, seed=0)


@dataclass(slots=True)
class RiverInput:
    """All that a detector has been given since it was built, at most twice `_KEPT` values."""

    rarity: float = 0.0
    values: list[float] = field(default_factory=list)


class RiverDrift:
    def __init__(self, kind: str, given: RiverInput) -> None:
        self._kind = kind
        self._given = given
        self._detector: Any = None

    def update(self, value: float, rarity: float) -> bool:
        """Whether the detector reports drift. One NaN would blind it for good, so none gets in."""
        if not math.isfinite(value):
            return False
        given = self._given
        if not given.values or len(given.values) >= 2 * _KEPT or abs(rarity - given.rarity) > 0.5:
            given.rarity, given.values = rarity, given.values[-_KEPT:]
            self._detector = None
        if self._detector is None:
            self._detector = _build(self._kind, given.rarity)
            for earlier in given.values:
                self._detector.update(earlier)
        given.values.append(round(value, 3))
        self._detector.update(given.values[-1])
        return bool(self._detector.drift_detected)

    def forget(self, latest: int) -> None:
        """Drop the readings of a reported change. What is left is noise around any level."""
        del self._given.values[-latest:]
        self._detector = None
