"""Where a difference comes from, as docs/compare.md describes it."""

from monitor.estimation.breakdown.fields import Breakdown, Pair, break_down

__all__ = ["Breakdown", "Pair", "break_down"]
