"""The `slack` receiver, for an incoming webhook."""

import html
import shlex
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from monitor.alerts.records import Alert
from monitor.notify.receivers.grouping import GroupingReceiver, sections, topic
from monitor.times import format_time
from monitor.windows.segments import ALL

_MAX_TEXT = 2900  # Slack refuses a section of over 3,000 characters.
_MAX_NAMES = 1000  # characters. Nobody reads more of a list, and a command gives the rest.


class SlackReceiver(GroupingReceiver):
    """Plain text throughout, so that a segment's name cannot mention, link or forge a line."""

    batch_size = 20  # A section is one block or two, and Slack takes 50 in a message.

    def body(self, alerts: Sequence[Alert], now: int, once: bool) -> object:
        latest = {(topic(alert), alert.segment): alert.status for alert in alerts}
        parts, texts = sections(alerts), []
        for part in parts:
            if len(part) == 1:
                texts.append(_text(part[0]))
            else:
                undone = {a.segment for a in part if latest[topic(a), a.segment] != a.status}
                texts += _summary(part, len(undone))
        preview = texts[0] + (f"\n(and {len(parts) - 1} more)" if len(parts) > 1 else "")
        blocks = [{"type": "plain_text", "text": _escaped(t), "emoji": False} for t in texts]
        return {
            "text": _escaped(preview),
            "mrkdwn": False,
            "unfurl_links": False,
            "unfurl_media": False,
            "blocks": [{"type": "section", "text": block} for block in blocks],
        }


def _text(alert: Alert, title: str | None = None) -> str:
    heading = f"[{alert.status.upper()}] {_one_line(title or alert.title)}"
    return f"{heading}\n{_one_line(alert.resolution or alert.message)}"


def _summary(alerts: Sequence[Alert], undone: int) -> Iterator[str]:
    """One alert in full, and the segments. `undone` of those have later news in this message."""
    lead = next((alert for alert in alerts if alert.segment == ALL), alerts[0])
    names = list(dict.fromkeys(alert.segment for alert in alerts if alert.segment != ALL))
    places = [ALL] * (lead.segment == ALL)
    places += [f"{len(names):,} segment{'s' * (len(names) > 1)}"] * bool(names)
    title = f"{replace(lead, segment=ALL).title} in {' and '.join(places)}"
    if (most := len({*names, lead.segment})) < len(alerts):
        title += f", {len(alerts):,} times"
    if undone:
        change = "resolved" if lead.resolved_at is None else "fired again"
        title += f" ({'all' if undone == most else f'{undone:,}'} since {change})"
    yield _text(lead, title)

    lengths = list(accumulate(len(html.escape(name)) + len(", ") for name in names))
    named = names[: bisect_right(lengths, _MAX_NAMES)]
    listed = [*named, f"{len(names) - len(named):,} more"] if len(named) < len(names) else named
    since = format_time(min(alert.resolved_at or alert.fired_at for alert in alerts))
    command = ["prevmon", "alerts", "--monitor", lead.monitor, "--alert", lead.alert]
    every = shlex.join([*command, "--since", since, "--format", "csv"])
    yield _one_line(f"Segments: {', '.join(listed) or ALL}. Each alert in full: {every}")


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)[:_MAX_TEXT]
