"""One monitor's alerts: it turns notices into records, and decides which are worth sending."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import replace

import orjson

from monitor.alerts.records import Alert, Notice, Series
from monitor.alerts.rules.base import RuleConfig


class Ledger:
    """The alerts that fire, and the changes to them that are not yet stored or sent."""

    def __init__(self, monitor: str, firing: Iterable[Alert]) -> None:
        self._monitor = monitor
        self._firing = {_key(alert): alert for alert in firing}
        self._changed: dict[str, Alert] = {}
        self._to_send: list[Alert] = []

    def record(self, rule: RuleConfig, notices: Iterable[Notice], live_since: float) -> None:
        """An alert that fires from `live_since` on is announced at once."""
        for notice in sorted(notices, key=lambda notice: (notice.at, notice.series)):
            key = (rule.label, notice.series)
            if not notice.firing:
                self._resolve(key, notice.at, notice.message)
            elif key not in self._firing:
                self._keep(self._new(rule, notice))
                if notice.at >= live_since:
                    self._announce(self._firing[key])

    def reconcile(self, rule: RuleConfig, replayed: Iterable[Notice], at: int) -> None:
        """Make a changed rule's alerts those that its replay left firing, keeping any that were."""
        latest = {notice.series: notice for notice in replayed}
        firing = {series: notice for series, notice in latest.items() if notice.firing}
        for (label, series), alert in list(self._firing.items()):
            if label == rule.label and series in firing and alert.kind == rule.kind:
                notice = firing[series]
                self._keep(replace(alert, message=notice.message, details=notice.details))
            elif label == rule.label:
                self._resolve((label, series), at, "The rule was changed.")
        self.record(rule, [replace(notice, at=at) for notice in firing.values()], math.inf)

    def close(self, label: str, at: int, reason: str) -> None:
        """Resolve all of a rule's alerts."""
        for key in [key for key in self._firing if key[0] == label]:
            self._resolve(key, at, reason)

    def announce_firing(self) -> None:
        """Announce what was found while catching up and has not ended."""
        unannounced = [alert for alert in self._firing.values() if not alert.announced]
        for alert in sorted(unannounced, key=lambda each: (each.fired_at, each.segment, each.id)):
            self._announce(alert)

    def take(self) -> tuple[list[Alert], list[Alert]]:
        """Since the last call: the alerts to store, and the notifications to send, in order."""
        changed, to_send = list(self._changed.values()), self._to_send
        self._changed, self._to_send = {}, []
        return changed, to_send

    def _new(self, rule: RuleConfig, notice: Notice) -> Alert:
        segment, class_name = notice.series
        identity = orjson.dumps([self._monitor, rule.label, rule.kind, notice.series, notice.at])
        return Alert(
            id=hashlib.sha256(identity).hexdigest()[:16],
            monitor=self._monitor,
            segment=segment,
            alert=rule.label,
            kind=rule.kind,
            class_name=class_name,
            fired_at=notice.at,
            message=notice.message,
            details=notice.details,
            labels=rule.labels,
        )

    def _keep(self, alert: Alert) -> None:
        self._firing[_key(alert)] = self._changed[alert.id] = alert

    def _announce(self, alert: Alert) -> None:
        self._keep(replace(alert, announced=True))
        self._to_send.append(self._changed[alert.id])

    def _resolve(self, key: tuple[str, Series], at: int, reason: str) -> None:
        if alert := self._firing.pop(key, None):
            alert = replace(alert, resolved_at=max(at, alert.fired_at), resolution=reason)
            self._changed[alert.id] = alert
            if alert.announced:
                self._to_send.append(alert)


def _key(alert: Alert) -> tuple[str, Series]:
    return alert.alert, (alert.segment, alert.class_name)
