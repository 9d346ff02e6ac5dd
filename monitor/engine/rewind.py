"""Take back a watermark that ran ahead of its stream. docs/monitors.md describes it."""

import time
from dataclasses import dataclass

import sqlalchemy as sa

from monitor.alerts.rule_set import AlertProgress
from monitor.alerts.state import from_json, to_json
from monitor.config.root import Config
from monitor.engine.stored_monitors import stopped_monitor
from monitor.errors import UserError
from monitor.store import (
    alert_states,
    class_rows,
    counts,
    fronts,
    history,
    label_progress,
    monitors,
)
from monitor.store.monitors import MonitorState
from monitor.times import Clock, format_time
from monitor.windows.due import pane_end
from monitor.windows.front import Arrival, advance_front

_RULES_BY_THE_CLOCK = ("stale", "rejects")  # The watermark has no bearing on what they remember.


@dataclass(frozen=True, slots=True)
class Rewound:
    """What a rewind did, and what it could not undo."""

    old: int
    new: int
    moves_on_to: int | None  # Where the bulk of the stored events is, if that is further.
    pruned_before: int | None  # If retention had deleted panes that it should have kept.
    refused: int  # Events that were refused as too late, at any time.


def rewind_monitor(config: Config, name: str, to: int | None, clock: Clock = time.time) -> Rewound:
    """To `to`, or else to where the bulk of the stored events is. In one transaction."""
    configured = {monitor.name: monitor for monitor in config.monitors}
    with stopped_monitor(config, name) as stopped, stopped.writer.begin():
        writer, state, now = stopped.writer, stopped.state, int(clock())
        if name not in configured:
            raise UserError(f"{config.origin} has no monitor {name!r}: give the one that runs it")
        if state.watermark is None or state.newest_event is None:
            raise UserError(f"{name!r} has no watermark yet, so there is nothing to take back")
        panes = fronts.panes_around(writer, state.id, None, now)
        bulk = advance_front(None, panes, state.newest_event, Arrival({}, now, now), state.step)
        lateness = configured[name].window.lateness
        front = bulk.time if bulk else _without_panes(writer, state, to, now)
        # A pane that strays share with the bulk gives only its start, which may be a step behind.
        if state.watermark < (pane_end(front, state.step) - lateness if to is None else to + 1):
            why = "not ahead of the stream" if to is None else f"not after {format_time(to)}"
            raise UserError(
                f"the watermark of {name!r} is at {format_time(state.watermark)}, which is {why}. "
                "Nothing was changed"
            )
        watermark = front - lateness if to is None else min(to, front - lateness)
        rows = class_rows.rows_of(writer, name)
        for row in rows:
            _rewind_row(writer, monitors.begin_revision(writer, row.id), front, watermark, lateness)
        totals = counts.totals(writer, state.id).values()
        overpruned = any((row.earliest_event or 0) > front - lateness for row in rows)
        return Rewound(
            state.watermark,
            watermark,
            front if watermark < front - lateness else None,
            monitors.state(writer, state.id).pruned_before if overpruned else None,
            sum(source.rejects.get("too_late", 0) for source in totals),
        )


def _without_panes(writer: sa.Connection, state: MonitorState, to: int | None, now: int) -> int:
    """Where the stream was. The front must not go behind a window that cannot be made again."""
    last = history.last_window_end(writer, state.id, min(now, state.pruned_before or 0))
    return next(time for time in (last, to, now) if time is not None)


def _rewind_row(
    writer: sa.Connection, state: MonitorState, front: int, watermark: int, lateness: int
) -> None:
    """Only finality and the rules go back as far as `watermark`. The rest goes to the front."""
    newest_end = pane_end(front, state.step)
    still_open = (front - lateness) // state.step * state.step
    fronts.forget_beyond(writer, state.id, front, newest_end)
    monitors.note_history_changed(
        writer,
        state.id,
        front=front,
        front_lag=None,
        watermark=watermark,
        final_through=_at_most(state.final_through, watermark),
        evaluated_through=_at_most(state.evaluated_through, newest_end),
        pruned_before=_at_most(state.pruned_before, newest_end),
        earliest_event=_at_most(state.earliest_event, still_open),
    )
    drawn_through = label_progress.read(writer, state.id).drawn_through
    if drawn_through is not None and drawn_through > still_open:
        label_progress.update(writer, state.id, drawn_through=still_open)
    _restart_rules(writer, state, watermark // state.step * state.step)


def _restart_rules(writer: sa.Connection, state: MonitorState, through: int) -> None:
    """They learn anew from the history, which now has the events that they had missed."""
    if (stored := alert_states.progress(writer, state.id)) is None:
        return
    progress = from_json(AlertProgress, stored)
    kinds = {label: rule.partition(" ")[0] for label, rule in progress.rules.items()}
    progress.restart(label for label, kind in kinds.items() if kind not in _RULES_BY_THE_CLOCK)
    progress.read_through = _at_most(progress.read_through, through)
    progress.reference_since = _at_most(progress.reference_since, through)
    alert_states.write_progress(writer, state.id, to_json(AlertProgress, progress))


def _at_most(time: int | None, limit: int) -> int | None:
    return None if time is None else min(time, limit)
