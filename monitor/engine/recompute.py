"""Rebuild a range of history from stored panes, with the present reference and quantifiers."""

import logging
import threading
import time
from itertools import pairwise

import sqlalchemy as sa

from monitor.config.root import Config
from monitor.engine.estimator import WindowEstimator
from monitor.engine.evaluation import evaluation_lock
from monitor.engine.references import fit_references
from monitor.engine.registration import RegisteredMonitor, register_monitors
from monitor.progress import Progress, no_progress
from monitor.store import alert_inputs, counts, estimates, history, monitors, panes
from monitor.store.database import Database, open_for_reading, open_for_writing
from monitor.store.monitors import MonitorState
from monitor.times import format_time
from monitor.windows.due import due_windows
from monitor.windows.segments import ALL, Segment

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
    progress: Progress = no_progress,
) -> None:
    """Rebuild the windows that end from `since` to `until`. Alerts are left as they were."""
    chosen = config.select(name)
    names = [monitor.name for monitor in config.monitors for _ in monitor.by_class()]
    fitted = list(zip(names, fit_references(config), strict=True))
    open_for_reading(config.database).close()  # a mistyped URL must not make a new database
    with open_for_writing(config.database) as database:
        states = {monitor.name: _with_events(database, monitor.name) for monitor in chosen}
        digests = {name: state.schema_digest for name, state in states.items() if state}
        chosen = tuple(monitor for monitor in chosen if monitor.name in digests)
        references = [reference for name, reference in fitted if name in digests]
        for monitor in register_monitors(database, chosen, references, time.time):
            if not stop.is_set():
                _say_what_needs_a_replay(monitor, digests[monitor.config.name])
            for each in monitor.by_class:
                if not stop.is_set():
                    recompute_monitor(each, since, until, stop, progress)


def _with_events(database: Database, name: str) -> MonitorState | None:
    """Registering a monitor without events would change its step and positions under a daemon."""
    with database.read() as connection:
        state = monitors.find(connection, name)
    if state is None or state.newest_event is None:
        way_out = "" if state is None else ". `prevmon replay` reads the sources again"
        log.info("%s: no events are stored, so there is nothing to recompute%s", name, way_out)
        return None
    return state


def _say_what_needs_a_replay(monitor: RegisteredMonitor, stored_digest: str) -> None:
    """Panes hold only what was read from the events, so no recomputing can add to that."""
    config, reasons = monitor.config, []
    with monitor.database.read() as reader:
        totals = counts.totals(reader, monitor.id)
        pruned = monitors.state(reader, monitor.id).pruned_before
        first = alert_inputs.next_pane(reader, monitor.id, pruned) or 0
        earliest = panes.segments_between(reader, monitor.id, first, first + config.window.size)
    if stored_digest != config.reading_digest():
        reasons.append("the settings for reading events have changed")
    fields = {Segment.parse(name, config.segments).field for name in earliest}
    if earliest and (lacking := [field for field in config.segments if field not in fields]):
        reasons.append(f"the first panes have no segments by {' or '.join(lacking)}")
    own = (totals[source.label] for source in config.sources if source.label in totals)
    if refused := sum(sum(each.rejects.values()) for each in own):
        reasons.append(f"{refused:,} records were refused")
    if reasons:
        log.warning(
            "%s: %s. Recomputing uses the panes as they are; `prevmon replay` reads the sources "
            "again",
            config.name,
            ", and ".join(reasons),
        )


def recompute_monitor(
    monitor: RegisteredMonitor,
    since: int | None,
    until: int | None,
    stop: threading.Event,
    progress: Progress = no_progress,
) -> None:
    """Each window is rebuilt in one transaction, so it is safe to stop."""
    name, step = monitor.config.title, monitor.config.window.step
    turns = _turns(monitor, since, until)
    estimator, written = WindowEstimator(monitor), 0
    for done, (first, last) in enumerate(turns):
        progress(f"Recomputing {name}", done / len(turns), f"{written:,} windows")
        with monitor.database.exclusive(evaluation_lock(monitor), wait_unless=stop) as writer:
            if writer is not None:
                written += _rebuild(writer, estimator, first, last)
        if writer is None or (done + 1 < len(turns) and stop.wait(_PAUSE_SECONDS)):
            rest = format_time(first if writer is None else last + step)
            stopped = f"stopped after {written:,} windows. Go on with --since {rest}"
            if monitor.config.only_class:  # That would leave out the later classes.
                stopped = f"stopped after {written:,} windows. Run the same command again"
            log.warning("%s: %s", name, stopped)
            return
    log.info("%s: recomputed %s windows", name, f"{written:,}")


def _turns(
    monitor: RegisteredMonitor, since: int | None, until: int | None
) -> list[tuple[int, int]]:
    """Cut the window ends that can be rebuilt into ranges of a few seconds' work each."""
    size, step = monitor.config.window.size, monitor.config.window.step
    first = None if since is None else -(-since // step) * step
    with monitor.database.read() as reader:
        state = monitors.state(reader, monitor.id)
        pruned = state.pruned_before
        if pruned is not None and (first is None or first < pruned + size):
            first = pruned + size
            kept = f"windows that end before {format_time(first)} keep their estimates"
            log.warning("%s: %s: their panes were pruned", monitor.config.title, kept)
        last = state.evaluated_through or 0  # Newer windows are the daemon's to make.
        if until is not None:
            last = min(last, until // step * step)
        earliest = None if first is None else first - size
        starts = panes.starts_between(reader, monitor.id, earliest, last)
        segments = len(history.segment_ids(reader, monitor.id))
    ends = due_windows(((ALL, start) for start in starts), {}, None, last, size, step).get(ALL, [])
    if first is not None:
        # `first` counts even in a gap, where windows of a larger size may be stored.
        ends = [first, *(end for end in ends if end > first)] if first <= last else []
    firsts = ends[:: max(_WINDOWS_PER_TURN // max(segments, 1), 1)]
    return [(begin, following - step) for begin, following in pairwise([*firsts, last + step])]


def _rebuild(writer: sa.Connection, estimator: WindowEstimator, first: int, last: int) -> int:
    """Replace the windows that end from `first` to `last`, and return how many were written."""
    monitor, written = estimator.monitor, 0
    size, step = monitor.config.window.size, monitor.config.window.step
    with monitor.database.read() as reader:
        state = monitors.state(reader, monitor.id)
        if state.pruned_before is not None:
            first = max(first, state.pruned_before + size)
        estimator.begin(reader, state)
        keys = panes.keys_between(reader, monitor.id, first - size, last)
        due = due_windows(keys, {}, None, last, size, step)
        wanted = {name: [end for end in ends if end >= first] for name, ends in due.items()}
        segment_ids = history.segment_ids(reader, monitor.id).values()
        emptied = set(estimates.recipes_used(reader, dict.fromkeys(segment_ids, (first, last))))
        for windows in estimator.estimate(wanted, monitor.recipe_id):
            with writer.begin():
                estimates.delete(writer, windows.keys())
                estimates.write(writer, windows)
            emptied.difference_update(windows)
            written += len(windows)
        with writer.begin():
            # With a smaller size, a window that had events may now have none.
            estimates.delete(writer, sorted(emptied))
            monitors.note_history_changed(writer, monitor.id)
    return written
