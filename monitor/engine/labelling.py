"""Stores labels that are given by id, from whichever way they come, and joins them to events.

A reviewer's label answers the audit that drew its event. A label from a list of the user's own
belongs to that list's sample: it is joined to what `join_for` remembers, or waits for its event.
Such labels may be of one class only, so they answer an audit only by filling it from the top.
Call all this after `monitors.begin_revision`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.drawn_labels import DrawnLabels
from monitor.labels.exports import filled_from_the_top
from monitor.labels.given import (
    CANNOT_TELL,
    WITHDRAWN,
    GivenLabel,
    LabelledEvent,
    Outcome,
    contradicted,
    outcome_of,
    reviewer_key,
)
from monitor.labels.join_records import JoinRecords
from monitor.labels.keys import id_keys
from monitor.store import audit, class_rows, join, labels, monitors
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
    earliest: int | None = None,
) -> list[Outcome]:
    """Store these, in their order, and say what became of each.

    `earliest` is the earliest that the time can be, if `now` is in doubt.
    """
    earliest = now if earliest is None else earliest
    if not config.multi_label:
        return _store(connection, state, config, given, source, now, earliest)
    outcomes: dict[int, Outcome] = {}
    # The caller has taken the first class's revision, so the rows cannot be replaced meanwhile.
    rows = class_rows.rows_of(connection, config.name)
    for place, (row, each) in enumerate(zip(rows, config.by_class(), strict=False)):
        if own := {at: label for at, label in enumerate(given) if label.class_place == place}:
            revised = monitors.begin_revision(connection, row.id) if place else state
            stored = _store(connection, revised, each, list(own.values()), source, now, earliest)
            outcomes.update(zip(own, stored, strict=True))
    return [outcomes[at] for at in range(len(given))]


def _store(
    connection: sa.Connection,
    state: MonitorState,
    config: MonitorConfig,
    given: Sequence[GivenLabel],
    source: str,
    now: int,
    earliest: int,
) -> list[Outcome]:
    keys = id_keys([label.id for label in given]).tolist()
    given = [_tidied(label, source) for label in given]
    distinct, by_hand = sorted(set(keys)), _is_by_hand(source)
    drawn = DrawnLabels(connection, state, len(config.classes), distinct)
    joined = _ListedLabels(connection, state, config, distinct, drawn.events, source, now, earliest)
    times = joined.times() if by_hand else {}
    times |= {key: event["time"] for key, event in drawn.events.items()}
    refused = _contradicted(given, keys, times)
    is_list = not by_hand or (
        bool(config.labels.join_for) and 2 * len(drawn.events) < len(distinct)
    )

    def give(key: int, label: GivenLabel) -> Outcome:
        if joined.is_repeat(key, label):
            return Outcome.UNCHANGED
        event = drawn.events.get(key)
        # A row of an export says what it is by its time. A list may also correct an answer.
        if event is None or (is_list and label.event_time is None and event["label"] is None):
            return joined.give(key, label)
        outcome = drawn.give(key, label)
        if outcome is not Outcome.CLOSED:
            joined.follow_answer(key, label, event)
        return outcome

    outcomes = [
        Outcome.CONTRADICTED if index in refused else give(key, label)
        for index, (key, label) in enumerate(zip(keys, given, strict=True))
    ]
    drawn.write()
    joined.write()
    if is_list:
        unanswered = {event["export"] for event in drawn.events.values() if event["label"] is None}
        answer_from_lists(connection, state, config, unanswered)
    return outcomes


def answer_from_lists(
    connection: sa.Connection, state: MonitorState, config: MonitorConfig, exports: Collection[int]
) -> None:
    """Make answers of the stored labels with which these exports are filled from the top."""
    if config.labels.complete_after or not exports:  # Those come early or late by their class.
        return
    classes, before = len(config.classes), dict[int, StoredLabel]()
    for events in audit.of_exports(connection, state.id, classes, exports).partition_by("export"):
        keys = events["id_key"].to_list()
        stored = labels.by_keys(connection, state.id, keys)
        filled = np.array(
            [key in stored and stored[key].given.label >= CANNOT_TELL for key in keys]
        )
        rows = np.flatnonzero(filled & events["label"].is_null().to_numpy())
        before |= {keys[row]: stored[keys[row]] for row in rows[rows < filled_from_the_top(filled)]}
    drawn = DrawnLabels(connection, state, classes, list(before))
    for key, label in before.items():
        drawn.give(key, label.given)
    drawn.write()
    after = {key: _in_audit(label, drawn.events[key]) for key, label in before.items()}
    labels.write(connection, state, before, after)


def join_waiting_labels(connection: sa.Connection, state: MonitorState, new: JoinRecords) -> None:
    """Give these events to the labels that came before them."""
    keys = labels.waiting_keys(connection, state.id, len(new) + 1)
    if len(keys) > len(new):  # It is then cheaper to ask for the events' keys.
        stored = labels.by_keys(connection, state.id, new.keys.tolist())
        keys = [key for key, label in stored.items() if label.waiting_since is not None]
    events = new.find(np.array(keys, dtype=np.int64))
    before = labels.by_keys(connection, state.id, list(events))
    after = {key: label.with_event(events[key]) for key, label in before.items()}
    labels.write(connection, state, before, after)


def _is_by_hand(source: str) -> bool:
    return source in (BY_API, BY_IMPORT)


def _tidied(label: GivenLabel, source: str) -> GivenLabel:
    if label.reviewer:
        label = replace(label, reviewer=reviewer_key(label.reviewer))
    # In a source, the column `time` is the event's only in an export, which has `probability` too.
    if label.event_time is not None and label.probability is None and not _is_by_hand(source):
        label = replace(label, event_time=None)
    return label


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


def _in_audit(label: StoredLabel, drawn: Mapping[str, Any]) -> StoredLabel:
    """It counts as the answer to an audit, and so not here too."""
    event = LabelledEvent(
        *(drawn[name] for name in ("time", "weight", "scores", "part", "segments"))
    )
    return replace(label.with_event(event), in_audit=True)


class _ListedLabels:
    """The stored labels and the remembered events of some keys."""

    def __init__(
        self,
        connection: sa.Connection,
        state: MonitorState,
        config: MonitorConfig,
        keys: Sequence[int],
        drawn: Collection[int],
        source: str,
        now: int,
        earliest: int,
    ) -> None:
        self._connection, self._state, self._source, self._now = connection, state, source, now
        join_for = config.labels.join_for
        # A source has nobody to answer, and an audit may yet draw the event.
        self._waits = bool(join_for) or not _is_by_hand(source)
        self._before = labels.by_keys(connection, state.id, keys)
        self._after = dict(self._before)
        self._events = {
            key: label.given.event
            for key, label in self._before.items()
            if label.waiting_since is None and label.given.event
        }
        # A reviewer's answers are the usual case, and must not wait for a search.
        if join_for and not (_is_by_hand(source) and len(drawn) == len(keys)):
            unknown = [key for key in keys if key not in self._events]
            self._events |= join.find(connection, state.id, unknown, earliest - join_for)

    def times(self) -> dict[int, int]:
        return {key: event.time for key, event in self._events.items()}

    def is_repeat(self, key: int, label: GivenLabel) -> bool:
        """A file that is saved again must not undo a correction that was made elsewhere."""
        stored = self._after.get(key)
        if stored is None or _is_by_hand(self._source) or label.labelled_at is not None:
            return False
        return label.label == stored.source_label != stored.given.label

    def give(self, key: int, label: GivenLabel) -> Outcome:
        stored = self._after.get(key)
        if stored is None and not (self._waits or label.event):
            return Outcome.UNKNOWN
        outcome = self._put(key, label)
        event = self._after[key].given.event
        if outcome in (Outcome.OUTDATED, Outcome.WITHDRAWN):
            return outcome
        if event is None:
            return Outcome.UNMATCHED
        return Outcome.ON_EVENT if event.has_label else outcome

    def follow_answer(self, key: int, label: GivenLabel, drawn: Mapping[str, Any]) -> None:
        """An audit has taken this label. Only what a list has said is remembered here too."""
        if key in self._after or not _is_by_hand(self._source):
            self._put(key, label)
            if drawn["label"] is not None:
                self._after[key] = _in_audit(self._after[key], drawn)

    def _put(self, key: int, label: GivenLabel) -> Outcome:
        stored = self._after.get(key) or StoredLabel(GivenLabel("", WITHDRAWN), "", None)
        old = stored.given
        outcome = outcome_of(old.label, old.labelled_at, label)
        new = old if outcome is Outcome.OUTDATED else label
        # A correction need not repeat the chance, which is its event's.
        probability = new.probability or label.probability or old.probability
        event = self._events.get(key) or label.event or old.event
        since = self._now if stored.waiting_since is None else stored.waiting_since
        self._after[key] = StoredLabel(
            replace(new, probability=probability, event=event, event_time=None),
            self._source,
            None if key in self._events else since,
            stored.source_label if _is_by_hand(self._source) else label.label,
        )
        return outcome

    def write(self) -> None:
        labels.write(self._connection, self._state, self._before, self._after)
