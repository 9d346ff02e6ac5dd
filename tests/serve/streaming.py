"""A stream that is live by a clock that the test sets."""

from dataclasses import replace

from testkit.project import START, Project, make_events
from tests.serve.served import TWO_QUANTIFIERS

HOUR, DAY = 3600, 86_400
NOW = START + HOUR  # 1 Jan 2026, 01:00


class SetClock:
    def __init__(self, now=NOW):
        self.now = now

    def __call__(self):
        return self.now


def live_project(folder, database="sqlite:///prevalence.db"):
    """Its events reach NOW, but for those of `region=gone`, which end at 00:20."""
    project = Project(folder, database, keys='segments = ["region"]', tables=TWO_QUANTIFIERS)
    project.append(make_events(400, 1200, 0.3, seed=1, regions=["gone"]))
    project.append(make_events(1800, HOUR, 0.1))
    project.run_once(SetClock())
    return project


def deliver(project, served, clock, records):
    """Have the records arrive at the clock's time, and be evaluated."""
    project.append(records)
    project.run_once(clock)
    served.refresh()


def report_monitor(served, **changes):
    served.report(monitors=[replace(served.health.monitors[0], **changes)])


def report_source(served, **changes):
    report_monitor(served, sources=[replace(served.health.monitors[0].sources[0], **changes)])
