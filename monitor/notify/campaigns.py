"""Which notifications go to a grouping receiver now, and which wait for the rest of a campaign.

The first news of a campaign never waits. All is decided from the outbox and the firing alerts, so
a restart or another worker decides the same.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from monitor.alerts.records import Alert
from monitor.notify.receivers.grouping import CAMPAIGN_FROM, Topic, sections, topic
from monitor.store.outbox import OutboxEntry
from monitor.windows.segments import ALL


@dataclass(slots=True)
class Plan:
    send: list[OutboxEntry] = field(default_factory=list)
    hold: dict[int, list[OutboxEntry]] = field(default_factory=dict)
    """By the time until which they are to wait. Those that wait already are left out."""


def plan(
    entries: Sequence[OutboxEntry],
    firing: Sequence[Alert],
    waits: Mapping[str, int],
    now: int,
    most_sections: int,
) -> Plan:
    """`entries` are a receiver's new ones, in order. `waits` has each monitor's longest wait."""
    by_topic: dict[Topic, list[OutboxEntry]] = defaultdict(list)
    for entry in entries:
        by_topic[topic(entry.alert)].append(entry)
    announced: dict[Topic, list[Alert]] = defaultdict(list)
    for alert in firing:
        if alert.announced:
            announced[topic(alert)].append(alert)

    decided, room = Plan(), most_sections
    for key, own in by_topic.items():
        wait = waits.get(own[0].alert.monitor, 0)
        until = min((entry.not_before for entry in own if entry.not_before), default=now + wait)
        alerts = [entry.alert for entry in own]
        if now < until <= now + wait and _can_wait(alerts, announced[key], wait):
            decided.hold.setdefault(until, []).extend(e for e in own if not e.not_before)
        elif (needed := len(sections(alerts))) <= room or not decided.send:
            # A topic goes whole, so that no resolution overtakes a firing that waited.
            decided.send += own
            room -= needed
    decided.send.sort(key=lambda entry: entry.id)
    return decided


def _can_wait(news: Sequence[Alert], firing: Sequence[Alert], wait: int) -> bool:
    """Whether all this news of one topic only adds to a campaign, or ends only part of it."""
    started = [alert for alert in news if alert.resolved_at is None]
    ended = {alert.id: alert for alert in news if alert.resolved_at is not None}
    going_on = [alert for alert in firing if alert.id not in ended]
    if ended and not (going_on and len(going_on) + len(ended) >= CAMPAIGN_FROM):
        return False
    unsent = {alert.id for alert in started}
    told = [alert for alert in (*going_on, *ended.values()) if alert.id not in unsent]
    # What began long before is another matter, and must not delay what begins now.
    earliest = max((alert.fired_at for alert in started), default=0) - wait
    recent = [alert.segment for alert in told if alert.fired_at >= earliest]
    is_known = ALL in recent or len(recent) >= CAMPAIGN_FROM
    return all(is_known and alert.segment != ALL for alert in started)
