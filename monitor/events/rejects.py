"""Faults found a column at a time, and the rejects that they become."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from monitor.events.batch import MAX_REJECT_TEXT, MAX_REJECTS_PER_BATCH, Reject, Rejects
from monitor.events.reasons import Reason
from monitor.quantifiers.sample import Array

# A message should fit in a line or two of a terminal, however large the input is.
_SHOWN_CHARACTERS = 60
_SHOWN_RECORD_CHARACTERS = 200
_SHOWN_NAMES = 12


@dataclass(frozen=True, slots=True)
class Fault:
    """Records that are refused for one reason."""

    reason: Reason
    rows: Array  # Their indexes, ascending.
    explain: Callable[[int], str]
    """What is wrong with one of them and the likely fix. Called for the examples only."""


def excerpt(record: bytes | str) -> str:
    """The start of a record, as text that any database can store: no NUL or lone surrogate."""
    if isinstance(record, bytes):
        record = record[: 4 * MAX_REJECT_TEXT].decode(errors="replace")
    text = record[:MAX_REJECT_TEXT].encode(errors="replace").decode()
    return text.replace("\0", "\ufffd")


def shown(value: object) -> str:
    """A value for a message: quoted, short and without control characters."""
    text = str(value).replace("\0", "\ufffd")
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")


def listed(names: Iterable[object]) -> str:
    """The first few of some names, for a message."""
    every = list(names)
    more = f" and {len(every) - _SHOWN_NAMES:,} more" if len(every) > _SHOWN_NAMES else ""
    return ", ".join(map(shown, every[:_SHOWN_NAMES])) + more


def describe_reject(reject: Reject) -> str:
    """A reject for a message: its place, what is wrong, and the start of its record."""
    text = f" The record: {reject.text[:_SHOWN_RECORD_CHARACTERS]}" if reject.text else ""
    return f"{reject.place}: {reject.detail.rstrip('.')}.{text}"


def collect(
    faults: Sequence[Fault],
    describe: Callable[[int], tuple[str, str | bytes]],
    limit: int = MAX_REJECTS_PER_BATCH,
) -> Rejects:
    """Count disjoint faults, and spell out the first few of each, so that no reason is hidden.

    `describe` gives a record's place and text.
    """
    rejects = Rejects()
    present = [fault for fault in faults if len(fault.rows)]
    examples: list[tuple[int, Fault]] = []
    for rank, fault in enumerate(sorted(present, key=lambda fault: len(fault.rows))):
        rejects.counts[fault.reason.value] += len(fault.rows)
        share = (limit - len(examples)) // (len(present) - rank)
        examples += [(row, fault) for row in fault.rows[:share].tolist()]
    for row, fault in sorted(examples, key=lambda example: example[0]):
        place, text = describe(row)
        detail = excerpt(fault.explain(row))
        rejects.examples.append(Reject(fault.reason.value, excerpt(place), excerpt(text), detail))
    return rejects
