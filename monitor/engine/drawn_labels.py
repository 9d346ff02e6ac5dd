"""The answers to audits, and the chances that they change."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from monitor.labels.exports import label_chances
from monitor.labels.given import WITHDRAWN, GivenLabel, Outcome, outcome_of
from monitor.store import audit, panes
from monitor.store.monitors import MonitorState


class DrawnLabels:
    """The drawn events among some keys, and the changes to their labels."""

    def __init__(
        self, connection: sa.Connection, state: MonitorState, classes: int, keys: Sequence[int]
    ) -> None:
        self._connection, self._state, self._classes = connection, state, classes
        self._before = audit.by_keys(connection, state.id, classes, keys).to_dicts()
        self.events = {event["id_key"]: dict(event) for event in self._before}
        self._closed = audit.closed(connection, state.id) if self.events else {}

    def give(self, key: int, label: GivenLabel) -> Outcome:
        event = self.events[key]
        outcome = outcome_of(event["label"], event["labelled_at"], label)
        if event["export"] in self._closed and min(label.label, event["label"]) < 0:
            return Outcome.UNCHANGED if outcome is Outcome.UNCHANGED else Outcome.CLOSED
        if outcome is not Outcome.OUTDATED:
            event["label"] = None if label.label == WITHDRAWN else label.label
            event["reviewer"], event["labelled_at"] = label.reviewer, label.labelled_at
        return outcome

    def write(self) -> None:
        connection, state = self._connection, self._state
        pairs = [(old, new) for old in self._before if (new := self.events[old["id_key"]]) != old]
        columns = ("label", "reviewer", "labelled_at")
        audit.update_events(connection, state.id, [_update(new, columns) for _, new in pairs])
        changed = [new for _, new in pairs]
        if answered := {new["export"] for old, new in pairs if _counts(old) != _counts(new)}:
            changed += self._renew_chances(answered)
        audit.note_revision(connection, state.id, {e["export"] for e in changed}, state.revision)
        step = state.step
        starts = {(name, e["time"] // step * step) for e in changed for name in e["segments"]}
        panes.mark_changed(connection, state.id, state.revision, starts)

    def _renew_chances(self, exports: Collection[int]) -> list[dict[str, Any]]:
        """A label raises its export's share of answers, and so the other labels' chances."""
        connection, monitor_id = self._connection, self._state.id
        span = audit.drawn_range(connection, monitor_id, exports)
        events = audit.labelled(connection, monitor_id, self._classes, *span)
        if events.is_empty():
            return []
        designs = audit.designs(connection, monitor_id, *span)
        chances = pl.Series(
            label_chances(events, designs, audit.responses(connection, monitor_id, *span))
        )
        changed = events.with_columns(probability=chances).filter(
            chances.ne_missing(events["probability"])
        )
        rows = changed.to_dicts()
        audit.update_events(
            connection, monitor_id, [_update(row, ("probability",)) for row in rows]
        )
        return rows


def _counts(event: Mapping[str, Any]) -> bool:
    return event["label"] is not None and event["label"] >= 0


def _update(event: Mapping[str, Any], columns: Sequence[str]) -> dict[str, Any]:
    return {"of_export": event["export"], "at_place": event["place"]} | {
        c: event[c] for c in columns
    }
