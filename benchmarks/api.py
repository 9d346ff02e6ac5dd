"""The read side's speed: a week of one series out of ten million rows, and 1,000 segments' scrape.

    python -m benchmarks.api [--rows 10000000] [--database URL]

The rows are synthetic and go straight into the table; the server is a real `prevmon run`.
"""

import argparse
import multiprocessing
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import sqlalchemy as sa

from monitor.config.loading import load_config
from monitor.engine.references import fit_references
from monitor.engine.registration import register_monitors
from monitor.serve.health import Health
from monitor.serve.server import start_server
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.store import monitors, segments
from monitor.store.database import open_for_writing
from monitor.times import format_time

START, STEP, WEEK = 1_735_689_600, 300, 7 * 86_400
PREVMON = Path(sys.executable).with_name("prevmon")
CONFIG = """
[database]
url = "{url}"
[server]
listen = "127.0.0.1:0"
[[monitor]]
name = "mail"
classes = ["ham", "spam"]
reference = "reference.csv"
window = {{ size = "1h", step = "5m" }}
schedule = "1s"
[[monitor.source]]
kind = "file"
path = "events.jsonl"
"""
# One window's rows for every segment, as the daemon writes them: time by time.
INSERT = sa.text("""
INSERT INTO estimates (segment_id, window_end, quantifier, class_index, window_start, recipe_id,
    events, labels, naive, prevalence, lower, upper, fit_pvalue, misfit)
SELECT s.id, :end, 'auto', c.class_index, :start, :recipe, 5000 + s.id, 0,
    :rate + 0.05, :rate + s.id * 1e-5, :rate - 0.02, :rate + 0.04, :rate * 2, :rate / 100
FROM segments s CROSS JOIN classes c
""")


@contextmanager
def filled(folder, url, segment_count, windows):
    folder.mkdir()
    rng = np.random.default_rng(0)
    rows = (
        f"{('ham', 'spam')[n % 2]},{rng.beta(2 + n % 2 * 3, 5 - n % 2 * 3)}" for n in range(2000)
    )
    (folder / "reference.csv").write_text("\n".join(["label,score", *rows]))
    (folder / "events.jsonl").touch()
    path = folder / "config.toml"
    path.write_text(CONFIG.format(url=url))
    config = load_config(path)
    with open_for_writing(config.database) as database:
        (live,) = register_monitors(database, config.monitors, fit_references(config), time.time)
        names = ["all", *(f"region=r{number}" for number in range(1, segment_count))]
        with database.write() as connection:
            segments.note_panes(connection, live.id, dict.fromkeys(names, START))
        for first in range(0, windows, 1000):
            add_windows(live, range(first, min(first + 1000, windows)))
        yield config, live


def add_windows(live, numbers):
    ends = [START + STEP * (number + 1) for number in numbers]
    rates = np.random.default_rng(ends[0]).uniform(0.1, 0.3, len(ends)).tolist()
    rows = [
        {"end": end, "start": end - 3600, "recipe": live.recipe_id, "rate": rate}
        for end, rate in zip(ends, rates, strict=True)
    ]
    with live.database.write() as connection:
        connection.execute(INSERT, rows)
        monitors.note_history_changed(connection, live.id, final_through=ends[-1])


@contextmanager
def daemon(folder):
    log = folder / "log"
    with log.open("w") as file:
        process = subprocess.Popen([PREVMON, "run"], cwd=folder, stderr=file)
    try:
        while not (found := re.search(r"/metrics at (http://\S+)", log.read_text())):
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.1)
        yield found[1]
    finally:
        process.terminate()
        process.wait()


def fetch_times(url, paths):
    """Seconds until the last byte of each answer, and the last answer."""
    seconds = []
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        for path in paths:
            began = time.perf_counter()
            response = client.get(path).raise_for_status()
            seconds.append(time.perf_counter() - began)
    return seconds, response.text


def report(what, seconds):
    median, worst = 1000 * statistics.median(seconds), 1000 * max(seconds)
    print(f"{what:<68}{median:>9.1f}{worst:>9.1f}", flush=True)


def measure_history(folder, url, rows, segment_count=100):
    windows = max(rows // (2 * segment_count), WEEK // STEP + 1)
    with filled(folder, url, segment_count, windows):
        pass
    rng = np.random.default_rng(1)
    paths = [
        f"/api/v1/history?monitor=mail&segment=region=r{rng.integers(1, segment_count)}"
        f"&quantifier=auto&class=spam&since={format_time(since + 1)}"
        f"&until={format_time(since + WEEK)}"
        for since in START + STEP * rng.integers(windows - WEEK // STEP, size=50)
    ]
    with daemon(folder) as address:
        seconds, text = fetch_times(address, paths)
        found = text.count('"window_end"')
        report(f"a week of one series ({found:,} of {windows * 2 * segment_count:,} rows)", seconds)
        report("a scrape of 100 segments", fetch_times(address, ["/metrics"] * 20)[0])
        with slow_clients(address, 20):
            name = "the same, beside 20 clients that ask for 20,000 rows and do not read"
            report(name, fetch_times(address, ["/metrics"] * 20)[0])


@contextmanager
def slow_clients(address, count):
    clients = [socket.socket() for _ in range(count)]
    for client in clients:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.connect(("127.0.0.1", httpx.URL(address).port))
        client.sendall(b"GET /api/v1/history?limit=20000 HTTP/1.1\r\nHost: localhost\r\n\r\n")
    yield
    for client in clients:
        client.close()


def measure_scrape(folder):
    with filled(folder, "sqlite:///prevalence.db", 1000, 20) as (config, live):
        snapshots = SnapshotCache(live.database)

        def refresh():
            began = time.perf_counter()
            snapshots.refresh([live])
            return time.perf_counter() - began

        changed = []
        for number in range(20, 30):
            add_windows(live, [number])
            changed.append(refresh())
        report("a refresh of 1,000 segments, with a new final window", changed)
        report("the same, with nothing new", [refresh() for _ in range(20)])

        server = start_server(config.server, snapshots, lambda: Health(ready=True), time.time)
        done = threading.Event()

        def hold_the_interpreter():
            while not done.is_set():
                sum(number * number for number in range(10_000))

        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as scraper:

            def scrapes():
                return scraper.submit(fetch_times, server.url, ["/metrics"] * 20).result()[0]

            report("a scrape of 1,000 segments", scrapes())
            threading.Thread(target=hold_the_interpreter, daemon=True).start()
            report("the same, while another thread runs pure Python", scrapes())
        done.set()
        server.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--database", default="sqlite:///prevalence.db", help="an empty one")
    arguments = parser.parse_args()
    print(f"{'ms':<68}{'median':>9}{'worst':>9}")
    with tempfile.TemporaryDirectory() as folder:
        measure_scrape(Path(folder) / "scrape")
        measure_history(Path(folder) / "history", arguments.database, arguments.rows)


if __name__ == "__main__":
    main()
