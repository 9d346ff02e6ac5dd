"""Panes without a daemon."""

from monitor.windows.accumulator import PaneAccumulator


def summarise(batch, step, weight_kind, classes, segment_names, group_names):
    """The panes of one batch, by (segment, start)."""
    accumulator = PaneAccumulator(step, weight_kind, classes)
    accumulator.add(batch, segment_names, group_names)
    return accumulator.panes()
