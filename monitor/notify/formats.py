"""The request body that each kind of receiver expects."""

from collections.abc import Sequence
from typing import Any

from monitor.alerts.records import WHOLE, Alert
from monitor.times import format_time

BATCH_SIZES = {"alertmanager": 100, "webhook": 1, "slack": 20}
_SLACK_TEXT = 2900


def identity(alert: Alert) -> dict[str, str]:
    """The labels by which Alertmanager tells alerts apart. To it, an empty one is absent."""
    labels = {
        "alertname": f"Prevalence{alert.kind.title()}",
        "monitor": alert.monitor,
        "segment": alert.segment,
        "alert": alert.alert,
        "kind": alert.kind,
        "class": alert.class_name,
    }
    return alert.labels | {name: value for name, value in labels.items() if value}


def for_alertmanager(alerts: Sequence[Alert], now: int, valid_for: int) -> list[dict[str, Any]]:
    """Alertmanager resolves a firing alert by itself unless it is sent again within `valid_for`."""
    return [
        {
            "labels": identity(alert),
            "annotations": {
                "summary": _title(alert),
                "description": alert.message,
                **({"resolution": alert.resolution} if alert.resolution else {}),
            },
            "startsAt": format_time(min(alert.fired_at, now)),
            "endsAt": format_time(
                now + valid_for if alert.resolved_at is None else min(alert.resolved_at, now)
            ),
        }
        for alert in alerts
    ]


def for_webhook(alert: Alert) -> dict[str, Any]:
    return {
        "version": 1,
        "id": alert.id,
        "status": _status(alert),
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
            key: format_time(value) if key == "since" else value
            for key, value in alert.details.items()
        },
    }


def for_slack(alerts: Sequence[Alert]) -> dict[str, Any]:
    """Plain text throughout, so that a segment's name cannot mention, link or forge a line."""
    texts = [
        f"[{_status(alert).upper()}] {_one_line(_title(alert))}\n"
        + _one_line(alert.resolution or alert.message)
        for alert in alerts
    ]
    preview = texts[0] + (f"\n(and {len(texts) - 1} more)" if len(texts) > 1 else "")
    return {
        "text": _escaped(preview),
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "blocks": [
            {
                "type": "section",
                "text": {"type": "plain_text", "text": _escaped(text), "emoji": False},
            }
            for text in texts
        ],
    }


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")[:_SLACK_TEXT]


def _status(alert: Alert) -> str:
    return "firing" if alert.resolved_at is None else "resolved"


def _title(alert: Alert) -> str:
    about = [part for part in (alert.class_name, alert.segment) if part and part != WHOLE]
    return f"{alert.monitor}: {alert.alert}" + (f" ({', '.join(about)})" if about else "")
