"""Empty the outbox: in order for each receiver, at least once, and with none holding up another."""

import logging
import queue
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.clock import Clock
from monitor.errors import UnavailableError
from monitor.logs import Throttle
from monitor.notify.formats import BATCH_SIZES, identity
from monitor.notify.settings import NotifyConfig
from monitor.store import alerts, outbox
from monitor.store.database import Database

if TYPE_CHECKING:
    from monitor.notify.client import Failure

log = logging.getLogger(__name__)

RESEND_EVERY = 60
_RESEND_RESOLVED_FOR = 300
# How long Alertmanager keeps an alert firing without word: over a restart, or until the next run.
_VALID_FOR = {False: 900, True: 25 * 3600}
_LONGEST_BACK_OFF = 30
_LONGEST_RETRY_AFTER = 600
_LONGEST_SET_ASIDE = 3600
# Alertmanager tells nobody of an alert that resolves before it has dispatched the firing.
_DISPATCH_SECONDS = 2.0
_POLL_SECONDS = 1.0

Labels = frozenset[tuple[str, str]]


@dataclass(slots=True)
class _Request:
    alerts: list[Alert]
    entries: list[outbox.Entry]
    """Empty when alerts are only sent again."""
    pause: float = 0.0


@dataclass(slots=True)
class _Route:
    config: NotifyConfig
    request: _Request | None = None
    deadline: float = 0.0
    failures: int = 0
    retry_at: float = 0.0
    resend_at: float = 0.0
    just_fired: set[Labels] = field(default_factory=set)
    resolved: dict[Labels, tuple[int, Alert]] = field(default_factory=dict)
    """The resolutions that Alertmanager gets again, and when each was first delivered."""


class Delivery:
    """Requests run on threads of their own. The database is used only by the caller's."""

    def __init__(
        self,
        database: Database,
        receivers: Sequence[NotifyConfig],
        clock: Clock,
        monitors: Collection[str],
        once: bool = False,
    ) -> None:
        self._database, self._clock, self._monitors = database, clock, sorted(monitors)
        self._routes = [_Route(config) for config in receivers]
        self._valid_for = _VALID_FOR[once]
        self._answers: queue.SimpleQueue[tuple[_Request, Failure | None] | None] = (
            queue.SimpleQueue()
        )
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
        """Send until each receiver has everything or has failed. Returns if another worker is."""
        ready = [route for route in self._routes if self._clock() >= route.retry_at]
        if not ready or self._closed.is_set():
            return
        with self._database.read() as connection:
            waiting = outbox.waiting(connection, self._monitors)
        if not any(route.config.label in waiting or self._resend_due(route) for route in ready):
            return
        with self._database.exclusive(f"delivery {' '.join(self._monitors)}") as connection:
            if connection is None:
                return
            try:
                self._exchange(connection)
            finally:
                for route in self._routes:
                    route.request = None
                    route.just_fired.clear()

    def close(self) -> None:
        """End a delivery that is under way. What was not confirmed stays in the outbox."""
        self._closed.set()
        self._answers.put(None)

    def _exchange(self, connection: sa.Connection) -> None:
        failed: set[str] = set()
        while not self._closed.is_set():
            # Asking at every turn also keeps the session, and so the lock, alive.
            with connection.begin():
                connection.execute(sa.select(1))
                for route in self._routes:
                    free = route.request is None and route.config.label not in failed
                    if free and self._clock() >= route.retry_at:
                        self._start(route, self._next_request(connection, route))
            busy = [route for route in self._routes if route.request is not None]
            if not busy:
                return
            try:
                answer = self._answers.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                answer = None
            for route in busy:
                if answer is not None and answer[0] is route.request:
                    if not self._finish(connection, route, *answer):
                        failed.add(route.config.label)
                elif time.monotonic() > route.deadline:
                    self._back_off(route, "its answer never ended")
                    failed.add(route.config.label)

    def _resend_due(self, route: _Route) -> bool:
        return route.config.kind == "alertmanager" and self._clock() >= route.resend_at

    def _next_request(self, connection: sa.Connection, route: _Route) -> _Request | None:
        config, now = route.config, int(self._clock())
        # Read before the outbox: what resolves in between is then found there, and goes first.
        firing = alerts.firing(connection, self._monitors) if self._resend_due(route) else None
        due = outbox.due(connection, config.label, self._monitors, now, BATCH_SIZES[config.kind])
        if due:
            return self._batch(route, due)
        if firing is None:
            return None
        route.resend_at = now + RESEND_EVERY
        route.resolved = {
            labels: (at, alert)
            for labels, (at, alert) in route.resolved.items()
            if now - at <= _RESEND_RESOLVED_FOR
        }
        again = {labels: alert for labels, (_, alert) in route.resolved.items()} | {
            _labels(alert): alert
            for alert in firing
            if alert.announced and config.wants(alert.monitor, alert.alert)
        }
        return _Request(list(again.values()), []) if again else None

    def _batch(self, route: _Route, due: list[outbox.Entry]) -> _Request:
        entries: list[outbox.Entry] = []
        seen: set[Labels] = set()
        for entry in due:
            repeats = route.config.kind == "alertmanager" and _labels(entry.alert) in seen
            # What was refused goes alone, so that only the alert at fault stays behind.
            if entries and (repeats or entry.refusals or entries[0].refusals):
                break
            entries.append(entry)
            seen.add(_labels(entry.alert))
        pause = _DISPATCH_SECONDS if seen & route.just_fired else 0.0
        if pause:
            route.just_fired.clear()
        return _Request([entry.alert for entry in entries], entries, pause)

    def _start(self, route: _Route, request: _Request | None) -> None:
        if request is None:
            return
        from monitor.notify.client import Receiver  # Most runs send nothing, and need no httpx.

        def send() -> None:
            if not self._closed.wait(request.pause):
                receiver = Receiver(route.config, self._valid_for)
                self._answers.put((request, receiver.send(request.alerts, int(self._clock()))))

        route.request = request
        # The client's time-out is for each of connecting, writing and reading.
        route.deadline = time.monotonic() + request.pause + 3 * route.config.timeout + 5
        threading.Thread(target=send, name=f"notify {route.config.label}", daemon=True).start()

    def _finish(
        self, connection: sa.Connection, route: _Route, request: _Request, failure: "Failure | None"
    ) -> bool:
        """Record the answer, and tell whether to go on with this receiver."""
        label, now = route.config.label, int(self._clock())
        if failure is not None:
            if failure.body_refused and request.entries:
                wait = min(2 ** min(request.entries[0].refusals + 1, 20), _LONGEST_SET_ASIDE)
                with connection.begin():
                    outbox.set_aside(connection, request.entries, now + wait)
            self._back_off(route, failure.reason, failure.retry_after)
            return False
        if request.entries:
            with connection.begin():
                outbox.remove(connection, label, request.entries)
        if route.failures:
            log.info("receiver %s takes notifications again", label)
        route.request, route.failures = None, 0
        if route.config.kind == "alertmanager" and request.entries:
            for alert in request.alerts:
                if alert.resolved_at is None:
                    route.resolved.pop(_labels(alert), None)
                    route.just_fired.add(_labels(alert))
                else:
                    route.resolved[_labels(alert)] = (now, alert)
        return True

    def _back_off(self, route: _Route, reason: str, retry_after: int = 0) -> None:
        wait = max(
            min(2 ** min(route.failures, 10), _LONGEST_BACK_OFF),
            min(retry_after, _LONGEST_RETRY_AFTER),
        )
        route.request, route.failures = None, route.failures + 1
        # An Alertmanager that comes back has forgotten its alerts.
        route.retry_at, route.resend_at = self._clock() + wait, 0.0
        if self._throttle.allows(route.config.label):
            log.warning(
                "receiver %s: %s. Its notifications wait and are retried",
                route.config.label,
                reason,
            )


def _labels(alert: Alert) -> Labels:
    return frozenset(identity(alert).items())
