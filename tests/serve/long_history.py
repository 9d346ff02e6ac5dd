"""Two monitors with hourly windows: `mail` for 110 days, and `topics` with four classes."""

from contextlib import contextmanager

from testkit.project import FILE_SOURCE, START, Project
from testkit.stored_history import store_history
from tests.serve.served import serving

HOURS = 110 * 24
# Odd hours, which keeping every second window would drop.
HEDGED, FIT_FAILED, SPIKE, MISSING = 501, 701, 1001, 2001
LONG_NAME = "surface=recommendations_feed,country=Bosnia and Herzegovina"
TOPICS = ("news", "sport", "weather", "misinformation")
_TABLES = f"""
[[monitor.quantifier]]
method = "auto"
[[monitor.quantifier]]
method = "cc"
name = "classify_and_count_baseline"
[[monitor]]
name = "topics"
classes = {list(TOPICS)}
reference = "topics.csv"
fields = {{ prediction = "guess" }}
window = {{ size = "1h", step = "1h" }}
{FILE_SOURCE}
"""


def end(hour):
    return START + 3600 * hour


def hours(first, last, rate):
    """Rates that vary a little, by window end."""
    return {end(hour): rate and rate * (1 + hour % 5 / 50) for hour in range(first, last + 1)}


@contextmanager
def serving_long_history(folder):
    project = Project(folder, window='size = "1h", step = "1h"', tables=_TABLES)
    rows = [f"{label},{guess}" for label in TOPICS for guess in [*TOPICS, *[label] * 40]]
    (folder / "topics.csv").write_text("\n".join(["label,guess", *rows]))
    whole = hours(1, HOURS, 0.05) | {end(SPIKE): 0.99}
    del whole[end(MISSING)]
    rare = hours(HOURS - 50, HOURS, 0.00004)
    changes = {
        ("all", end(HEDGED)): {"basis": "hedged"},
        ("all", end(FIT_FAILED)): {"fit_pvalue": 1e-9, "misfit": 0.2},
        **{(LONG_NAME, time): {"naive": 0.02} for time in rare},
    }
    mail = {
        "all": whole,
        LONG_NAME: rare,
        "region=gone": hours(100, 200, 0.3),
        "region=trickle": hours(HOURS - 20, HOURS - 10, 0.1) | hours(HOURS - 9, HOURS, None),
        **{f"region=r{n}": hours(HOURS, HOURS, n / 1000) for n in range(1, 131)},
    }
    topics = {"all": 0.25, "desk=a": 0.1, "desk=b": 0.4}
    with serving(project) as served:
        store_history(served.monitors[0], mail, changes)
        store_history(served.monitors[1], {k: hours(1, 5, rate) for k, rate in topics.items()})
    with serving(project) as served:
        yield served
