"""What the tests of labels by id share."""

import time
from contextlib import contextmanager

from monitor.config.loading import load_config
from monitor.engine.audit_export import export_new
from monitor.engine.audit_import import import_labels
from monitor.engine.references import fit_references
from monitor.engine.registration import register_monitors
from monitor.store.database import open_for_writing
from monitor.store.label_totals import label_totals
from testkit.project import Project, make_events

KEYS = 'segments = ["region"]\nfields = { id = "id" }'
SOURCE = '[[monitor.labels.source]]\nkind = "file"\npath = "labels/*"'
DAY = 86_400


def labelled_project(folder, labels='join_for = "30d"', database=None, source=SOURCE, **settings):
    """A project that reads labels from the folder `labels`."""
    settings = {"keys": KEYS, **settings, "tables": f"[monitor.labels]\n{labels}\n{source}"}
    project = Project(folder, *filter(None, [database]), **settings)
    (project.folder / "labels").mkdir(exist_ok=True)
    return project


def drifted(count, seconds, **options):
    """40% spam, which has learnt to look like ham."""
    events = make_events(count, seconds, rate=0.4, **options)
    for event in events:
        odds = event["score"] / (1.000001 - event["score"]) * 0.08
        event["score"] = round(odds / (1 + odds), 6)
    return events


def append_labels(project, events, name="a.jsonl", **more):
    records = ({"id": event["id"], "label": event["truth"], **more} for event in events)
    project.append(records, f"../labels/{name}")


def spam(project, segment="all"):
    return project.history(f"class = 'spam' AND segment = '{segment}'")


@contextmanager
def registered(project):
    config = load_config(project.config)
    with open_for_writing(config.database) as database:
        yield register_monitors(database, config.monitors, fit_references(config), time.time)[0]


def totals(project):
    with registered(project) as monitor, monitor.database.read() as connection:
        return label_totals(connection, monitor.id, 0)


def export(project, budget, span=(None, None), now=None):
    """The frame of the events that were written."""
    config, written = load_config(project.config), []
    with open_for_writing(config.database) as database:
        now = now or int(time.time())
        export_new(database, config.monitors[0], budget, span, written.append, now)
    return written[0]


def import_text(project, text):
    config, path = load_config(project.config), project.folder / "import.csv"
    path.write_text(text)
    with open_for_writing(config.database) as database:
        return import_labels(database, config.monitors[0], path, int(time.time()))


def as_csv(events):
    return "id,label\n" + "".join(f"{event['id']},{event['truth']}\n" for event in events)
