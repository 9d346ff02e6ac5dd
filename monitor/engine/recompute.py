"""Rebuild a range of history from stored panes, with the present reference and quantifiers."""

import logging
import threading
import time
from collections.abc import Iterator

import sqlalchemy as sa

from monitor.clock import Clock
from monitor.config.root import Config
from monitor.engine.estimator import WindowEstimator
from monitor.engine.evaluation import evaluation_lock
from monitor.engine.recipes import fit_references
from monitor.engine.registration import RegisteredMonitor, register_monitors
from monitor.progress import Progress, no_progress
from monitor.store import estimates, monitors, panes, segments
from monitor.store.database import Database, open_for_reading, open_for_writing
from monitor.times import format_time
from monitor.windows.due import due_windows

log = logging.getLogger(__name__)

# The evaluation lock is held for one turn of a few seconds. The pause after it is a little longer
# than the interval at which a running daemon asks for the lock.
_WINDOWS_PER_TURN = 2_000
_PAUSE_SECONDS = 0.15


def recompute(
    config: Config,
    name: str | None,
    since: int | None,
    until: int | None,
    stop: threading.Event,
    clock: Clock = time.time,
    progress: Progress = no_progress,
) -> None:
    """Rebuild the windows that end from `since` to `until`. Alerts are left as they were."""
    chosen = config.select(name)
    fitted = dict(zip((m.name for m in config.monitors), fit_references(config), strict=True))
    open_for_reading(config.database).close()  # a mistyped URL must not make a new database
    with open_for_writing(config.database) as database:
        chosen = tuple(monitor for monitor in chosen if _has_events(database, monitor.name))
        for monitor in register_monitors(database, chosen, [fitted[m.name] for m in chosen], clock):
            if not stop.is_set():
                Recomputation(monitor, since, until).run(stop, progress)


def _has_events(database: Database, name: str) -> bool:
    """Registering a monitor without events would change its step and positions under a daemon."""
    with database.read() as connection:
        state = monitors.find(connection, name)
    if state is None or state.newest_event is None:
        log.info("%s: no events are stored, so there is nothing to recompute", name)
        return False
    return True


class Recomputation:
    """Rebuilds one monitor's windows, each in one transaction, so it is safe to stop."""

    def __init__(self, monitor: RegisteredMonitor, since: int | None, until: int | None) -> None:
        self._monitor = monitor
        self._estimator = WindowEstimator(monitor)
        self._size, self._step = monitor.config.window.size, monitor.config.window.step
        with monitor.database.read() as reader:
            state = monitors.state(reader, monitor.id)
            self._ids = segments.ids(
                reader, monitor.id, segments.last_panes(reader, monitor.id, None)
            )
        # Newer windows are the daemon's to make.
        self._last = state.evaluated_through or 0
        if until is not None:
            self._last = min(self._last, until // self._step * self._step)
        self._first = None if since is None else -(-since // self._step) * self._step
        self._kept_before = None
        if state.pruned_before is not None:
            whole = state.pruned_before + self._size
            if self._first is None or self._first < whole:
                self._first = self._kept_before = whole
        self._done = 0.0
        self._written = 0

    def run(self, stop: threading.Event, progress: Progress = no_progress) -> None:
        name, database = self._monitor.config.name, self._monitor.database
        if self._kept_before is not None:
            log.warning(
                "%s: windows that end before %s keep their estimates: their panes were pruned",
                name,
                format_time(self._kept_before),
            )
        for first, last in self._turns():
            progress(f"Recomputing {name}", self._done, f"{self._written:,} windows")
            with database.locked_unless(evaluation_lock(self._monitor), stop) as writer:
                if writer is not None:
                    self._rebuild(writer, first, last)
            if writer is None or (last < self._last and stop.wait(_PAUSE_SECONDS)):
                log.warning(
                    "%s: stopped after %s windows. Go on with --since %s",
                    name,
                    f"{self._written:,}",
                    format_time(first if writer is None else last + self._step),
                )
                return
        log.info("%s: recomputed %s windows", name, f"{self._written:,}")

    def _turns(self) -> Iterator[tuple[int, int]]:
        """Ranges of window ends that are a few seconds' work each."""
        monitor, step = self._monitor, self._step
        with monitor.database.read() as reader:
            earliest = None if self._first is None else self._first - self._size
            starts = panes.starts_between(reader, monitor.id, earliest, self._last)
        ends = due_windows((("", s) for s in starts), {}, None, self._last, self._size, step)
        wanted = [end for end in ends.get("", []) if self._first is None or end >= self._first]
        if self._first is not None and self._first <= self._last and wanted[:1] != [self._first]:
            wanted.insert(0, self._first)  # windows of a larger size may be stored in the gap
        stride = max(_WINDOWS_PER_TURN // max(len(self._ids), 1), 1)
        for index in range(0, len(wanted), stride):
            following = wanted[index + stride : index + stride + 1]
            self._done = index / len(wanted)
            yield wanted[index], following[0] - step if following else self._last

    def _rebuild(self, writer: sa.Connection, first: int, last: int) -> None:
        monitor = self._monitor
        with monitor.database.read() as reader:
            state = monitors.state(reader, monitor.id)
            if state.pruned_before is not None:
                first = max(first, state.pruned_before + self._size)
            self._estimator.begin(reader, state)
            keys = panes.keys_between(reader, monitor.id, first - self._size, last)
            due = due_windows(keys, {}, None, last, self._size, self._step)
            wanted = {name: [end for end in ends if end >= first] for name, ends in due.items()}
            spans = dict.fromkeys(self._ids.values(), (first, last))
            emptied = set(estimates.recipes_used(reader, spans))
            for estimated in self._estimator.estimate(wanted, monitor.recipe_id):
                with writer.begin():
                    estimates.delete(writer, estimated.windows)
                    estimates.write(writer, estimated.rows)
                emptied.difference_update(estimated.windows)
                self._written += len(estimated.windows)
            with writer.begin():
                # With a smaller size, a window that had events may now have none.
                estimates.delete(writer, sorted(emptied))
                monitors.note_history_changed(writer, monitor.id)
