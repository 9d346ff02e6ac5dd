"""Delete the panes and estimates that are older than a monitor's `retention`."""

import threading

import sqlalchemy as sa

from monitor.engine.planning import adaptive_reaches
from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.recipe import Reach
from monitor.store import (
    audit,
    changes,
    estimates,
    history,
    labels,
    monitors,
    panes,
    recipes,
)
from monitor.store.monitors import MonitorState
from monitor.store.statements import pieces

_SEGMENTS_AT_ONCE = 20  # Small transactions, so that pruning years does not hold up ingest.


def prune(
    writer: sa.Connection,
    monitor: RegisteredMonitor,
    state: MonitorState,
    stop: threading.Event,
    now: int,
) -> None:
    """Call it under the evaluation lock, once history and alerts have caught up with `state`.

    `now` is the earliest that the time can be. A watermark that is past it prunes no further.
    """
    if state.watermark is None:
        return
    retention, through = monitor.config.retention, min(state.watermark, now)
    if retention.panes is not None:
        earliest = (through - retention.panes) // state.step * state.step
        _prune_panes(writer, monitor, state, earliest, stop)
    if retention.estimates is not None:
        _prune_estimates(writer, state.id, through - retention.estimates, stop)


def _prune_panes(
    writer: sa.Connection,
    monitor: RegisteredMonitor,
    state: MonitorState,
    earliest: int,
    stop: threading.Event,
) -> None:
    """Keep the panes that an event from `earliest` on could need to amend a window."""
    if state.earliest_event is not None and earliest <= state.earliest_event:
        return
    with writer.begin():
        reach = max(recipes.reaches(writer, state.id).values())
        reaches = [Reach(reach, reach), *adaptive_reaches(writer, monitor).values()]
        before = earliest + state.step - max(each.segments for each in reaches)
        all_before = earliest + state.step - max(each.whole for each in reaches)
        if not panes.can_prune(writer, state.id, before, all_before):
            return
        monitors.begin_revision(writer, state.id)
        unread = changes.oldest(writer, state.id, state.revision)
        if unread is not None and unread < earliest:
            return
        has_more = panes.prune(writer, state.id, before, all_before)
        labels.delete_before(writer, state.id, all_before)
        audit.delete_before(writer, state.id, all_before)
        # The reach grows with a monitor's first labels, but what was deleted stays so.
        pruned = before if state.pruned_before is None else max(before, state.pruned_before)
        monitors.update(writer, state.id, pruned_before=pruned, earliest_event=earliest)
    while has_more and not stop.is_set():  # What a stop leaves goes with the next step's panes.
        with writer.begin():
            monitors.wait_for_writers(writer, state.id)
            has_more = panes.prune(writer, state.id, before, all_before)


def _prune_estimates(
    writer: sa.Connection, monitor_id: int, before: int, stop: threading.Event
) -> None:
    with writer.begin():
        first = history.first_window_end(writer, monitor_id)
        if first is None or first >= before:
            return
        ids = history.segment_ids(writer, monitor_id)
    # `all` goes last: its first window is what tells that something is left to prune.
    for piece in pieces(list(reversed(ids.values())), _SEGMENTS_AT_ONCE):
        with writer.begin():
            estimates.prune(writer, piece, before)
            monitors.note_history_changed(writer, monitor_id)
        if stop.is_set():
            return
