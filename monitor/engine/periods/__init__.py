"""From the stored panes and labels of any range of time to estimates. It only reads."""

from monitor.engine.periods.reader import PeriodEvents, PeriodReader, open_periods

__all__ = ["PeriodEvents", "PeriodReader", "open_periods"]
