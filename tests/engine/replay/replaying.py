"""What the tests of replay share."""

import logging
import threading
import time
from datetime import datetime

from monitor.config.loading import load_config
from monitor.engine.replay import run
from monitor.progress import no_progress
from monitor.store import tables
from monitor.times import format_time
from testkit import project as testkit_project
from testkit.project import START, make_events

EVENTS = make_events(1200, 3600)  # 100 in each pane
SEGMENTED = 'segments = ["region"]'
FORMATTED = 'time_format = "%d/%m/%Y %H:%M:%S"'


class Project(testkit_project.Project):
    """Unless it is `adaptive`, its quantifier is a quick one that reads no earlier windows."""

    def __init__(self, folder, database="sqlite:///prevalence.db", adaptive=False, **settings):
        self._quantifier = "" if adaptive else 'quantifier = [{ method = "pac" }]'
        super().__init__(folder, database, **settings)

    def configure(self, keys="", **settings):
        super().configure(keys=f"{keys}\n{self._quantifier}", **settings)


def replay(project, stop=None, progress=no_progress, clock=time.time, **options):
    logging.getLogger("monitor").setLevel(logging.INFO)
    config, stop = load_config(project.config), stop or threading.Event()
    run.replay(config, None, run.ReplayOptions(**options), stop, progress, clock)


def started(folder, database="sqlite:///prevalence.db", events=EVENTS, **settings):
    project = Project(folder, database, **settings)
    project.append(events)
    project.run_once()
    return project


def in_two_files(folder, split, database="sqlite:///prevalence.db", events=EVENTS, **settings):
    """After a run, the file with the events before `split` is deleted."""
    project = Project(folder, database, **settings)
    project.append(events[:split], "old.jsonl")
    project.append(events[split:])
    project.run_once()
    (project.folder / "events/old.jsonl").rename(project.folder / "old.jsonl")
    return project


def day_first(event):
    return event | {"ts": datetime.fromisoformat(event["ts"]).strftime("%d/%m/%Y %H:%M:%S")}


def half_day_first(events=EVENTS):
    return [day_first(event) if index % 2 else event for index, event in enumerate(events)]


def at(seconds):
    return format_time(START + seconds)


def of_all(rows):
    return [row for row in rows if row["segment"] == "all"]


def events_by_pane(project):
    rows = project.query(
        "SELECT start, events FROM panes JOIN segments ON segments.id = segment_id "
        "WHERE name = 'all' ORDER BY start"
    )
    return [row["events"] for row in rows]


def owners(project):
    """The ids of the monitors that any table has rows of."""
    names = (name for name, table in tables.metadata.tables.items() if "monitor_id" in table.c)
    selects = [f"SELECT monitor_id AS id FROM {name}" for name in names]
    selects += ["SELECT id FROM monitors"]
    selects += ["SELECT -1 FROM estimates WHERE segment_id NOT IN (SELECT id FROM segments)"]
    return {row["id"] for row in project.query(" UNION ".join(selects))}
