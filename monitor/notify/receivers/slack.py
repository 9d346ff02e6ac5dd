"""The `slack` receiver, for an incoming webhook."""

import html
from collections.abc import Sequence

from monitor.alerts.records import Alert
from monitor.notify.receivers.base import Receiver

_MAX_TEXT = 2900  # Slack refuses a section of over 3,000 characters.


class SlackReceiver(Receiver):
    """Plain text throughout, so that a segment's name cannot mention, link or forge a line."""

    batch_size = 20  # Each alert is a block, and Slack takes 50 in a message.

    def body(self, alerts: Sequence[Alert], now: int, once: bool) -> object:
        texts = [
            f"[{alert.status.upper()}] {_one_line(alert.title)}\n"
            + _one_line(alert.resolution or alert.message)
            for alert in alerts
        ]
        preview = texts[0] + (f"\n(and {len(texts) - 1} more)" if len(texts) > 1 else "")
        sections = [{"type": "plain_text", "text": _escaped(t), "emoji": False} for t in texts]
        return {
            "text": _escaped(preview),
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
            "blocks": [{"type": "section", "text": section} for section in sections],
        }


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)[:_MAX_TEXT]
