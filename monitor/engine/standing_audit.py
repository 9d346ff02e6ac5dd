"""With `labels.budget` and `labels.every`, the daemon draws a sample of each interval of time."""

import logging
import threading
from functools import cached_property

import sqlalchemy as sa

from monitor.engine.drawing import audit_lock, draw, store_draw
from monitor.engine.registration import RegisteredMonitor
from monitor.labels.risk import Calibration, audit_calibration
from monitor.store import audit, label_progress, monitors, shown
from monitor.store.monitors import MonitorState

log = logging.getLogger(__name__)

_CAUGHT_UP = 30  # Intervals. Nobody would label the older ones of a long backlog.
# After a draw, so many more of its interval's events keep their shown fields, for an export.
_RESERVE = 200


class StandingAudit:
    """Intervals are of event time, and start at multiples of `every`. Each is drawn from once."""

    def __init__(self, monitor: RegisteredMonitor, stop: threading.Event) -> None:
        self._monitor, self._stop = monitor, stop

    @cached_property
    def _calibration(self) -> Calibration:
        return audit_calibration(self._monitor.reference.rows)

    def advance(self, now: int) -> None:
        """Draw from each interval that the watermark has passed, unless an export is drawing."""
        monitor, settings = self._monitor, self._monitor.config.labels
        if not (settings.budget and settings.every):
            return
        with monitor.database.read() as reader:
            if not self._due(reader, monitors.state(reader, monitor.id), settings.every):
                return
        drawn = 0
        with monitor.database.exclusive(audit_lock(monitor.config)) as writer:
            while writer is not None and not self._stop.is_set():
                count = self._draw_next(writer, settings.budget, settings.every, now)
                if count is None:
                    break
                drawn += count
        if drawn:
            log.info("%s: the audit drew %s events to label", monitor.config.title, f"{drawn:,}")

    def _due(self, reader: sa.Connection, state: MonitorState, every: int) -> range | None:
        """The oldest interval that is final and was not drawn from."""
        if state.watermark is None:
            return None
        through = label_progress.read(reader, state.id).drawn_through
        last = state.watermark // every * every
        since = max(through or 0, last - _CAUGHT_UP * every)
        if since < last:
            return range(since, (since // every + 1) * every)
        # A new audit does not keep its reviewers waiting for the end of its first interval.
        size = self._monitor.config.window.size
        final = state.watermark // size * size
        is_new = not audit.count_exports(reader, state.id)
        return range(since, final) if is_new and since < final else None

    def _draw_next(self, writer: sa.Connection, budget: int, every: int, now: int) -> int | None:
        """How many events were drawn, or None if no interval is due."""
        monitor = self._monitor
        with monitor.database.read() as reader:
            state = monitors.state(reader, monitor.id)
            if not (due := self._due(reader, state, every)):
                return None
            drawn = draw(reader, state, self._calibration, budget, due.start, due.stop)
            reserve = None
            if drawn and monitor.config.labels.show:
                larger = budget + _RESERVE
                reserve = draw(reader, state, self._calibration, larger, due.start, due.stop)
        with writer.begin():
            monitors.wait_for_writers(writer, monitor.id)
            if drawn:
                store_draw(writer, monitor.id, monitor.config, drawn, now)
            if reserve:
                keys = reserve.events["id_key"].to_list()
                shown.delete_undrawn(writer, monitor.id, due.start, due.stop, but=keys)
            label_progress.update(writer, monitor.id, drawn_through=due.stop)
        return len(drawn.events) if drawn else 0
