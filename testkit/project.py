"""A user's folder, with a configuration, a reference and events, and ways to run prevmon on it."""

import json
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.loading import load_config
from monitor.engine.once import run_once
from monitor.store.database import open_for_reading
from monitor.times import format_time

PREVMON = str(Path(sys.executable).with_name("prevmon"))
START = 1_767_225_600  # 2026-01-01T00:00:00Z
FILE_SOURCE = '[[monitor.source]]\nkind = "file"\npath = "events/*"'


def draw_scores(labels, rng, separation=2.0):
    """Calibrated scores, for a balanced prior, of a classifier that often errs."""
    evidence = rng.normal((np.asarray(labels) - 0.5) * separation)
    return (1 / (1 + np.exp(-separation * evidence))).round(6)


def make_events(count, seconds, rate=0.2, start=START, seed=0, regions=("eu", "us")):
    """Evenly spaced events, with their true class under `truth`."""
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < rate
    scores = draw_scores(labels, rng).tolist()
    places = rng.integers(len(regions), size=count)
    return [
        {
            "ts": format_time(start + index * seconds / count),
            "score": scores[index],
            "region": regions[places[index]],
            "id": f"{seed}-{start}-{index}",
            "truth": "spam" if labels[index] else "ham",
        }
        for index in range(count)
    ]


def wait_for(condition, what="the condition", seconds=90):
    """The first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Project:
    """One monitor, `mail`, with the classes ham and spam."""

    def __init__(self, folder, database="sqlite:///prevalence.db", **settings):
        self.folder = Path(folder)
        self.config = self.folder / "config.toml"
        self.database = database
        (self.folder / "events").mkdir(parents=True, exist_ok=True)
        self.write_reference()
        self.configure(**settings)

    def configure(
        self,
        window='size = "10m", step = "5m", lateness = "0s"',
        keys="",
        source=FILE_SOURCE,
        tables="",
        classes=("ham", "spam"),
        schedule="1s",
        database_keys="",
        server_keys="",
    ):
        """`keys` go into [[monitor]], and `tables` at the end of the file."""
        self.config.write_text(
            f'[database]\nurl = "{self.database}"\n{database_keys}\n'
            f'[server]\nlisten = "127.0.0.1:0"\n{server_keys}\n'
            f'[[monitor]]\nname = "mail"\nclasses = {json.dumps(list(classes))}\n'
            f'reference = "reference.csv"\nschedule = "{schedule}"\nwindow = {{ {window} }}\n'
            f"{keys}\n{source}\n{tables}\n"
        )

    def write_reference(self, rows=2000, seed=1, separation=2.0):
        labels = np.arange(rows) % 2
        scores = draw_scores(labels, np.random.default_rng(seed), separation)
        lines = (f"{('ham', 'spam')[y]},{s}\n" for y, s in zip(labels, scores, strict=True))
        (self.folder / "reference.csv").write_text("label,score\n" + "".join(lines))

    def append(self, events, name="a.jsonl"):
        """Events are dicts, or lines of text."""
        with (self.folder / "events" / name).open("a") as file:
            file.writelines((e if isinstance(e, str) else json.dumps(e)) + "\n" for e in events)

    def run_once(self, clock=time.time):
        """In this process, which spares the start-up."""
        run_once(load_config(self.config), clock)

    def command(self, *arguments, **options):
        return subprocess.run(
            [PREVMON, *arguments], cwd=self.folder, capture_output=True, text=True, **options
        )

    def query(self, statement):
        with (
            open_for_reading(load_config(self.config).database) as database,
            database.read() as connection,
        ):
            return [dict(row) for row in connection.execute(sa.text(statement)).mappings()]

    def history(self, where="1 = 1"):
        """The rows of the SQL view, spelt alike for every database."""
        rows = self.query(f"SELECT * FROM prevalence_history WHERE {where}")
        for row in rows:
            row["final"] = bool(row["final"])
            for column in ("window_start", "window_end"):
                row[column] = str(row[column])[:19].replace(" ", "T") + "Z"
        key = ("monitor", "segment", "window_end", "quantifier", "class")
        return sorted(rows, key=lambda row: [row[column] for column in key])

    def total(self, kind="event"):
        rows = self.query(f"SELECT total FROM counts WHERE kind = '{kind}'")
        return sum(row["total"] for row in rows)

    @contextmanager
    def daemon(self, *arguments, **options):
        """`prevmon run`, ready. Killed at the end if it still runs."""
        daemon = Daemon(self.folder, arguments or ("run",), **options)
        try:
            daemon.wait_until_ready()
            yield daemon
        finally:
            daemon.process.kill()
            daemon.process.wait()


class Daemon:
    def __init__(self, folder, arguments, **options):
        self._log = folder / f"daemon-{time.monotonic_ns()}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [PREVMON, *arguments], cwd=folder, stdout=log, stderr=log, **options
            )
        self.url = None

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_ready(self):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"/metrics at (http://\S+)", self.log)

        self.url = wait_for(address, "the daemon to start")[1]

    def get(self, path):
        """The status and the body."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        """The value of the first sample with these labels, or None. Write `class_` for class."""
        wanted = {key.rstrip("_"): value for key, value in labels.items()}
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for sample in family.samples:
                if sample.name == name and wanted.items() <= sample.labels.items():
                    return sample.value
        return None

    def stop(self):
        """The exit status after SIGTERM."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)
