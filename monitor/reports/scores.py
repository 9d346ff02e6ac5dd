"""The scores of one stored window, against the reference."""

from dataclasses import replace

from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.mixture import ScoreMixture, nearest_mixture
from monitor.reports.reader import Reader
from monitor.store import history, monitors, panes
from monitor.store.filter import Filter
from monitor.windows.pane import merge


def window_scores(
    reader: Reader, monitor: RegisteredMonitor, segment: str, window_end: int
) -> ScoreMixture | None:
    """None if the window has no events, no estimate, or no panes any more."""
    name = monitor.config.name
    wanted = Filter(monitor=name, segment=segment, since=window_end, until=window_end)
    wanted = replace(wanted, class_name=monitor.config.only_class)
    with reader.checked(wanted) as connection:
        rows = history.page(connection, wanted, 1, None)
        pruned_before = monitors.state(connection, monitor.id).pruned_before
        if not rows or (pruned_before is not None and rows[0]["window_start"] < pruned_before):
            return None
        span = segment, rows[0]["window_start"], window_end
        found = [pane for _, _, pane in panes.load(connection, monitor.id, [span])]
    return nearest_mixture(monitor.reference, merge(found)) if found else None
