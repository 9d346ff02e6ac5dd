"""What reviewers are given, and how their answers are taken."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.engine.drawing import for_reviewers, with_chances
from monitor.engine.labelling import BY_API, store_labels
from monitor.engine.registration import RegisteredMonitor
from monitor.labels.given import GivenLabel, Outcome
from monitor.store import audit, monitors, review_queue

HOLD_SECONDS = 600  # Long enough to judge a few events. Those of a reviewer who left then return.


@dataclass(frozen=True, slots=True)
class WaitingEvent:
    id: str
    time: int
    probability: float
    fields: dict[str, str]
    link: str | None


def waiting_events(
    monitor: RegisteredMonitor, limit: int, now: int, holder: str | None = None
) -> list[WaitingEvent]:
    """Those of the newest draw first, in its random order.

    A holder gets the events that it holds first, and nobody else's, and then holds them all.
    """
    config, database = monitor.config, monitor.database
    with database.read() if holder is None else database.write() as connection:
        if holder is not None:
            monitors.wait_for_writers(connection, monitor.id)
        since = now - config.labels.show_for
        keys = review_queue.next_keys(connection, monitor.id, since, limit, holder, now)
        if holder is not None:
            review_queue.hold(connection, monitor.id, keys, holder, now + HOLD_SECONDS)
        events = audit.by_keys(connection, monitor.id, len(config.classes), keys)
        events = with_chances(connection, monitor.id, events)
        rows = for_reviewers(connection, monitor.id, config, events, now).iter_rows(named=True)
    by_key = {row["id_key"]: row for row in rows}
    return [WaitingEvent(*(by_key[key][name] for name in WaitingEvent.__slots__)) for key in keys]


def give_labels(
    monitor: RegisteredMonitor, labels: Sequence[GivenLabel], now: int
) -> list[Outcome]:
    """In one transaction, which is safe to repeat. The next evaluation amends the windows."""
    with monitor.database.write() as connection:
        state = monitors.begin_revision(connection, monitor.id)
        return store_labels(connection, state, monitor.config, labels, BY_API, now)
