"""A project with one multi-label monitor, `mail`, whose classes do not exclude each other."""

import json

import numpy as np

from testkit.project import START, Project, draw_scores

RATES = {"toxic": 0.3, "spam": 0.6, "adult": 0.4}
CLASSES = tuple(RATES)
STEP = 600
WINDOW = 'size = "10m", lateness = "0s"'
PLAIN = 'multi_label = true\nfields = { id = "id" }'
_AUDIT_AND_RULES = """
[monitor.labels]
budget = 30
every = "1h"
show = ["region"]
join_for = "1d"
[[monitor.alert]]
kind = "threshold"
class = "spam"
above = 0.1
segment = "all"
[[monitor.alert]]
kind = "misfit"
for = "0s"
segment = "all"
[[monitor.alert]]
kind = "stale"
"""


def tagged_events(steps, start=START, each_step=300, seed=0):
    """With each class's score under `p_`, and its truth under `is_`."""
    rng, count = np.random.default_rng(seed), steps * each_step
    columns = {
        "ts": (start + np.arange(count) * STEP // each_step).tolist(),
        "id": [f"{start}-{index}" for index in range(count)],
        "region": rng.choice(["eu", "us"], count).tolist(),
    }
    for name, rate in RATES.items():
        truth = rng.random(count) < rate
        columns |= {f"p_{name}": draw_scores(truth, rng).tolist(), f"is_{name}": truth.tolist()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_table(path, rows):
    lines = [rows[0].keys(), *(map(str, row.values()) for row in rows)]
    path.write_text("".join(",".join(line) + "\n" for line in lines))


class TaggedProject(Project):
    def write_reference(self):
        rows = [
            {f"label_{name}": int(event[f"is_{name}"]) for name in CLASSES}
            | {f"p_{name}": event[f"p_{name}"] for name in CLASSES}
            for event in tagged_events(2, seed=1)
        ]
        write_table(self.folder / "reference.csv", rows)

    def configure(self, keys=PLAIN, classes=CLASSES, **settings):
        super().configure(WINDOW, keys, classes=classes, **settings)

    def alone(self, name, keys=""):
        """The table of an ordinary monitor of one class, on the same events and reference."""
        return (
            f'[[monitor]]\nname = "{name}"\nclasses = {json.dumps(["no", "yes"])}\n'
            f'reference = "reference.csv"\nreference_fields = {{ label = "label_{name}" }}\n'
            f'window = {{ {WINDOW} }}\nfields = {{ score = "p_{name}", label = "seen_{name}" }}\n'
            f'{keys}\n[[monitor.source]]\nkind = "file"\npath = "events/*"\n'
        )


def audited_tagged_project(folder):
    """It has run, with a standing audit. The scores of `adult` have drifted, and only those."""
    project = TaggedProject(folder, keys=f'{PLAIN}\nsegments = ["region"]', tables=_AUDIT_AND_RULES)
    project.append({**each, "p_adult": 0.4 + each["p_adult"] / 5} for each in tagged_events(3))
    project.run_once()
    return project


def stored(project, table="labels"):
    """By id and class."""
    rows = project.query(
        f"SELECT l.id, c.name, l.label FROM {table} l JOIN classes c "
        "ON c.monitor_id = l.monitor_id AND c.class_index = 1 WHERE l.label IS NOT NULL"
    )
    return {(row["id"], row["name"]): row["label"] for row in rows}
