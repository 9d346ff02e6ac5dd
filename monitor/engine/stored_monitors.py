"""Listing, renaming and deleting the monitors of a database. docs/monitors.md describes them."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter, ValidationError

from monitor.alerts.records import Alert
from monitor.config.root import Config
from monitor.engine.lock_names import evaluating_lock
from monitor.engine.removed_monitors import (
    announce,
    describe_run,
    drop_unsendable,
    ended,
    was_run_by,
)
from monitor.errors import UserError
from monitor.notify.delivery import Delivery
from monitor.settings import Name
from monitor.spelling import check_known
from monitor.store import alerts, catalogue, last_runs, monitors, outbox, replay
from monitor.store.catalogue import MonitorSummary
from monitor.store.database import Database, open_for_reading, open_for_writing
from monitor.store.last_runs import LastRun
from monitor.store.locks import session_lock
from monitor.store.monitors import MonitorState
from monitor.store.presence import running_lock
from monitor.times import Clock, format_duration
from monitor.validation import plain_message

log = logging.getLogger(__name__)

COLUMNS = (
    *("monitor", "configured", "events", "first_pane", "newest_event", "watermark"),
    *("step", "labels", "firing", "classes", "sources"),
)


def list_monitors(config: Config) -> list[dict[str, Any]]:
    """A row with `COLUMNS` for each stored monitor."""
    configured = {monitor.name for monitor in config.monitors}
    with open_for_reading(config.database) as database, database.read() as connection:
        found = catalogue.summaries(connection)
    return [
        {
            "monitor": each.name,
            "configured": each.name in configured,
            "events": each.events,
            "first_pane": each.first_pane,
            "newest_event": each.state.newest_event,
            "watermark": each.state.watermark,
            "step": format_duration(each.state.step),
            "labels": each.labels,
            "firing": each.firing,
            "classes": ", ".join(each.classes),
            "sources": ", ".join(each.sources),
        }
        for each in found
    ]


@dataclass(frozen=True, slots=True)
class StoppedMonitor:
    """A stored monitor that no daemon runs and nobody evaluates or replays."""

    database: Database
    writer: sa.Connection
    """It holds the locks. Write through it, each time in `with writer.begin():`."""
    state: MonitorState


@contextmanager
def stopped_monitor(config: Config, name: str) -> Iterator[StoppedMonitor]:
    """Keep the monitor stopped until the block ends. Raises UserError if it is in use."""
    open_for_reading(config.database).close()  # a mistyped URL must not make a new database
    with open_for_writing(config.database) as database, ExitStack() as held:
        if (writer := held.enter_context(database.exclusive("replay"))) is None:
            raise UserError(
                f"`prevmon replay` or `prevmon monitors` is changing {database.description}. "
                "Let it finish"
            )

        def takes(lock: str) -> bool:
            if database.path:
                return held.enter_context(database.exclusive(lock)) is not None
            return held.enter_context(session_lock(writer, lock, config.database.takeover_after))

        with writer.begin():
            check_known("stored monitor", name, catalogue.names(writer))
        try:
            database.claim()
        except UserError:
            raise UserError(f"`prevmon run` is using {database.path}. Stop it first") from None
        if not (database.path or takes(running_lock(name))):
            raise UserError(
                f"a daemon is running {name!r}. Stop it first, or reload it without that monitor"
            )
        if not takes(evaluating_lock(name)):
            raise UserError(f"another process is evaluating {name!r}. Let it finish")
        with writer.begin():
            state = monitors.find(writer, name)
        assert state is not None  # It can go only under the first of these locks.
        yield StoppedMonitor(database, writer, state)


def rename_monitor(config: Config, old: str, new: str, clock: Clock = time.time) -> str:
    """Returns the new name as it is stored. Its firing alerts resolve, and fire under that."""
    try:
        new = TypeAdapter(Name).validate_python(new)
    except ValidationError as error:
        raise UserError(f"the new name: {plain_message(error.errors()[0])}") from None
    with stopped_monitor(config, old) as stopped:
        writer, state = stopped.writer, stopped.state
        with stopped.database.locked("register"), writer.begin():
            if monitors.find(writer, new) is not None:
                raise UserError(
                    f"{new!r} is stored already. Choose another name, or delete that monitor first"
                )
            monitors.wait_for_writers(writer, state.id)
            reason = f"The monitor was renamed to {new}."
            run, firing = _announce_ends(writer, config, old, int(clock()), reason)
            catalogue.rename(writer, state.id, old, new)
            again = [
                replace(each, monitor=new, id=catalogue.renamed_alert_id(each.id, new))
                for each in firing
            ]
            announce(writer, run, again)
        _send(stopped, config, old, clock)
    return new


def delete_monitor(
    config: Config, name: str, confirm: Callable[[MonitorSummary], None], clock: Clock = time.time
) -> None:
    """`confirm` is told what would be lost, and raises to keep it."""
    with stopped_monitor(config, name) as stopped, stopped.database.read() as reader:
        shown = catalogue.summary(reader, name, stopped.state)
    confirm(shown)  # Without the locks, which a server takes from a holder that stays silent.
    with stopped_monitor(config, name) as stopped:
        writer, state = stopped.writer, stopped.state
        with writer.begin():
            monitors.wait_for_writers(writer, state.id)
            if catalogue.summary(writer, name, monitors.state(writer, state.id)) != shown:
                raise UserError(f"{name!r} has changed meanwhile, so nothing was deleted")
            _announce_ends(writer, config, name, int(clock()), "The monitor was deleted.")
            catalogue.unlist(writer, state, name)
            leftovers = replay.leftovers(writer)
        for monitor_id in leftovers:
            replay.discard(writer, monitor_id)
        with stopped.database.locked("register") as connection, connection.begin():
            catalogue.drop_unused_references(connection)
        _send(stopped, config, name, clock)


def _announce_ends(
    writer: sa.Connection, config: Config, name: str, now: int, reason: str
) -> tuple[LastRun, list[Alert]]:
    """Queue a resolution of each firing alert. Returns who hears of them, and those alerts."""
    run = last_runs.by_monitor(writer).get(name) or describe_run(config, name)
    firing = alerts.firing(writer, [name])
    announce(writer, run, ended(firing, now, reason))
    if was_run_by(config, run):  # Otherwise its own configuration may still have those receivers.
        drop_unsendable(writer, config, name)
    return run, firing


def _send(stopped: StoppedMonitor, config: Config, name: str, clock: Clock) -> None:
    database = stopped.database
    Delivery(database, config.notify, clock, {name: stopped.state.step}, once=True).deliver_due()
    with database.read() as connection:
        if waiting := sum(outbox.waiting(connection, [name]).values()):
            log.warning("%s: the next `prevmon run` sends what is left: %d", name, waiting)
