"""Empties the outbox: in order for each receiver, at least once, and to all receivers at once."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.errors import UnavailableError, UserError
from monitor.logs import Throttle
from monitor.notify import campaigns, refusals
from monitor.notify.receivers.base import Pacing, Receiver
from monitor.notify.receivers.grouping import GroupingReceiver
from monitor.store import alerts, outbox
from monitor.store.database import Database
from monitor.store.outbox import OutboxEntry
from monitor.times import Clock

if TYPE_CHECKING:
    from monitor.notify.client import SendFailure

log = logging.getLogger(__name__)

_LONGEST_BACK_OFF = 30  # A receiver that comes back hears from us within this many seconds.
_LONGEST_RETRY_AFTER = 600  # A wrong Retry-After header must not silence alerts for long.
_SLACK = 5  # Seconds beyond a request's time-outs, for the name's look-up and the thread's start.
_POLL_SECONDS = 1.0  # The longest that a notification waits to be noticed.
_MOST_GROUPED = 20_000  # Notifications that are held in memory to be grouped.


@dataclass(slots=True)
class _Post:
    alerts: list[Alert]
    entries: list[OutboxEntry]  # Empty when alerts are only sent again.
    pause: float = 0.0
    is_probe: bool = False  # It asks whether a 403 was about the body.


@dataclass(slots=True)
class _BackOff:
    failures: int = 0
    until: float = 0.0

    def extend(self, now: float, retry_after: int = 0) -> None:
        doubled = min(2**self.failures, _LONGEST_BACK_OFF)
        self.until = now + max(doubled, min(retry_after, _LONGEST_RETRY_AFTER))
        self.failures += 1


@dataclass(slots=True)
class _Route:
    """A receiver, the request to it that is under way, and its back-offs."""

    receiver: Receiver
    pacing: Pacing
    post: _Post | None = None
    deadline: float = 0.0
    outage: _BackOff = field(default_factory=_BackOff)
    refusal: _BackOff = field(default_factory=_BackOff)
    """It applies only to what was set aside."""
    took_probe: bool = False  # In this turn, so the credentials are good.


def _is_refusal(route: _Route, post: _Post, failure: "SendFailure") -> bool:
    was_refused = any(entry.refusals for entry in post.entries)
    return failure.body_refused or (failure.forbidden and (route.took_probe or was_refused))


class Delivery:
    """Requests run on threads of their own. The database is used only by the caller's."""

    def __init__(
        self,
        database: Database,
        receivers: Sequence[Receiver],
        clock: Clock,
        steps: Mapping[str, int],
        once: bool = False,
        adopt: Callable[[], Sequence[str]] = tuple,
    ) -> None:
        """`steps` has the step of each monitor whose notifications it sends.

        Before each turn, `adopt` names the monitors that are gone, whose last ones it sends too.
        """
        self._database, self._clock, self._monitors = database, clock, sorted(steps)
        self._steps, self._adopt = steps, adopt
        self._senders = self._monitors
        self._routes = [_Route(receiver, receiver.pacing_class()) for receiver in receivers]
        self._once = once
        self._answers = queue.SimpleQueue[tuple[_Post, "SendFailure | None"] | None]()
        self._closed = threading.Event()
        self._throttle = Throttle()
        self._last_turn = -math.inf

    def run(self) -> None:
        """Deliver until `close`. A failure waits for the next turn."""
        while not self._closed.wait(_POLL_SECONDS):
            try:
                self.deliver_due()
            except UnavailableError:
                pass  # Ingest and evaluation report the database's absence.
            except UserError as error:
                if self._throttle.allows(""):
                    log.error("delivery failed, and will be tried again: %s", error)
            except Exception:
                if self._throttle.allows(""):
                    log.exception("delivery failed, and will be tried again")

    def deliver_due(self) -> None:
        """Send until each receiver has everything or has failed, unless another worker sends."""
        self._senders = [*self._monitors, *self._adopt()]
        now = self._clock()
        if now < self._last_turn:  # The clock was set back, which must not lengthen any wait.
            for route in self._routes:
                route.outage.until = route.refusal.until = 0.0
                route.pacing.end_turn(failed=True)
        self._last_turn = now
        ready = [route for route in self._routes if now >= route.outage.until]
        if not ready or self._closed.is_set():
            return
        with self._database.read() as connection:
            waiting = outbox.waiting(connection, self._senders, None if self._once else int(now))
        if not any(r.receiver.label in waiting or now >= r.pacing.resend_at for r in ready):
            return
        lock = f"delivery {' '.join(self._monitors)}"
        with self._database.exclusive(lock, standing=True) as connection:
            if connection is None:
                return
            try:
                self._exchange(connection)
            finally:
                for route in self._routes:
                    route.pacing.end_turn(failed=route.post is not None)
                    route.post, route.took_probe = None, False

    def waiting_of_adopted(self, connection: sa.Connection, now: int) -> dict[str, int]:
        """By receiver, how many notifications of monitors that are gone it has yet to send."""
        adopted = set(self._senders).difference(self._monitors)
        waiting = outbox.waiting(connection, adopted, now) if adopted else {}
        labels = (route.receiver.label for route in self._routes)
        return {label: waiting[label] for label in labels if label in waiting}

    def close(self) -> None:
        """End a delivery that is under way. What was not confirmed stays in the outbox."""
        self._closed.set()
        self._answers.put(None)

    def _exchange(self, connection: sa.Connection) -> None:
        while not self._closed.is_set():
            with connection.begin():
                for route in self._routes:
                    if route.post is None and self._clock() >= route.outage.until:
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
        pacing, now = route.pacing, int(self._clock())
        # Read before the outbox: what resolves in between is then found there, and goes first.
        firing = alerts.firing(connection, self._monitors) if now >= pacing.resend_at else None
        if due := self._due(connection, route, now):
            count, pause = pacing.next_batch([entry.alert for entry in due])
            return _Post([entry.alert for entry in due[:count]], due[:count], pause)
        return _Post([] if firing is None else self._repeats(connection, route, firing), [])

    def _repeats(
        self, connection: sa.Connection, route: _Route, firing: list[Alert]
    ) -> list[Alert]:
        told = [alert for alert in firing if alert.announced and route.receiver.wants(alert)]
        accepted = self._not_refused(connection, route.receiver, told)
        return route.pacing.resend(accepted, int(self._clock()))

    def _not_refused(
        self, connection: sa.Connection, receiver: Receiver, firing: list[Alert]
    ) -> list[Alert]:
        refused = outbox.refused_alerts(connection, receiver.label)
        return [alert for alert in firing if alert.id not in refused]

    def _due(self, connection: sa.Connection, route: _Route, now: int) -> list[OutboxEntry]:
        """What may go in the next request. Whatever was refused comes last."""
        oldest = partial(outbox.oldest, connection, route.receiver.label, self._senders)
        suspects = oldest("suspect", _MOST_GROUPED)
        if new := self._new(connection, route.receiver, suspects, now):
            return new
        if suspects:
            return refusals.first_half(suspects, route.receiver)
        return oldest("set aside", 1, due_at=now) if now >= route.refusal.until else []

    def _new(
        self, connection: sa.Connection, receiver: Receiver, suspects: list[OutboxEntry], now: int
    ) -> list[OutboxEntry]:
        """The notifications that were never refused and may go in the next request."""
        oldest = partial(outbox.oldest, connection, receiver.label, self._senders)
        if not isinstance(receiver, GroupingReceiver):
            return refusals.not_behind(suspects, oldest("new", receiver.batch_size))
        if not oldest("new", 1, due_at=None if self._once else now):
            return []
        # In this order, an alert that fires in between is not taken for one that was sent.
        firing, entries = alerts.firing(connection, self._monitors), oldest("new", _MOST_GROUPED)
        firing = self._not_refused(connection, receiver, firing)
        waits = {name: receiver.longest_wait(step) for name, step in self._steps.items()}
        if self._once or len(entries) == _MOST_GROUPED:  # No later turn would send the rest.
            waits = {}
        entries = refusals.not_behind(suspects, entries)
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
        if failure is not None and not _is_refusal(route, post, failure):
            if failure.forbidden and post.entries and not (post.is_probe or failure.retry_after):
                with connection.begin():
                    self._start(route, self._probe(connection, route, post.entries))
            if route.post is post:
                self._back_off(route, failure.reason, failure.retry_after)
            return
        route.took_probe |= post.is_probe and failure is None
        if failure is not None:
            self._note_refusal(connection, route, post.entries, failure.reason)
        elif post.entries:
            with connection.begin():
                outbox.remove(connection, label, post.entries)
            route.pacing.delivered(post.alerts, now)
            if post.entries[0].refusals:
                route.refusal = _BackOff()
        if route.outage.failures and failure is None:
            log.info("receiver %s takes notifications again", label)
        route.post, route.outage = None, _BackOff()

    def _probe(
        self, connection: sa.Connection, route: _Route, forbidden: list[OutboxEntry]
    ) -> _Post:
        """Another notification, or else a repeat of what the receiver has accepted before."""
        oldest = partial(outbox.oldest, connection, route.receiver.label, self._senders)
        firing = alerts.firing(connection, self._monitors)
        new = refusals.not_behind(oldest("suspect", _MOST_GROUPED), oldest("new", _MOST_GROUPED))
        if other := refusals.probe(new, forbidden, route.outage.failures):
            return _Post([other[0].alert], other, is_probe=True)
        unsent = {entry.alert.id for entry in new}
        sent = [alert for alert in firing if alert.id not in unsent]
        return _Post(self._repeats(connection, route, sent), [], is_probe=True)

    def _note_refusal(
        self, connection: sa.Connection, route: _Route, refused: list[OutboxEntry], reason: str
    ) -> None:
        label, now = route.receiver.label, int(self._clock())
        if refused:  # Otherwise they were only sent again, as they will be next time.
            with connection.begin():
                outbox.record_refusal(connection, refused, *refusals.after_refusal(refused, now))
            route.refusal.extend(now)
        if self._throttle.allows(f"{label} {reason}"):
            log.warning("receiver %s: %s. What it refused is retried after the rest", label, reason)

    def _back_off(self, route: _Route, reason: str, retry_after: int = 0) -> None:
        route.outage.extend(self._clock(), retry_after)
        if self._once:  # Or receivers that fail in turns would keep the run from ending.
            route.outage.until = math.inf
        route.pacing.end_turn(failed=True)
        route.post, route.took_probe = None, False
        label = route.receiver.label
        if self._throttle.allows(f"{label} {reason}"):
            log.warning("receiver %s: %s. Its notifications wait and are retried", label, reason)
