"""What a single run says of events and watermarks at odd times. The daemon has metrics for it."""

import logging

from monitor.clock import TOLERANCE
from monitor.engine.pipeline import MonitorStages
from monitor.store import fronts, monitors
from monitor.times import format_time

log = logging.getLogger(__name__)

_MANY_LATE = 30  # A few late events are usual.


def report_untimely(stages: MonitorStages, now: float) -> None:
    """Call it once the monitor is evaluated."""
    monitor, name = stages.monitor.by_class[0], stages.monitor.config.name
    with monitor.database.read() as connection:
        state = monitors.state(connection, monitor.id)
        if state.revision != state.evaluated_revision:  # Stopped, or a daemon reads on.
            return
        early = fronts.events_since(connection, state.id, state.evaluated_through or 0)
        strays = fronts.events_ahead(connection, state) - early
    if state.watermark is not None:
        _report_watermark(stages, state.watermark, now)
    if early:
        log.warning(
            "%s: events dated ahead of the clock: %s, up to %s. They get their rows once it "
            "reaches them. Check the producer's clock, and the monitor's timezone",
            name,
            f"{early:,}",
            format_time(state.newest_event or 0),
        )
    if strays > 0:
        log.warning(
            "%s: events well after the rest: %s. They have rows, but may be misdated, so no "
            "window after %s is final until more follow",
            name,
            f"{strays:,}",
            format_time(state.front or 0),
        )


def _report_watermark(stages: MonitorStages, watermark: int, now: float) -> None:
    name = stages.monitor.config.name
    rewind = f"run `prevmon monitors rewind {name}`"
    if watermark > now + TOLERANCE:
        log.warning(
            "%s: the watermark, %s, is ahead of the clock, so rules on the rate see no new event. "
            "If the clock is right, %s",
            name,
            format_time(watermark),
            rewind,
        )
        return
    for report in (ingest.report for ingest in stages.ingests):
        if report.late_events >= max(_MANY_LATE, report.events / 2):
            log.warning(
                "%s: %s events came after their windows were final. They amend the history, but "
                "rules on the rate miss them. Raise window.lateness, or if the watermark ran "
                "ahead of the stream, %s",
                report.where,
                f"{report.late_events:,}",
                rewind,
            )
