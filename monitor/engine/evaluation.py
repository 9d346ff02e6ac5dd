"""One monitor's evaluation: estimate every window whose inputs have changed, then alert."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence

import sqlalchemy as sa

from monitor.engine.estimator import Estimator, by_recipe
from monitor.engine.registration import RegisteredMonitor
from monitor.progress import Progress, no_progress
from monitor.store import estimates, history, monitors, panes, recipes, segments
from monitor.store.monitors import MonitorState
from monitor.store.statements import pieces
from monitor.windows.due import due_windows, pane_end

_SEGMENTS_PRUNED_AT_ONCE = 20

AfterEvaluation = Callable[[sa.Connection, int | None], None]
"""Called under the evaluation lock, with its connection and the watermark."""


def evaluation_lock(monitor: RegisteredMonitor) -> str:
    return f"evaluate {monitor.config.name}"


class Evaluation:
    """Any number of workers may call `run`: one at a time does the work."""

    def __init__(
        self,
        monitor: RegisteredMonitor,
        stop: threading.Event | None = None,
        afterwards: AfterEvaluation | None = None,
    ) -> None:
        self.monitor = monitor
        self.progress: float | None = None
        self.last_progress = time.monotonic()
        self._stop = stop or threading.Event()
        self._afterwards = afterwards
        self._estimator = Estimator(monitor)

    def run(self, wait: bool = False, progress: Progress = no_progress) -> int | None:
        """How many windows were written; None if another process is evaluating."""
        database, name = self.monitor.database, evaluation_lock(self.monitor)
        lock = database.locked_unless(name, self._stop) if wait else database.exclusive(name)
        with lock as writer:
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
                self._estimator = Estimator(self.monitor)  # it may be half-way through a merge
                raise
            finally:
                self._note_progress(None)
        return written

    def _catch_up(
        self, reader: sa.Connection, writer: sa.Connection, state: MonitorState, progress: Progress
    ) -> int:
        if state.revision == state.evaluated_revision or state.newest_event is None:
            return 0
        self._estimator.begin(reader, state)
        due = self._due(reader, state)
        total, written = sum(map(len, due.values())), 0
        plan = by_recipe(due, self._recipes_used(reader, due), self.monitor.recipe_id)
        for recipe_id, wanted in plan.items():
            for estimated in self._estimator.estimate(wanted, recipe_id):
                with writer.begin():
                    estimates.write(writer, estimated.rows)
                written += len(estimated.windows)
                self._note_progress(written / total)
                progress(f"Estimating {self.monitor.config.name}", written / total, "")
                if self._stop.is_set():
                    return written
        return written

    def _due(self, reader: sa.Connection, state: MonitorState) -> dict[str, list[int]]:
        monitor, through = self.monitor, state.evaluated_through
        reach = max(recipes.reaches(reader, monitor.id).values())
        since = None if through is None else through - reach
        return due_windows(
            panes.changed_since(reader, monitor.id, state.evaluated_revision),
            segments.last_panes(reader, monitor.id, since),
            through,
            pane_end(state.newest_event or 0, state.step),
            reach,
            state.step,
        )

    def _recipes_used(
        self, reader: sa.Connection, due: Mapping[str, Sequence[int]]
    ) -> dict[tuple[str, int], int]:
        if len(recipes.reaches(reader, self.monitor.id)) == 1:
            return {}
        ids = segments.ids(reader, self.monitor.id, due)
        names = {segment_id: name for name, segment_id in ids.items()}
        spans = {ids[name]: (ends[0], ends[-1]) for name, ends in due.items()}
        used = estimates.recipes_used(reader, spans)
        return {(names[segment_id], end): recipe for (segment_id, end), recipe in used.items()}

    def _conclude(self, writer: sa.Connection, state: MonitorState) -> None:
        """Only now is the work marked done, so a run that was cut short is made again."""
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
                self._prune_panes(writer, state)
                self._prune_estimates(writer, state)

    def _prune_estimates(self, writer: sa.Connection, evaluated: MonitorState) -> None:
        retention = self.monitor.config.retention.estimates
        if retention is None or evaluated.watermark is None:
            return
        before = evaluated.watermark - retention
        with writer.begin():
            first = history.first_window_end(writer, self.monitor.id)
            if first is None or first >= before:
                return
            ids = history.segment_ids(writer, self.monitor.id)
        # `all` goes last: its first window is what tells that something is left to prune.
        for piece in pieces(list(reversed(ids.values())), _SEGMENTS_PRUNED_AT_ONCE):
            with writer.begin():
                estimates.prune(writer, piece, before)
                monitors.note_history_changed(writer, self.monitor.id)
            if self._stop.is_set():
                return

    def _prune_panes(self, writer: sa.Connection, evaluated: MonitorState) -> None:
        """Drop panes past their retention, once history and the alerts have read them."""
        retention, step = self.monitor.config.retention.panes, evaluated.step
        if retention is None or evaluated.watermark is None:
            return
        earliest = (evaluated.watermark - retention) // step * step
        if evaluated.earliest_event is not None and earliest <= evaluated.earliest_event:
            return
        with writer.begin():
            before = earliest + step - max(recipes.reaches(writer, self.monitor.id).values())
            if not panes.any_before(writer, self.monitor.id, before):
                return
            monitors.begin_revision(writer, self.monitor.id)
            unread = panes.changed_since(writer, self.monitor.id, evaluated.revision)
            if all(start >= earliest for _, start in unread):
                panes.prune(writer, self.monitor.id, before)
                monitors.update(
                    writer, self.monitor.id, pruned_before=before, earliest_event=earliest
                )

    def _note_progress(self, share: float | None) -> None:
        self.progress, self.last_progress = share, time.monotonic()
