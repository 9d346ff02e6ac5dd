"""One monitor's alerts: it turns notices into records, and decides which are worth sending."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from math import inf

import orjson

from monitor.alerts.records import Alert, Notice, Series
from monitor.alerts.rules.base import RuleConfig


class Ledger:
    """The alerts that fire, and the changes to them that are not yet stored or sent."""

    def __init__(self, monitor: str, firing: Iterable[Alert]) -> None:
        self._monitor = monitor
        self._firing: dict[str, dict[Series, Alert]] = defaultdict(dict)
        for alert in firing:
            self._firing[alert.alert][alert.segment, alert.class_name] = alert
        self._changed: dict[str, Alert] = {}
        self._to_send: list[Alert] = []

    def record(self, rule: RuleConfig, notices: Iterable[Notice], live_since: float) -> None:
        """An alert that fires from `live_since` on is announced at once."""
        for notice in sorted(notices, key=lambda notice: (notice.at, notice.series)):
            if not notice.firing:
                self._resolve(rule.label, notice.series, notice.at, notice.message)
            elif notice.series not in self._firing[rule.label]:
                self._keep(self._new(rule, notice), announce=notice.at >= live_since)

    def firing(self, label: str) -> set[Series]:
        return set(self._firing[label])

    def reconcile(
        self,
        rule: RuleConfig,
        replayed: Iterable[Notice],
        at: int,
        reason: str,
        untouched: Collection[Series] = (),
    ) -> None:
        """Make a rule's alerts those that its replay left firing, keeping any that were."""
        latest = {notice.series: notice for notice in replayed}
        for series, alert in list(self._firing[rule.label].items()):
            if series in untouched:
                continue
            if (notice := latest.get(series)) and notice.firing and alert.kind == rule.kind:
                self._keep(replace(alert, message=notice.message, details=notice.details))
            else:
                self._resolve(rule.label, series, at, reason)
        self.record(rule, [replace(each, at=at) for each in latest.values() if each.firing], inf)

    def close(self, label: str, at: int, reason: str) -> None:
        """Resolve all of a rule's alerts."""
        for series in list(self._firing[label]):
            self._resolve(label, series, at, reason)

    def announce_firing(self) -> None:
        """Announce what was found while catching up and has not ended."""
        firing = [alert for of_rule in self._firing.values() for alert in of_rule.values()]
        for alert in sorted(firing, key=lambda each: (each.fired_at, each.segment, each.id)):
            if not alert.announced:
                self._keep(alert, announce=True)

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

    def _keep(self, alert: Alert, announce: bool = False) -> None:
        if announce:
            alert = replace(alert, announced=True)
            self._to_send.append(alert)
        self._firing[alert.alert][alert.segment, alert.class_name] = self._changed[alert.id] = alert

    def _resolve(self, label: str, series: Series, at: int, reason: str) -> None:
        if alert := self._firing[label].pop(series, None):
            alert = replace(alert, resolved_at=max(at, alert.fired_at), resolution=reason)
            self._changed[alert.id] = alert
            if alert.announced:
                self._to_send.append(alert)
