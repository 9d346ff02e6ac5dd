"""A folder with a configuration, the events to feed it, and `prevmon` processes that run on it."""

import json
import re
import subprocess
import sys
import urllib.request
from collections import Counter
from pathlib import Path

import httpx
import numpy as np
import sqlalchemy as sa

from testkit.http_feed import WRITE_TOKEN
from testkit.servers import wait_until

PREVMON = str(Path(sys.executable).with_name("prevmon"))
START = 1_767_225_600


def _scores(labels, rng):
    return 1 / (1 + np.exp(-2 * rng.normal(2 * labels - 1.0)))


def make_events(
    count: int, seed=0, bad_every=0, cycle=0, span=5 * 3_600, start=START, first_id=0
) -> list[bytes]:
    """Over `span` seconds, in ten regions. With `cycle`, there are no ids and the scores repeat."""
    rng = np.random.default_rng(seed)
    distinct = cycle or count
    scores = _scores(rng.random(distinct) < 0.2, rng).round(4).tolist()
    regions = rng.integers(10, size=distinct).tolist()
    times = np.datetime_as_string(np.arange(start, start + span).astype("datetime64[s]")).tolist()
    events = [
        f'{{"ts":"{times[i * span // count]}Z","score":{scores[i % distinct]},'
        f'"region":"r{regions[i % distinct]}"{"" if cycle else _id(first_id + i)}}}'.encode()
        for i in range(count)
    ]
    if bad_every:
        events[::bad_every] = [event[:20] for event in events[::bad_every]]
    return events


def _id(number: int) -> str:
    return f',"id":"e{number}"'


def _toml(value) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_toml(inner)}' for key, inner in value.items()) + "}"
    return json.dumps(value)


class Deployment:
    """One monitor for each of `sources`, by name. `direct_url` looks past any proxy."""

    def __init__(
        self, folder: Path, url: str, sources: dict, direct_url=None, ids=True, keys="", clock=None
    ):
        """`keys` go into each [[monitor]]. The workers run on `clock`, a ShiftedClock, if given."""
        self.folder, self._clock = folder, clock
        folder.mkdir()
        labels = np.arange(2_000) % 2
        scores = _scores(labels, np.random.default_rng(1))
        rows = "".join(f"{y},{s:.6f}\n" for y, s in zip(labels, scores, strict=True))
        (folder / "reference.csv").write_text("label,score\n" + rows)
        monitors = "".join(
            f'[[monitor]]\nname = "{name}"\nclasses = ["0", "1"]\nreference = "reference.csv"\n'
            'segments = ["region"]\nwindow = { size = "1h", step = "5m", lateness = "15m" }\n'
            f'schedule = "3s"\nfields = {_toml({"id": "id"} if ids else {})}\n'
            f"source = [{_toml(source)}]\n{keys}\n"
            for name, source in sources.items()
        )
        (folder / "config.toml").write_text(
            f'[database]\nurl = "{url}"\ntakeover_after = "5s"\n'
            f'[server]\nlisten = "127.0.0.1:0"\nwrite_token = "{WRITE_TOKEN}"\n{monitors}'
        )
        self.look_through(direct_url or url)
        self._workers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.kill()

    def look_through(self, url: str):
        self._engine = sa.create_engine(url, poolclass=sa.NullPool)

    def run_once(self):
        done = subprocess.run([PREVMON, "run", "--once"], cwd=self.folder, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())

    def start(self) -> "Worker":
        self._workers.append(Worker(self.folder, len(self._workers), self._clock))
        return self._workers[-1]

    def logs(self) -> str:
        return "".join(f"{worker.log.name}:\n{worker.log.read_text()}" for worker in self._workers)

    def query(self, statement: str) -> list:
        with self._engine.connect() as connection:
            return connection.execute(sa.text(statement)).all()

    def totals(self) -> Counter:
        """By monitor and kind: event, reject, duplicate, gap."""
        rows = self.query(
            "SELECT name, kind, SUM(total) FROM counts "
            "JOIN monitors ON monitors.id = monitor_id GROUP BY name, kind"
        )
        return Counter({(name, kind): int(total) for name, kind, total in rows})

    def history(self, monitor: str, where: str = "1 = 1") -> set[tuple]:
        columns = "segment, class, window_end, events, prevalence, lower, upper, fit_pvalue, naive"
        rows = self.query(
            f"SELECT {columns}, final FROM prevalence_history "
            f"WHERE monitor = '{monitor}' AND {where}"
        )
        return set(map(tuple, rows))


class Worker:
    def __init__(self, folder: Path, number: int, clock=None):
        self.log = folder / f"worker-{number}.log"
        command = [*(clock.command if clock else [PREVMON]), "run"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def address(self) -> str:
        """Waits until it has one."""

        def announced():
            if self.process.poll() is not None:
                raise RuntimeError(f"the daemon has ended:\n{self.log.read_text()}")
            return self.announced_address()

        return wait_until(announced, "the daemon to start")

    def announced_address(self) -> str | None:
        found = re.search(r"/metrics at (http://\S+)", self.log.read_text())
        return found and found[1]

    def is_ready(self) -> bool:
        return httpx.get(f"{self.address()}/readyz", timeout=60, trust_env=False).is_success

    def estimates(self) -> list[str]:
        with urllib.request.urlopen(f"{self.address()}/metrics", timeout=60) as response:
            lines = response.read().decode().splitlines()
        return sorted(line for line in lines if line.startswith("prevmon_prevalence"))

    def kill(self):
        self.process.kill()
        self.process.wait()
