"""The `webhook` receiver: prevmon's own JSON, for any service."""

from collections.abc import Sequence

from monitor.alerts.records import Alert
from monitor.notify.receivers.base import Receiver
from monitor.times import format_time


class WebhookReceiver(Receiver):
    """One request for each firing and each resolution."""

    def body(self, alerts: Sequence[Alert], now: int, once: bool) -> object:
        (alert,) = alerts
        return {
            "version": 1,
            "id": alert.id,
            "status": alert.status,
            "monitor": alert.monitor,
            "segment": alert.segment,
            "alert": alert.alert,
            "kind": alert.kind,
            "class": alert.class_name or None,
            "fired_at": format_time(alert.fired_at),
            "resolved_at": None if alert.resolved_at is None else format_time(alert.resolved_at),
            "message": alert.message,
            "resolution": alert.resolution,
            "labels": alert.labels,
            "details": {
                key: format_time(float(value)) if key == "since" else value
                for key, value in alert.details.items()
            },
        }
