"""Streams and a long-lived evaluation, for the tests of adaptive estimates."""

import json
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.special import softmax

from monitor.config.loading import load_config
from monitor.engine.audit_export import export_new
from monitor.engine.audit_import import import_labels
from monitor.engine.evaluation import Evaluation
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.engine.recompute import recompute_monitor
from monitor.store.database import open_for_writing
from monitor.times import format_time
from testkit.project import START, Project

SIZE = 600
CLASSES = ("ham", "spam", "scam")


def quantifier(method="auto", **keys):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return f'[[monitor.quantifier]]\nmethod = "{method}"\n{lines}'


def at(windows):
    """The time that many window lengths after the start, as history spells it."""
    return format_time(START + round(windows * SIZE))


@dataclass(frozen=True)
class Setup:
    """A monitor's configuration, and the stream that it watches."""

    windows: int = 8
    per_window: int = 150
    steps: int = 1
    """How many steps make a window."""
    classes: int = 2
    segments: tuple = ("region",)
    keys: str = ""
    tables: str = field(default_factory=quantifier)
    labelled: object = None
    """Gives an event's chance of coming with its label. Without it, there is no label field."""
    drifted: object = lambda event: False
    """Whether an event's scores fit no mix of the reference's classes."""

    def project(self, folder, database="sqlite:///prevalence.db"):
        project = Project(folder, database)
        self.write_reference(project)
        self.configure(project)
        return project

    def configure(self, project):
        fields = 'id = "id"' + (', label = "review"' if self.labelled else "")
        project.configure(
            window=f'size = "{SIZE}s", step = "{SIZE // self.steps}s", lateness = "0s"',
            keys=f"segments = {list(self.segments)}\nfields = {{ {fields} }}\n{self.keys}",
            tables=self.tables,
            classes=CLASSES[: self.classes],
        )

    def write_reference(self, project, seed=1):
        rng = np.random.default_rng(seed)
        rows = [
            {"label": CLASSES[label], "region": region} | self._scores(label, rng, False)
            for label in range(self.classes)
            for region in ("eu", "us", "asia")
            for _ in range(200)
        ]
        lines = [rows[0].keys(), *(map(str, row.values()) for row in rows)]
        (project.folder / "reference.csv").write_text("\n".join(map(",".join, lines)))

    def events(self, seed=0):
        """In order. `age` is in window lengths, and `asia` is seen only in the second half."""
        rng, events = np.random.default_rng(seed), []
        for index in range(self.windows * self.per_window):
            age = index / self.per_window
            label = int(rng.integers(1, self.classes)) if rng.random() < 0.3 else 0
            event = {
                "ts": format_time(START + index * SIZE // self.per_window),
                "age": age,
                "id": f"{seed}-{index}",
                "region": ("eu", "us", "asia")[rng.integers(2 if age < self.windows / 2 else 3)],
                "app": ("ios", "web")[rng.integers(2)],
                "truth": CLASSES[label],
            }
            event |= self._scores(label, rng, self.drifted(event))
            if self.labelled and rng.random() < self.labelled(event):
                event["review"] = event["truth"]
            events.append(event)
        return events

    def _scores(self, label, rng, drifted):
        evidence = rng.normal(size=self.classes) + 2.5 * (np.arange(self.classes) == label)
        scores = softmax(evidence * (0.3 if drifted else 2.5)).round(6).tolist()
        if self.classes == 2:
            return {"score": scores[1]}
        return {f"p_{name}": score for name, score in zip(CLASSES, scores, strict=True)}


class Running:
    """What a daemon does with a project, one step at a time and on this thread."""

    def __init__(self, project, database, pipeline):
        self.project, self._database = project, database
        (stages,) = pipeline.stages
        self.monitor, (self._ingest,) = stages.monitor, stages.ingests
        self.stop = threading.Event()
        self.evaluation = self.fresh_evaluation()

    def fresh_evaluation(self):
        return Evaluation(self.monitor, self.stop, afterwards=lambda *_: None)

    def ingest(self, events):
        self.project.append(events)
        self._ingest.run()
        self._ingest.finish()

    def feed(self, events):
        """Returns how many windows were written."""
        self.ingest(events)
        return self.evaluation.run()

    def evaluate_until(self, transactions):
        """Stop after that many of an evaluation's transactions. Returns the windows written."""
        done = []

        def progress(*_):
            done.append(None)
            if len(done) == transactions:
                self.stop.set()

        written = self.evaluation.run(progress=progress)
        self.stop.clear()
        return written

    def recompute(self):
        recompute_monitor(self.monitor, None, None, self.stop)

    def export(self, events, budget, since, until):
        """The true labels, by id, of an audit of that span of window lengths."""
        span, written = (START + since * SIZE, START + until * SIZE), []
        export_new(
            self._database, self.monitor.config, budget, span, written.append, int(time.time())
        )
        truth = {event["id"]: event["truth"] for event in events}
        return {each: truth[each] for each in written[0]["id"]}

    def hand_in(self, labels):
        """As `prevmon audit import` does, with an evaluation of its own."""
        path, config = self.project.folder / "audit.csv", self.monitor.config
        path.write_text("id,label\n" + "".join(f"{key},{label}\n" for key, label in labels.items()))
        return import_labels(self._database, config, path, int(time.time()))


@contextmanager
def running(project):
    config = load_config(project.config)
    prepared = PreparedConfig.of(config, time.time)
    with (
        open_for_writing(config.database) as database,
        closing(Pipeline(prepared, database, time.time, True, threading.Event())) as pipeline,
    ):
        yield Running(project, database, pipeline)


def history_of(setup, events, folder):
    """That of these events, read and evaluated in one go."""
    with running(setup.project(folder)) as run:
        run.feed(events)
    return run.project.history()


@cache
def undisturbed(setup):
    """The history of the setup's own events. Tests share it, so call it before any patching."""
    with tempfile.TemporaryDirectory() as folder:
        return history_of(setup, setup.events(), folder)


def spam(history, segment="all", quantifier="auto"):
    """The rows of one series, by their window's end."""
    wanted = {"segment": segment, "quantifier": quantifier, "class": "spam"}.items()
    return {row["window_end"]: row for row in history if wanted <= row.items()}


def differences(history, expected):
    """The windows whose rows differ in any bit. Far shorter to read than two histories."""
    one, other = ({tuple(row.items()) for row in rows} for rows in (history, expected))
    rows = map(dict, one ^ other)
    return sorted({(row["window_end"], row["segment"], row["quantifier"]) for row in rows})
