"""How a period and the time before it are cut into spans. It depends on no other period."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from monitor.estimation.recipe import EstimationSettings

Span = tuple[int, int]  # [start, end)

_DAY = 86_400
_SLACK = 1.1  # so that a day of 23 hours is a day, and February holds a window of 30 days
# The model's memory grows with the classes and the square of the parts. With up to nine classes, a
# quarter still has a part for each day.
_MOST_PARTS, _FEWEST_PARTS, _MOST_CELLS = 100, 8, 80_000
_JUST_AFTER = 1e-6  # Age 0 is the period's own, so its first part needs another.


@dataclass(frozen=True, slots=True)
class Layout:
    """Ages are in window lengths, and count back from the period's first part."""

    start: int
    end: int
    unit: int
    """The length of an earlier span."""
    size: int
    """That of a window."""
    parts: list[Span]
    """Oldest first. A period of about one unit has none."""

    @classmethod
    def of(cls, span: Span, step: int, stored: Span, settings: EstimationSettings) -> Self:
        """Spans are a day or a window long: the longer of the two that the period has room for."""
        (start, end), size = span, settings.size
        shorter, longer = sorted((size, -(-_DAY // step) * step))
        unit = longer if longer <= _SLACK * (end - start) else shorter
        # Years without events must not make the parts coarse.
        first = start + max(stored[0] - start, 0) // unit * unit
        last = min(end, first + max(-(-(stored[1] - first) // unit), 1) * unit)
        most = min(
            max(math.isqrt(_MOST_CELLS // len(settings.classes)), _FEWEST_PARTS), _MOST_PARTS
        )
        units = max(round((last - first) / unit), 1)
        edges = [*range(first, first + units * unit, -(-units // most) * unit), last]
        return cls(start, end, unit, size, list(pairwise(edges)) if len(edges) > 2 else [])

    def earlier(self, number: int) -> Span:
        """They count from 1."""
        return self.start - number * self.unit, self.start - (number - 1) * self.unit

    def age(self, span: Span) -> float:
        """That of an earlier span, or the negative one of a part."""
        age = (self.start - span[0]) / self.size
        return age if age > 0 else age - _JUST_AFTER
