"""A project with a standing audit, whose events wait for reviewers."""

from contextlib import contextmanager

import sqlalchemy as sa

from testkit.project import START, Project, make_events
from tests.serve.served import HOUR, serving

WRITE_TOKEN = "write-token"
WRITER = {"Authorization": f"Bearer {WRITE_TOKEN}"}
BUDGET = 30
LINK = 'link = "https://admin.example/items/{id}"'


def audited_project(folder, keys=LINK, change=lambda event: event, **settings):
    """An hour of events with drifted scores. Half are spam, and their text tells the truth."""
    audit = f'[monitor.labels]\nbudget = {BUDGET}\nevery = "1h"\nshow = ["text"]\n{keys}\n'
    project = Project(
        folder,
        window='size = "1h", lateness = "0s"',
        keys='fields = { id = "id" }',
        tables=audit,
        **settings,
    )
    events = make_events(2000, HOUR, 0.5) + make_events(50, 60, start=START + HOUR, seed=1)
    project.append(
        change({**event, "score": event["score"] ** 3, "text": f"This is {event['truth']}"})
        for event in events
    )
    project.run_once()
    return project


@contextmanager
def reviewing(project, **server_keys):
    """The server, with a client that sends the write token."""
    with serving(project, write_token=WRITE_TOKEN, **server_keys) as served:
        served.client.headers.update(WRITER)
        yield served


def with_write_token(project):
    """For `project.daemon`."""
    keys = f'[server]\nwrite_token = "{WRITE_TOKEN}"\n'
    project.config.write_text(project.config.read_text().replace("[server]\n", keys))
    return project


def truth(event):
    return event["fields"]["text"].split()[-1]


def stored_labels(served):
    """By id: the label of each drawn event that has one, and its reviewer."""
    names = [*served.monitors[0].config.classes, "cannot tell"]
    query = sa.text("SELECT id, label, reviewer FROM audit_events WHERE label IS NOT NULL")
    with served.database.read() as connection:
        return {row.id: (names[row.label], row.reviewer) for row in connection.execute(query)}
