"""The difference between two sets of events, as docs/differences.md describes it."""

from monitor.estimation.difference.pairs import differences
from monitor.estimation.difference.result import Difference

__all__ = ["Difference", "differences"]
