"""Several monitors in different conditions, and one with weeks of history."""

import json

from testkit.project import START, Project, make_events
from testkit.stored_history import store_history
from tests.serve.served import THRESHOLD, TWO_QUANTIFIERS, serving
from tests.serve.streaming import DAY, HOUR, NOW, SetClock

FIRST_MONDAY = START + 4 * DAY  # 5 Jan 2026
WEEKS_NOW = FIRST_MONDAY + 16 * DAY  # a Wednesday
SPIKE = NOW - 1000 * 300


def monitor_table(name, tables=""):
    return (
        f'[[monitor]]\nname = {json.dumps(name)}\nclasses = ["ham", "spam"]\n'
        'reference = "reference.csv"\nwindow = { size = "10m", step = "5m", lateness = "0s" }\n'
        f'[[monitor.source]]\nkind = "file"\npath = "events/{name}*"\n{tables}\n'
    )


def fleet_project(folder):
    """At NOW `mail` is sound, `drifted` is hedged, `campaign` alerts, and `stopped` has stopped.

    `mail` has a week of windows, of which one reads 99% and some are missing.
    """
    quiet = '[[monitor.alert]]\nkind = "stale"\n'
    tables = {"drifted": quiet, "campaign": THRESHOLD, "stopped": quiet}
    project = Project(
        folder,
        source='[[monitor.source]]\nkind = "file"\npath = "events/mail*"',
        tables=quiet + "".join(monitor_table(*each) for each in tables.items()),
    )
    project.append(make_events(900, 1800), "stopped.jsonl")
    for name in ("mail", "drifted", "campaign"):
        project.append(make_events(900, 1800, 0.1, seed=1), f"{name}.jsonl")
    project.run_once(SetClock(START + 1800))
    project.append(make_events(900, 1800, 0.1, START + 1800, 2), "mail.jsonl")
    project.append(make_events(900, 1800, 0.7, START + 1800, 3), "campaign.jsonl")
    drifted = make_events(900, 1800, 0.1, START + 1800, 4)
    project.append(({**e, "score": 0.1 + e["score"] / 4} for e in drifted), "drifted.jsonl")
    with serving(project, SetClock()) as served:
        ends = range(NOW - 7 * DAY, START + 1, 300)
        rates = {end: 0.1 for end in ends if not 2 * DAY < NOW - end < 3 * DAY} | {SPIKE: 0.99}
        store_history(served.monitors[0], {"all": rates})
    project.run_once(SetClock())
    return project


def weeks_project(folder):
    """16 days to WEEKS_NOW. In the second week spam rises from 10% to 40% in `region=eu` alone."""
    project = Project(
        folder,
        window='size = "1d", lateness = "0s"',
        keys='segments = ["region"]',
        tables=TWO_QUANTIFIERS,
    )
    for seed, region in enumerate(("eu", "us", "<b>apac")):
        later = 0.4 if region == "eu" else 0.1
        project.append(make_events(1400, 7 * DAY, 0.1, FIRST_MONDAY, seed, [region]))
        project.append(
            make_events(1800, 9 * DAY, later, FIRST_MONDAY + 7 * DAY, seed + 5, [region])
        )
    project.run_once(SetClock(WEEKS_NOW + HOUR))
    return project
