"""A label that is given by id, and what can become of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from monitor.events.fields.labels import UNKNOWN_LABEL
from monitor.events.schema import fold
from monitor.quantifiers.sample import Array

CANNOT_TELL, WITHDRAWN = -1, -2
MAX_REVIEWER_LENGTH = 100
_CANNOT_TELL_WORDS = ("cannot tell", "cannot_tell", "can't tell", "unsure", "?")

_DAY, _MINUTE = 86_400, 60
_ZONE_STEP, _FURTHEST_ZONE = 900, 14 * 3_600


@dataclass(frozen=True, slots=True)
class LabelledEvent:
    """What an estimate needs of a label's event."""

    time: int
    weight: float
    scores: Sequence[float]
    group: str
    segments: Sequence[str]
    has_label: bool = False  # Whether it came with one.


@dataclass(frozen=True, slots=True)
class GivenLabel:
    id: str
    label: int
    """A class index, CANNOT_TELL or WITHDRAWN."""
    reviewer: str = ""
    probability: float | None = None
    """The chance that its event had of a label, unless an audit drew it."""
    labelled_at: int | None = None
    """In microseconds. Of two labels that both have it the later counts, and else the last."""
    event: LabelledEvent | None = None
    """If the record had its own time and scores."""
    event_time: int | None = None
    """What an audit file's column `time` says, to check the id by."""
    class_place: int = 0
    """Of a multi-label monitor: the index of the class that it answers, with 1 for yes."""


class Outcome(StrEnum):
    NEW = "new"
    CORRECTED = "corrected"
    UNCHANGED = "unchanged"
    WITHDRAWN = "withdrawn"
    OUTDATED = "outdated"
    UNMATCHED = "unmatched"
    UNKNOWN = "unknown"
    ON_EVENT = "on_event"
    CONTRADICTED = "contradicted"
    CLOSED = "closed"

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Outcome.NEW: "It was stored.",
    Outcome.CORRECTED: "It replaced another label.",
    Outcome.UNCHANGED: "The event has this label already.",
    Outcome.WITHDRAWN: "The event has no label now.",
    Outcome.OUTDATED: "A label with a later labelled_at is stored, and stays.",
    Outcome.UNMATCHED: "No event with this id is remembered. It counts once one arrives.",
    Outcome.UNKNOWN: "No audit drew this id. To label any event, set labels.join_for.",
    Outcome.ON_EVENT: "The event came with a label of its own, which stays.",
    Outcome.CLOSED: "Its export is closed, and takes only a change from one class to another.",
    Outcome.CONTRADICTED: (
        "The column `time` does not match the times of the events with these ids, so a tool may "
        "have renumbered the ids. Restore them, or rename the column if it is another time."
    ),
}


def outcome_of(old: int | None, old_time: int | None, new: GivenLabel) -> Outcome:
    """What a new label does to the stored one, which has that `labelled_at`."""
    if old_time is not None and new.labelled_at is not None and new.labelled_at < old_time:
        return Outcome.OUTDATED
    if new.label == WITHDRAWN:
        return Outcome.WITHDRAWN
    if old is None or old == WITHDRAWN:
        return Outcome.NEW
    return Outcome.UNCHANGED if old == new.label else Outcome.CORRECTED


def reviewer_key(name: str) -> str:
    """As a reviewer is stored and looked up: case and stray spaces do not count."""
    return fold(name).replace("model: ", "model:", 1)[:MAX_REVIEWER_LENGTH]


def cannot_tell_rows(values: pl.Series, indexes: Array) -> Array:
    """Where a value that is no class, by these indexes, says "cannot tell"."""
    cannot_tell = np.zeros(len(values), dtype=bool)
    for row in np.flatnonzero(indexes == UNKNOWN_LABEL).tolist():
        cannot_tell[row] = fold(str(values[row])) in _CANNOT_TELL_WORDS
    return cannot_tell


def contradicted(written: Array, times: Array) -> Array:
    """Where the times in a file are not its events'. If most are not, no row can be trusted.

    A spreadsheet may drop the seconds or the time of day, or move all to its own time zone.
    """
    slack = np.where(written % _MINUTE == 0, _MINUTE, 1)
    if (written % _DAY == 0).all():
        slack = np.full(len(written), _DAY)
    shifts, counts = np.unique(-((times - written) // _ZONE_STEP) * _ZONE_STEP, return_counts=True)
    shift = shifts[counts.argmax()] if len(shifts) else 0
    if abs(shift) > _FURTHEST_ZONE or 2 * counts.max(initial=0) <= len(times) or len(times) < 3:
        shift = 0
    gaps = np.array([times - written, times - written + shift])
    wrong = ~((gaps >= 0) & (gaps < slack)).any(axis=0)
    return wrong | (2 * wrong.sum() > len(times))
