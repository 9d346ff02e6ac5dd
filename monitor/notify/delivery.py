"""Empties the outbox: in order for each receiver, at least once, and to all receivers at once."""

import logging
import queue
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.errors import UnavailableError
from monitor.logs import Throttle
from monitor.notify import campaigns
from monitor.notify.receivers.base import Pacing, Receiver
from monitor.notify.receivers.grouping import GroupingReceiver
from monitor.store import alerts, outbox
from monitor.store.database import Database
from monitor.times import Clock

if TYPE_CHECKING:
    from monitor.notify.client import SendFailure

log = logging.getLogger(__name__)

_LONGEST_BACK_OFF = 30  # A receiver that comes back hears from us within this many seconds.
_LONGEST_RETRY_AFTER = 600  # A wrong Retry-After header must not silence alerts for long.
_LONGEST_SET_ASIDE = 3600  # A body that was refused will most likely be refused again.
_SLACK = 5  # Seconds beyond a request's time-outs, for the name's look-up and the thread's start.
_POLL_SECONDS = 1.0  # The longest that a notification waits to be noticed.
_MOST_GROUPED = 20_000  # Notifications that are held in memory to be grouped.


@dataclass(slots=True)
class _Post:
    alerts: list[Alert]
    entries: list[outbox.OutboxEntry]  # Empty when alerts are only sent again.
    pause: float = 0.0


@dataclass(slots=True)
class _Route:
    """A receiver, the request to it that is under way, and its back-off."""

    receiver: Receiver
    pacing: Pacing
    post: _Post | None = None
    deadline: float = 0.0
    failures: int = 0
    retry_at: float = 0.0
    failed_this_turn: bool = False


class Delivery:
    """Requests run on threads of their own. The database is used only by the caller's."""

    def __init__(
        self,
        database: Database,
        receivers: Sequence[Receiver],
        clock: Clock,
        steps: Mapping[str, int],
        once: bool = False,
    ) -> None:
        """`steps` has the step of each monitor whose notifications it sends."""
        self._database, self._clock, self._monitors = database, clock, sorted(steps)
        self._steps = steps
        self._routes = [_Route(receiver, receiver.pacing_class()) for receiver in receivers]
        self._once = once
        self._answers = queue.SimpleQueue[tuple[_Post, "SendFailure | None"] | None]()
        self._closed = threading.Event()
        self._throttle = Throttle(clock=clock)

    def run(self) -> None:
        """Deliver until `close`. A failure waits for the next turn."""
        while self._routes and not self._closed.wait(_POLL_SECONDS):
            try:
                self.deliver_due()
            except UnavailableError:
                pass  # Ingest and evaluation report the database's absence.
            except Exception:
                if self._throttle.allows(""):
                    log.exception("delivery failed, and will be tried again")

    def deliver_due(self) -> None:
        """Send until each receiver has everything or has failed, unless another worker sends."""
        now = self._clock()
        ready = [route for route in self._routes if now >= route.retry_at]
        if not ready or self._closed.is_set():
            return
        with self._database.read() as connection:
            waiting = outbox.waiting(connection, self._monitors, None if self._once else int(now))
        if not any(r.receiver.label in waiting or now >= r.pacing.resend_at for r in ready):
            return
        with self._database.exclusive(f"delivery {' '.join(self._monitors)}") as connection:
            if connection is None:
                return
            try:
                self._exchange(connection)
            finally:
                for route in self._routes:
                    route.pacing.end_turn(route.failed_this_turn)
                    route.post, route.failed_this_turn = None, False

    def close(self) -> None:
        """End a delivery that is under way. What was not confirmed stays in the outbox."""
        self._closed.set()
        self._answers.put(None)

    def _exchange(self, connection: sa.Connection) -> None:
        while not self._closed.is_set():
            with connection.begin():
                outbox.keep_alive(connection)
                for route in self._routes:
                    free = route.post is None and not route.failed_this_turn
                    if free and self._clock() >= route.retry_at:
                        self._start(route, self._next_post(connection, route))
            busy = [route for route in self._routes if route.post is not None]
            if not busy:
                return
            try:
                answer = self._answers.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                answer = None
            for route in busy:
                if answer is not None and answer[0] is route.post:
                    self._finish(connection, route, *answer)
                elif time.monotonic() > route.deadline:
                    self._back_off(route, "its answer never ended")

    def _next_post(self, connection: sa.Connection, route: _Route) -> _Post:
        receiver, pacing, now = route.receiver, route.pacing, int(self._clock())
        # Read before the outbox: what resolves in between is then found there, and goes first.
        firing = alerts.firing(connection, self._monitors) if now >= pacing.resend_at else None
        if due := self._due(connection, receiver, now):
            count, pause = pacing.next_batch([entry.alert for entry in due])
            return _Post([entry.alert for entry in due[:count]], due[:count], pause)
        if firing is None:
            return _Post([], [])
        told = [alert for alert in firing if alert.announced and receiver.wants(alert)]
        return _Post(pacing.resend(told, now), [])

    def _due(
        self, connection: sa.Connection, receiver: Receiver, now: int
    ) -> list[outbox.OutboxEntry]:
        """What may go in the next request."""
        oldest = partial(outbox.oldest, connection, receiver.label, self._monitors)
        if not isinstance(receiver, GroupingReceiver):
            due = oldest(receiver.batch_size, due_at=now)
            # What was refused goes alone, so that only the alert at fault stays behind.
            return list(takewhile(lambda entry: not entry.refusals, due)) or due[:1]
        if not oldest(1, due_at=None if self._once else now):
            return []
        # In this order, an alert that fires in between is not taken for one that was sent.
        firing, entries = alerts.firing(connection, self._monitors), oldest(_MOST_GROUPED)
        waits = {name: receiver.longest_wait(step) for name, step in self._steps.items()}
        if self._once or len(entries) == _MOST_GROUPED:  # No later turn would send the rest.
            waits = {}
        plan = campaigns.plan(entries, firing, waits, now, receiver.batch_size)
        for until, held in plan.hold.items():
            outbox.hold(connection, held, until)
        return plan.send

    def _start(self, route: _Route, post: _Post) -> None:
        if not post.alerts:
            return
        from monitor.notify.client import send  # Most runs send nothing, and need no httpx.

        def work() -> None:
            if not self._closed.wait(post.pause):
                failure = send(route.receiver, post.alerts, int(self._clock()), self._once)
                self._answers.put((post, failure))

        route.post = post
        # The client's time-out is for each of connecting, writing and reading.
        route.deadline = time.monotonic() + post.pause + 3 * route.receiver.timeout + _SLACK
        threading.Thread(target=work, name=f"notify {route.receiver.label}", daemon=True).start()

    def _finish(
        self, connection: sa.Connection, route: _Route, post: _Post, failure: "SendFailure | None"
    ) -> None:
        label, now = route.receiver.label, int(self._clock())
        if failure is not None:
            if failure.body_refused and post.entries:
                wait = min(2 ** (post.entries[0].refusals + 1), _LONGEST_SET_ASIDE)
                with connection.begin():
                    outbox.set_aside(connection, post.entries, now + wait)
            self._back_off(route, failure.reason, failure.retry_after)
            return
        if post.entries:
            with connection.begin():
                outbox.remove(connection, label, post.entries)
            route.pacing.delivered(post.alerts, now)
        if route.failures:
            log.info("receiver %s takes notifications again", label)
        route.post, route.failures = None, 0

    def _back_off(self, route: _Route, reason: str, retry_after: int = 0) -> None:
        doubled = min(2**route.failures, _LONGEST_BACK_OFF)
        route.retry_at = self._clock() + max(doubled, min(retry_after, _LONGEST_RETRY_AFTER))
        route.post, route.failures, route.failed_this_turn = None, route.failures + 1, True
        if self._throttle.allows(label := route.receiver.label):
            log.warning("receiver %s: %s. Its notifications wait and are retried", label, reason)
