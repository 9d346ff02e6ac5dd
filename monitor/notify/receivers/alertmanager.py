"""The `alertmanager` receiver, for Prometheus's Alertmanager."""

from collections.abc import Sequence

from monitor.alerts.records import Alert
from monitor.notify.receivers.base import Pacing, Receiver
from monitor.times import format_time

RESEND_EVERY = 60  # Alertmanager keeps alerts in memory only, and ends those that are not repeated.
_RESEND_RESOLVED_FOR = 300  # In case it restarted before it had passed a resolution on.
# How long it keeps an alert firing without word: over our restart, or until the next daily run.
_VALID_FOR, _VALID_FOR_ONCE = 900, 25 * 3600
_DISPATCH_SECONDS = 2.0  # It tells nobody of an alert that resolves before it is dispatched.

_Identity = frozenset[tuple[str, str]]


class _Reminders(Pacing):
    """Repeats what fires, and keeps a firing and its resolution apart."""

    def __init__(self) -> None:
        self.resend_at = 0.0
        self._just_fired: set[_Identity] = set()
        self._resolved: dict[_Identity, tuple[int, Alert]] = {}
        """The resolutions to repeat, and when each was first delivered."""

    def next_batch(self, waiting: Sequence[Alert]) -> tuple[int, float]:
        batch: set[_Identity] = set()
        for identity in map(_identity, waiting):
            if identity in batch:
                break
            batch.add(identity)
        if batch.isdisjoint(self._just_fired):
            return len(batch), 0.0
        self._just_fired.clear()
        return len(batch), _DISPATCH_SECONDS

    def resend(self, firing: Sequence[Alert], now: int) -> list[Alert]:
        self.resend_at = now + RESEND_EVERY
        oldest = now - _RESEND_RESOLVED_FOR
        self._resolved = {key: each for key, each in self._resolved.items() if each[0] >= oldest}
        resolved = [alert for _, alert in self._resolved.values()]
        return list({_identity(alert): alert for alert in (*resolved, *firing)}.values())

    def delivered(self, alerts: Sequence[Alert], now: int) -> None:
        for alert in alerts:
            if alert.resolved_at is None:
                self._resolved.pop(_identity(alert), None)
                self._just_fired.add(_identity(alert))
            else:
                self._resolved[_identity(alert)] = (now, alert)

    def end_turn(self, failed: bool) -> None:
        self._just_fired.clear()
        if failed:
            self.resend_at = 0.0  # An Alertmanager that comes back has forgotten its alerts.


class AlertmanagerReceiver(Receiver):
    """Alertmanager ends a firing alert by itself at `endsAt`, unless it is sent again."""

    batch_size = 100
    api_path = "/api/v2/alerts"
    pacing_class = _Reminders

    def body(self, alerts: Sequence[Alert], now: int, once: bool) -> object:
        valid_until = now + (_VALID_FOR_ONCE if once else _VALID_FOR)
        return [
            {
                "labels": _labels(alert),
                "annotations": _annotations(alert),
                "startsAt": format_time(min(alert.fired_at, now)),
                "endsAt": format_time(
                    valid_until if alert.resolved_at is None else min(alert.resolved_at, now)
                ),
            }
            for alert in alerts
        ]


def _labels(alert: Alert) -> dict[str, str]:
    """Alertmanager tells alerts apart by these. To it, an empty label is absent."""
    labels = {
        "alertname": f"Prevalence{alert.kind.title()}",
        "monitor": alert.monitor,
        "segment": alert.segment,
        "alert": alert.alert,
        "kind": alert.kind,
        "class": alert.class_name,
    }
    return alert.labels | {name: value for name, value in labels.items() if value}


def _annotations(alert: Alert) -> dict[str, str]:
    """The basis is no label, since a new label would change which alert this is."""
    optional = {"resolution": alert.resolution, "basis": alert.details.get("basis")}
    given = {name: str(value) for name, value in optional.items() if value}
    return {"summary": alert.title, "description": alert.message} | given


def _identity(alert: Alert) -> _Identity:
    return frozenset(_labels(alert).items())
