"""Stores labels that are given by id, from whichever way they come, and joins them to events.

A label answers the audit that drew its event, if one did. Otherwise it is joined to what
`join_for` remembers, or waits for its event. Call all this after `monitors.begin_revision`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.labels.exports import label_chances
from monitor.labels.given import WITHDRAWN, GivenLabel, Outcome, contradicted, reviewer_key
from monitor.labels.join_records import JoinRecords
from monitor.labels.keys import id_keys
from monitor.store import audit, join, labels, panes
from monitor.store.labels import StoredLabel
from monitor.store.monitors import MonitorState

BY_API, BY_IMPORT = "labels:api", "labels:import"
"""In place of a label source's name."""


def store_labels(
    connection: sa.Connection,
    state: MonitorState,
    config: MonitorConfig,
    given: Sequence[GivenLabel],
    source: str,
    now: int,
) -> list[Outcome]:
    """Store these, in their order, and say what became of each."""
    keys = id_keys([label.id for label in given]).tolist()
    given = [replace(g, reviewer=reviewer_key(g.reviewer)) if g.reviewer else g for g in given]
    by_hand, distinct = source in (BY_API, BY_IMPORT), sorted(set(keys))
    # Labels that come early or late by their class must not stand in for an audit's reviewers.
    answerable = distinct if by_hand or not config.labels.complete_after else []
    drawn = _DrawnLabels(connection, state, len(config.classes), answerable)
    others = [key for key in distinct if key not in drawn.events]
    joined = _JoinedLabels(connection, state, config, others, source, now)
    times = {key: event["time"] for key, event in drawn.events.items()}
    if by_hand:  # A source's column `time` means the event's only in an export.
        times |= joined.times()
    refused = _contradicted(given, keys, times)
    outcomes = [
        Outcome.CONTRADICTED
        if index in refused
        else (drawn if key in drawn.events else joined).give(key, label)
        for index, (key, label) in enumerate(zip(keys, given, strict=True))
    ]
    drawn.write()
    joined.write()
    return outcomes


def join_waiting_labels(connection: sa.Connection, state: MonitorState, new: JoinRecords) -> None:
    """Give these events to the labels that came before them."""
    keys = labels.waiting_keys(connection, state.id, len(new) + 1)
    if len(keys) > len(new):  # It is then cheaper to ask for the events' keys.
        stored = labels.by_keys(connection, state.id, new.keys.tolist())
        keys = [key for key, label in stored.items() if label.waiting_since is not None]
    events = new.find(np.array(keys, dtype=np.int64))
    before = labels.by_keys(connection, state.id, list(events))
    after = {
        key: StoredLabel(replace(label.given, event=events[key]), label.source, None)
        for key, label in before.items()
    }
    labels.write(connection, state, before, after)


def answer_from_stored(
    connection: sa.Connection, state: MonitorState, classes: int, stored: Mapping[int, StoredLabel]
) -> None:
    """An audit has now drawn these labels' events, so they become its answers."""
    drawn = _DrawnLabels(connection, state, classes, list(stored))
    for key, label in stored.items():
        drawn.give(key, label.given)
    drawn.write()
    labels.write(connection, state, stored, dict.fromkeys(stored))


def _contradicted(
    given: Sequence[GivenLabel], keys: Sequence[int], times: Mapping[int, int]
) -> Collection[int]:
    """The indexes of the labels whose record gives another time than their event has."""
    checked = [
        (index, label.event_time, times[key])
        for index, (key, label) in enumerate(zip(keys, given, strict=True))
        if label.event_time is not None and key in times
    ]
    if not checked:
        return ()
    indexes, written, actual = np.array(checked).T
    return set(indexes[contradicted(written, actual)].tolist())


def _outcome(old: int | None, old_time: int | None, new: GivenLabel) -> Outcome:
    if old_time is not None and new.labelled_at is not None and new.labelled_at < old_time:
        return Outcome.OUTDATED
    if new.label == WITHDRAWN:
        return Outcome.WITHDRAWN
    if old is None or old == WITHDRAWN:
        return Outcome.NEW
    return Outcome.UNCHANGED if old == new.label else Outcome.CORRECTED


class _DrawnLabels:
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
        outcome = _outcome(event["label"], event["labelled_at"], label)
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


class _JoinedLabels:
    """The labels and the remembered events of some keys that no audit drew."""

    def __init__(
        self,
        connection: sa.Connection,
        state: MonitorState,
        config: MonitorConfig,
        keys: Sequence[int],
        source: str,
        now: int,
    ) -> None:
        self._connection, self._state, self._source, self._now = connection, state, source, now
        join_for = config.labels.join_for
        # A source has nobody to answer, and an audit may yet draw the event.
        self._waits = bool(join_for) or source not in (BY_API, BY_IMPORT)
        self._before = labels.by_keys(connection, state.id, keys)
        self._after = dict(self._before)
        self._events = {
            key: label.given.event
            for key, label in self._before.items()
            if label.waiting_since is None and label.given.event
        }
        if join_for:
            unknown = [key for key in keys if key not in self._events]
            self._events |= join.find(connection, state.id, unknown, now - join_for)

    def times(self) -> dict[int, int]:
        return {key: event.time for key, event in self._events.items()}

    def give(self, key: int, label: GivenLabel) -> Outcome:
        stored = self._after.get(key)
        old = stored.given if stored else GivenLabel("", WITHDRAWN)
        outcome = _outcome(old.label, old.labelled_at, label)
        event = self._events.get(key) or label.event or old.event
        if event is None and stored is None and not self._waits:
            return Outcome.UNKNOWN
        new = old if outcome is Outcome.OUTDATED else label
        # A correction need not repeat the chance, which is its event's.
        probability = new.probability or label.probability or old.probability
        new = replace(new, probability=probability, event=event, event_time=None)
        since = stored.waiting_since if stored and stored.waiting_since is not None else self._now
        self._after[key] = StoredLabel(new, self._source, None if key in self._events else since)
        if outcome in (Outcome.OUTDATED, Outcome.WITHDRAWN):
            return outcome
        if event is None:
            return Outcome.UNMATCHED
        return Outcome.ON_EVENT if event.has_label else outcome

    def write(self) -> None:
        labels.write(self._connection, self._state, self._before, self._after)
