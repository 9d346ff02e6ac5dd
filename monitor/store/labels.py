"""The labels by id that are no answers to an audit. Writers hold the monitor's revision."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson
import sqlalchemy as sa

from monitor.labels.given import GivenLabel, LabelledEvent
from monitor.store import labelled_panes, tables
from monitor.store.monitors import MonitorState
from monitor.store.statements import pieces, upsert
from monitor.store.tables import labels

_column = labels.c


@dataclass(frozen=True, slots=True)
class StoredLabel:
    given: GivenLabel
    """With its event, once that is known."""
    source: str
    waiting_since: int | None
    """While it looks for its event. It may meanwhile have the one that its own record gave."""
    source_label: int | None = None
    in_audit: bool = False

    def with_event(self, event: LabelledEvent) -> "StoredLabel":
        return replace(self, given=replace(self.given, event=event), waiting_since=None)

    @property
    def panes(self) -> list[tuple[str, int]]:
        """The segments in which it counts, each with its event's time."""
        event = self.given.event
        if event is None or event.has_label or self.in_audit or self.given.label < 0:
            return []
        return [(segment, event.time) for segment in event.segments]


def by_keys(
    connection: sa.Connection, monitor_id: int, keys: Sequence[int]
) -> dict[int, StoredLabel]:
    query = labels.select().where(_column.monitor_id == monitor_id)
    return {
        row.id_key: _from_row(row)
        for piece in pieces(keys)
        for row in connection.execute(query.where(_column.id_key.in_(piece)))
    }


def write(
    connection: sa.Connection,
    state: MonitorState,
    before: Mapping[int, StoredLabel],
    after: Mapping[int, StoredLabel | None],
) -> None:
    """Change the labels with these keys, or with None delete them, and note the panes touched."""
    after = {key: label for key, label in after.items() if label != before.get(key)}
    changes: Counter[tuple[str, int]] = Counter()
    for key, new in after.items():
        old = before.get(key)
        if old is None or new is None or (old.given, old.in_audit) != (new.given, new.in_audit):
            for label, sign in ((old, -1), (new, 1)):
                for segment, time in label.panes if label else ():
                    changes[segment, time // state.step * state.step] += sign
    labelled_panes.add(connection, state.id, changes, state.revision)
    ours = _column.monitor_id == state.id
    for piece in pieces([key for key, label in after.items() if label is None]):
        connection.execute(labels.delete().where(ours, _column.id_key.in_(piece)))
    rows = [_to_row(state.id, key, label) for key, label in sorted(after.items()) if label]
    upsert(connection, labels, rows)


def waiting_keys(connection: sa.Connection, monitor_id: int, limit: int) -> list[int]:
    """Those of the labels that look for their event."""
    query = sa.select(_column.id_key).where(_column.monitor_id == monitor_id)
    return list(connection.scalars(query.where(_column.waiting_since >= 0).limit(limit)))


def waited_since_before(
    connection: sa.Connection, monitor_id: int, time: int, limit: int
) -> dict[int, StoredLabel]:
    query = labels.select().where(_column.monitor_id == monitor_id, _column.waiting_since < time)
    return {row.id_key: _from_row(row) for row in connection.execute(query.limit(limit))}


def delete_before(connection: sa.Connection, monitor_id: int, time: int) -> None:
    """Those of the events before a pane's start."""
    connection.execute(labels.delete().where(_column.monitor_id == monitor_id, _column.time < time))
    labelled_panes.delete_before(connection, monitor_id, time)


def sources(connection: sa.Connection, monitor_id: int) -> set[str]:
    """Where the stored labels came from."""
    query = sa.select(_column.source).where(_column.monitor_id == monitor_id)
    return set(connection.scalars(query.distinct()))


def delete_all(connection: sa.Connection, monitor_id: int) -> None:
    for table in (labels, tables.labelled_panes):
        connection.execute(table.delete().where(table.c.monitor_id == monitor_id))


def _from_row(row: sa.Row) -> StoredLabel:
    event = None
    if row.time is not None:
        scores, segments = orjson.loads(row.scores), orjson.loads(row.segments)
        event = LabelledEvent(row.time, row.weight, scores, row.part, segments, row.on_event)
    given = GivenLabel(row.id, row.label, row.reviewer, row.probability, row.labelled_at, event)
    return StoredLabel(given, row.source, row.waiting_since, row.source_label, row.in_audit)


def _to_row(monitor_id: int, key: int, label: StoredLabel) -> dict[str, Any]:
    given, event = label.given, label.given.event
    return {
        "monitor_id": monitor_id,
        "id_key": key,
        "id": given.id,
        "label": given.label,
        "reviewer": given.reviewer,
        "probability": given.probability,
        "labelled_at": given.labelled_at,
        "source": label.source,
        "waiting_since": label.waiting_since,
        "time": event and event.time,
        "weight": event and event.weight,
        "scores": event and orjson.dumps(event.scores).decode(),
        "part": event and event.group,
        "segments": event and orjson.dumps(event.segments).decode(),
        "on_event": bool(event and event.has_label),
        "source_label": label.source_label,
        "in_audit": label.in_audit,
    }
