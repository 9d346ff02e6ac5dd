"""What a receiver has refused, and how that is kept from holding back anything else.

The notifications of a refused request are suspects, and are sent again at once, in halves. One that
is refused alone is set aside. A 403 is a refusal only if the receiver accepts a probe.
"""

from collections.abc import Sequence
from itertools import takewhile

from monitor.alerts.records import Alert
from monitor.notify.receivers.base import Receiver
from monitor.notify.receivers.grouping import GroupingReceiver, Topic, topic
from monitor.store.outbox import OutboxEntry

_LONGEST_SET_ASIDE = 3600  # A body that was refused will most likely be refused again.


def not_behind(suspects: Sequence[OutboxEntry], new: Sequence[OutboxEntry]) -> list[OutboxEntry]:
    """The new notifications that can pass the suspects, and leave each series' news in order."""
    blocked = {_series(entry.alert) for entry in suspects}
    return [entry for entry in new if _series(entry.alert) not in blocked]


def first_half(suspects: Sequence[OutboxEntry], receiver: Receiver) -> list[OutboxEntry]:
    """Of the oldest that were refused together. One bad alert then costs only a few requests."""
    first, groups = suspects[0], isinstance(receiver, GroupingReceiver)
    if groups:
        suspects = [entry for entry in suspects if topic(entry.alert) == topic(first.alert)]
    alike = list(takewhile(lambda entry: entry.refusals == first.refusals, suspects))
    half = alike[: max(len(alike) // 2, 1)]
    return half if groups else half[: receiver.batch_size]


def probe(
    new: Sequence[OutboxEntry], forbidden: Sequence[OutboxEntry], attempt: int
) -> list[OutboxEntry]:
    """Another notification to try, if any may go out of turn. Every other time it is the newest."""
    firsts: dict[tuple[Topic, str], OutboxEntry] = {}
    for entry in new:
        firsts.setdefault(_series(entry.alert), entry)
    others = [entry for entry in firsts.values() if [entry] != forbidden]
    if not others:
        return []
    return [others[attempt // 2 % len(others) if attempt % 2 else -1]]


def after_refusal(refused: Sequence[OutboxEntry], now: int) -> tuple[int, int]:
    """The `refusals` and `not_before` to store for the notifications of a refused request."""
    first = refused[0]
    if len(refused) > 1:
        return first.refusals + 1, 0
    refusals = first.refusals + 1 if first.not_before else 1  # A suspect's were not all its own.
    return refusals, now + min(2**refusals, _LONGEST_SET_ASIDE)


def _series(alert: Alert) -> tuple[Topic, str]:
    return topic(alert), alert.segment
