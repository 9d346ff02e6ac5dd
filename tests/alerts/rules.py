"""Rules fed with made-up readings and windows."""

from dataclasses import dataclass

import numpy as np

from monitor.alerts.change_rule import ChangeRule
from monitor.alerts.records import Stretch, Subject
from monitor.alerts.settings import ChangeConfig
from monitor.quantifiers.sample import Reading

SUBJECT = Subject(("ham", "spam"), size=1, step=1, min_events=30, confidence=0.95)
ERROR = (0.1 * 0.9 / 1000) ** 0.5


@dataclass
class ReadPane:
    events: int
    reading: Reading


def levels(*spans):
    """`levels((0.1, 50), (0.2, 10))` is 50 panes at 0.1 and then 10 at 0.2."""
    return np.concatenate([np.full(panes, rate) for rate, panes in spans])


def draw(rates, events=1000, seed=0):
    """What a perfect classifier reads."""
    sizes = np.broadcast_to(events, len(rates))
    shares = np.random.default_rng(seed).binomial(sizes, np.clip(rates, 0, 1)) / sizes
    return [pane(share, int(size)) for share, size in zip(shares, sizes, strict=True)]


def pane(share, size=1000):
    error = np.sqrt(share * (1 - share) / size)
    return ReadPane(size, Reading(np.array([1 - share, share]), np.array([error, error]), size))


def run_change(by_segment, restart_every=None, until=None, **settings):
    """The notices. With `restart_every`, the rule is rebuilt from its JSON that often."""
    if isinstance(by_segment, list):
        by_segment = {"all": by_segment}
    config, stored, notices = ChangeConfig(**{"false_alarm_every": "1d"} | settings), {}, []
    length = until or max(map(len, by_segment.values()))
    for first in range(0, length, restart_every or length):
        stop = min(first + (restart_every or length), length)
        pieces = [(*key, text) for key, text in stored.items()]
        rule = ChangeRule(config, SUBJECT, lambda panes: [p.reading for p in panes], None, pieces)
        panes = {
            index + 1: {s: p[index] for s, p in by_segment.items() if index < len(p) and p[index]}
            for index in range(first, stop)
        }
        notices += rule.advance(Stretch(stop, {end: p for end, p in panes.items() if p}, {}))
        stored |= {(segment, page): text for segment, page, text in rule.changes()}
    return sorted(notices, key=lambda notice: (notice.at, notice.series))


def timeline(notices):
    return [(notice.at, notice.firing) for notice in notices]


def fired(notices):
    return [notice.at for notice in notices if notice.firing]
