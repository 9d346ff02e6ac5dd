"""One monitor's evaluation: estimate every window whose inputs have changed, then alert."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

import sqlalchemy as sa

from monitor.engine.estimator import WindowEnds, WindowEstimator
from monitor.engine.registration import RegisteredMonitor
from monitor.engine.retention import prune
from monitor.progress import Progress, no_progress
from monitor.store import estimates, monitors, panes, recipes, segments
from monitor.store.monitors import MonitorState
from monitor.windows.due import due_windows, pane_end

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
    ) -> None:
        self.monitor = monitor
        self.progress: float | None = None  # The share of a run that is done; None between runs.
        self.last_progress = time.monotonic()
        self._stop = stop or threading.Event()
        self._afterwards = afterwards
        self._estimator = WindowEstimator(monitor)

    def run(self, wait: bool = False, progress: Progress = no_progress) -> int | None:
        """Return how many windows were written, or None if another process is evaluating."""
        database, name = self.monitor.database, evaluation_lock(self.monitor)
        with database.exclusive(name, wait_unless=self._stop if wait else None) as writer:
            if writer is None:
                return None
            self._note_progress(0.0)
            try:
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
        reaches = recipes.reaches(reader, self.monitor.id)
        reach, through, step = max(reaches.values()), state.evaluated_through, state.step
        since = None if through is None else through - reach
        changed = panes.changed_since(reader, self.monitor.id, state.evaluated_revision)
        last_panes = segments.last_panes(reader, self.monitor.id, since)
        newest_end = pane_end(state.newest_event, step)
        due = due_windows(changed, last_panes, through, newest_end, reach, step)
        plan = self._by_recipe(reader, due) if len(reaches) > 1 else {self.monitor.recipe_id: due}
        total, written = sum(map(len, due.values())), 0
        for recipe_id, wanted in plan.items():
            for windows in self._estimator.estimate(wanted, recipe_id):
                with writer.begin():
                    estimates.write(writer, windows)
                written += len(windows)
                self._note_progress(written / total)
                progress(f"Estimating {self.monitor.config.name}", written / total, "")
                if self._stop.is_set():
                    return written
        return written

    def _by_recipe(self, reader: sa.Connection, due: WindowEnds) -> Mapping[int, WindowEnds]:
        """A stored window keeps the recipe that it was made with. A new one gets the current."""
        ids = segments.ids(reader, self.monitor.id, due)
        spans = {ids[name]: (ends[0], ends[-1]) for name, ends in due.items()}
        used = estimates.recipes_used(reader, spans)
        plan: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for name, ends in due.items():
            for end in ends:
                plan[used.get((ids[name], end), self.monitor.recipe_id)][name].append(end)
        return plan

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
                prune(writer, state, self.monitor.config.retention, self._stop)

    def _note_progress(self, share: float | None) -> None:
        self.progress, self.last_progress = share, time.monotonic()
