"""Feed a daemon events and labels in a random order while it is killed, and compare the history."""

import random
import time
from dataclasses import dataclass
from pathlib import Path

from testkit.project import START, Project, make_events, wait_for

_SETTINGS = {
    "window": 'size = "10m", step = "5m", lateness = "0s"',
    "keys": 'segments = ["region"]\nfields = { id = "id" }',
    "tables": '[monitor.labels]\njoin_for = "30d"\n'
    '[[monitor.labels.source]]\nkind = "file"\npath = "labels/*"',
}
_EVENTS, _LABELS = "a.jsonl", "../labels/a.jsonl"


@dataclass
class Outcome:
    same_history: bool
    rows: int
    labels: int
    kills_with_work_left: int


def _records(count, rng):
    """Events, and for one in ten a label. Some are corrected, repeated or carry their event."""
    events = make_events(count, 3_600)
    labels = []
    for event in events[::10]:
        label = {"id": event["id"], "label": event["truth"], "labelled_at": START + 86_400}
        labels.append(label | event if rng.random() < 0.1 else label)
        if rng.random() < 0.2:
            labels.append(label | {"label": rng.choice(["ham", "spam"]), "labelled_at": START})
        if rng.random() < 0.1:
            labels.append(label)
    return [(_EVENTS, event) for event in events] + [(_LABELS, label) for label in labels]


def _project(folder, *database):
    project = Project(folder, *database, **_SETTINGS)
    (project.folder / "labels").mkdir()
    return project


def _append(project, records):
    for name in (_EVENTS, _LABELS):
        project.append([record for to, record in records if to == name], name)


def run_kills(folder: Path, database_url: str, events: int, kills: int, seed: int = 0) -> Outcome:
    rng = random.Random(seed)
    records = _records(events, rng)
    calm, struck = _project(folder / "calm"), _project(folder / "struck", database_url)
    _append(calm, records)
    calm.run_once()
    rng.shuffle(records)
    portion, written, with_work_left = len(records) // (3 * kills + 1), 0, 0

    def write_more():
        nonlocal written
        _append(struck, records[written : written + portion])
        written += portion

    def is_stored():
        return struck.total() + struck.total("label") == written

    for _ in range(kills):
        write_more()
        with struck.daemon():
            wait_for(is_stored, "the records to be stored")
            for _ in range(2):
                write_more()
                time.sleep(rng.uniform(0, 0.6))
        behind = struck.query("SELECT 1 FROM monitors WHERE revision <> evaluated_revision")
        with_work_left += bool(behind) or not is_stored()
    _append(struck, records[written:])
    struck.run_once()
    history = calm.history()
    same = struck.history() == history and struck.total("label") == calm.total("label")
    return Outcome(same, len(history), calm.total("label"), with_work_left)
