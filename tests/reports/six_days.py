"""A project for reports by day."""

from testkit.project import START, Project, make_events
from tests.serve.served import TWO_QUANTIFIERS

DAY = 86_400
REGIONS = [*["eu"] * 12, *["<img src=x>|*a* [b](http://c)"] * 6, "W" * 90, "W" * 90, *"abcdefghij"]


def six_days_project(folder):
    """The third has no events, the fifth jumps from 15% to 45%, and the last is half over."""
    window = 'size = "1d", lateness = "0s"'
    project = Project(folder, window=window, keys='segments = ["region"]', tables=TWO_QUANTIFIERS)
    for day, rate in [(0, 0.15), (1, 0.15), (3, 0.15), (4, 0.45)]:
        project.append(make_events(1000, DAY, rate, START + day * DAY, day, REGIONS))
    project.append(make_events(500, DAY // 2, 0.45, START + 5 * DAY, 5, REGIONS))
    project.run_once()
    return project
