"""One monitor's evaluation: estimate every window whose inputs have changed, then alert."""

import threading
import time
from collections.abc import Callable

import sqlalchemy as sa

from monitor.engine.estimator import WindowEnds, WindowEstimator
from monitor.engine.label_upkeep import admit_complete_labels, expire
from monitor.engine.planning import Work, plan
from monitor.engine.registration import RegisteredMonitor
from monitor.engine.retention import prune
from monitor.engine.standing_audit import StandingAudit
from monitor.progress import Progress, no_progress
from monitor.store import estimates, monitors
from monitor.store.monitors import MonitorState
from monitor.store.statements import pieces
from monitor.times import Clock
from monitor.windows.due import pane_end

_CHECKED_AT_ONCE = 250  # ends; about a second's work

AfterEvaluation = Callable[[sa.Connection, int | None], None]
"""Called under the evaluation lock, with its connection and the watermark."""


def evaluation_lock(monitor: RegisteredMonitor) -> str:
    """The name of the lock that whoever writes the monitor's history must hold."""
    return f"evaluate {monitor.config.name}"


class Evaluation:
    """Brings a monitor's history up to date. Of several workers, one at a time does the work."""

    def __init__(
        self,
        monitor: RegisteredMonitor,
        stop: threading.Event | None = None,
        afterwards: AfterEvaluation | None = None,
        clock: Clock = time.time,
    ) -> None:
        """With `afterwards` it is the daemon's, which also draws audits and deletes what is old."""
        self.monitor = monitor
        self.progress: float | None = None  # The share of a run that is done; None between runs.
        self.last_progress = time.monotonic()
        self._stop = stop or threading.Event()
        self._afterwards, self._clock = afterwards, clock
        self._audit = StandingAudit(monitor, self._stop)
        self._estimator = WindowEstimator(monitor)

    def run(self, wait: bool = False, progress: Progress = no_progress) -> int | None:
        """Return how many windows were written, or None if another process is evaluating."""
        database, name = self.monitor.database, evaluation_lock(self.monitor)
        with database.exclusive(name, wait_unless=self._stop if wait else None) as writer:
            if writer is None:
                return None
            self._note_progress(0.0)
            try:
                admit_complete_labels(writer, self.monitor)
                if self._afterwards is not None:
                    self._audit.advance(int(self._clock()))
                with database.read() as reader:
                    state = monitors.state(reader, self.monitor.id)
                    written = self._catch_up(reader, writer, state, progress)
                if not self._stop.is_set():
                    self._conclude(writer, state)
            except BaseException:
                self._estimator = WindowEstimator(self.monitor)  # It may be amid a merge.
                raise
            finally:
                self._note_progress(None)
        return written

    def _catch_up(
        self, reader: sa.Connection, writer: sa.Connection, state: MonitorState, progress: Progress
    ) -> int:
        """Estimate the windows that are new or hold a changed pane, and return how many."""
        if state.revision == state.evaluated_revision or state.newest_event is None:
            return 0
        self._estimator.begin(reader, state)
        planned = plan(reader, self.monitor, state, state.newest_event)
        due = {recipe_id: self._needed(work, recipe_id) for recipe_id, work in planned.items()}
        total, written = sum(len(ends) for own in due.values() for ends in own.values()), 0
        for recipe_id, wanted in due.items():
            for windows in self._estimator.estimate(wanted, recipe_id):
                with writer.begin():
                    estimates.write(writer, windows)
                written += len(windows)
                self._note_progress(written / total)
                progress(f"Estimating {self.monitor.config.name}", written / total, "")
                if self._stop.is_set():
                    return written
        return written

    def _needed(self, work: Work, recipe_id: int) -> WindowEnds:
        """Leave out the windows that `all` alone shows to be as they were."""
        unmoved: set[int] = set()
        for ends in pieces(work.perhaps_unmoved, _CHECKED_AT_ONCE):
            if self._stop.is_set():
                return {}
            unmoved |= self._estimator.unmoved(ends, recipe_id)
            self._note_progress(0.0)
        return work.without(unmoved)

    def _conclude(self, writer: sa.Connection, state: MonitorState) -> None:
        """Mark the work done, which a run that was cut short never does, then alert and prune."""
        if state.revision != state.evaluated_revision:
            newest = state.newest_event
            with writer.begin():
                monitors.note_history_changed(
                    writer,
                    self.monitor.id,
                    evaluated_revision=state.revision,
                    evaluated_through=None if newest is None else pane_end(newest, state.step),
                    final_through=state.watermark,
                )
        if self._afterwards is not None:
            # Alerts on a long backlog take many transactions, and each is a sign of life.
            sa.event.listen(writer, "commit", lambda _: self._note_progress(self.progress))
            self._afterwards(writer, state.watermark)
            if not self._stop.is_set():  # or the alerts may not have read every final pane
                prune(writer, self.monitor, state, self._stop)
                expire(writer, self.monitor, int(self._clock()), self._stop)

    def _note_progress(self, share: float | None) -> None:
        self.progress, self.last_progress = share, time.monotonic()
