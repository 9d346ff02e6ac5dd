"""Rules fed with made-up readings and windows."""

from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np

from monitor.alerts.inputs import FinalSpan, FinalWindow, RuleContext
from monitor.alerts.rules.registry import RULES
from monitor.quantifiers.sample import Reading

CONTEXT = RuleContext(
    ("ham", "spam"),
    size=1,
    step=1,
    min_events=30,
    confidence=0.95,
    read_rates=lambda panes: [pane.reading for pane in panes],
)
ERROR = (0.1 * 0.9 / 1000) ** 0.5


@dataclass
class ReadPane:
    events: int
    reading: Reading


def configured(kind, **keys):
    return resolve_name(RULES[kind])(kind=kind, **keys)


def build(config, stored=None, context=CONTEXT):
    """`stored` is JSON by segment and page."""
    pages = [(*key, text) for key, text in (stored or {}).items()]
    return config.rule_class(config, context, pages)


def changes(rule):
    return {(segment, page): text for segment, page, text in rule.changes()}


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


def run_change(by_segment, restart_every=None, until=None, latest=None, **settings):
    """The notices. With `restart_every`, the rule is rebuilt from its JSON that often.

    `latest` is the whole stream's window at every step.
    """
    if isinstance(by_segment, list):
        by_segment = {"all": by_segment}
    config, stored, notices = configured("change", **{"false_alarm_every": "1d"} | settings), {}, []
    length = until or max(map(len, by_segment.values()))
    for first in range(0, length, restart_every or length):
        stop = min(first + (restart_every or length), length)
        rule = build(config, stored)
        panes = {
            index + 1: {s: p[index] for s, p in by_segment.items() if index < len(p) and p[index]}
            for index in range(first, stop)
        }
        windows = {end: {"all": latest} for end in panes if latest}
        notices += rule.advance(FinalSpan(stop, {end: p for end, p in panes.items() if p}, windows))
        stored |= changes(rule)
    return sorted(notices, key=lambda notice: (notice.at, notice.series))


def window(rate=0.1, margin=0.02, pvalue=0.5, misfit=0.0, basis=None, note=None):
    around = [(share, share - margin, share + margin) for share in (1 - rate, rate)]
    return FinalWindow(pvalue, misfit, dict(enumerate(around)), basis, note)


def run_windows(config, windows, every=1000, context=CONTEXT):
    """Restarts from JSON that often. A window of None has no estimate."""
    stored, notices = {}, []
    for first in range(0, len(windows), every):
        rule, part = build(config, stored, context), windows[first : first + every]
        by_end = {first + index + 1: {"all": each} for index, each in enumerate(part) if each}
        notices += rule.advance(FinalSpan(first + len(part), {}, by_end))
        stored |= changes(rule)
    return notices


def timeline(notices):
    return [(notice.at, notice.firing) for notice in notices]


def fired(notices):
    return [notice.at for notice in notices if notice.firing]
