"""A base for receivers that people read, where a campaign across many segments is one message."""

from collections import defaultdict
from collections.abc import Sequence

from monitor.alerts.records import Alert
from monitor.notify.receivers.base import Receiver
from monitor.settings import Duration

CAMPAIGN_FROM = 5  # alerts. Fewer are easier to read one by one than as a summary.
# Segments with less traffic show a campaign some steps later. No news should wait out a shift.
_WAIT_STEPS, _SHORTEST_WAIT, _LONGEST_WAIT = 6, 60, 6 * 3600

Topic = tuple[str, str, str]


class GroupingReceiver(Receiver):
    """`body` may get thousands of alerts, which make up to `batch_size` of `sections`."""

    group_interval: Duration | None = None

    def longest_wait(self, step: int) -> int:
        """The seconds for which more news of a campaign may wait, for a monitor with this step."""
        if self.group_interval is not None:
            return self.group_interval
        return min(max(_WAIT_STEPS * step, _SHORTEST_WAIT), _LONGEST_WAIT)


def topic(alert: Alert) -> Topic:
    """What the alerts of one campaign have in common: all but the segment."""
    return alert.monitor, alert.alert, alert.class_name


def sections(alerts: Sequence[Alert]) -> list[list[Alert]]:
    """A campaign's firings together, and its resolutions. Any other alert is alone. In order."""
    alike: dict[tuple[Topic, str], list[Alert]] = defaultdict(list)
    for alert in alerts:
        alike[topic(alert), alert.status].append(alert)
    found = []
    for alert in alerts:
        group = alike[topic(alert), alert.status]
        if len(group) < CAMPAIGN_FROM:
            found.append([alert])
        elif alert is group[0]:
            found.append(group)
    return found
