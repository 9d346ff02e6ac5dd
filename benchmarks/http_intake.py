"""Events a second that the daemon takes over HTTP, in batches of 1,000.

    python -m benchmarks.http_intake [--seconds 5] [--clients 1 16] [--database URL]

Each client posts its next batch when the last is answered. "Bare" is the same server and clients
with a route that only reads the body. CPU time is the daemon's, with its evaluation.
"""

import argparse
import http.client
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from testkit.deployment import make_events
from testkit.http_feed import WRITE_TOKEN, post
from testkit.project import Project

BATCH = 1_000
CASES = {"plain": (False, False), "keys": (False, True), "ids": (True, False), "both": (True, True)}
BARE_SERVER = """
import sys, threading
from fastapi import FastAPI, Request
from monitor.serve.server import Server, bind
app = FastAPI()
@app.post("/api/v1/events")
async def events(request: Request):
    return {"accepted": (await request.body()).count(b"\\n") + 1}
print(Server(app, bind("127.0.0.1", 0)).url, flush=True)
threading.Event().wait()
"""


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def load(url: str, pid: int, clients: int, seconds: float, keys: bool) -> tuple[int, float, str]:
    """The events that were acknowledged, their rate, and the rest of a table's row."""
    events = make_events(100 * BATCH, span=300)
    bodies = [b"\n".join(events[start : start + BATCH]) for start in range(0, len(events), BATCH)]
    run, numbers = uuid.uuid4().hex[:4], itertools.count()

    def client(_) -> list[float]:
        connection, waits = http.client.HTTPConnection(urlsplit(url).netloc), []
        while time.perf_counter() < began + seconds:
            number = next(numbers)
            body = bodies[number % len(bodies)].replace(b'"e', f'"{run}-{number}-'.encode())
            sent = time.perf_counter()
            status, answer = post(connection, body, key=f"{run}-{number}" if keys else None)
            if status != 200 or json.loads(answer)["accepted"] != BATCH:
                raise RuntimeError(f"{status}: {answer.decode()}")
            waits.append(time.perf_counter() - sent)
        return waits

    began, cpu = time.perf_counter(), cpu_seconds(pid)
    with ThreadPoolExecutor(clients) as threads:
        waits = [wait for own in threads.map(client, range(clients)) for wait in own]
    count, cpu = BATCH * len(waits), cpu_seconds(pid) - cpu
    rate = count / (time.perf_counter() - began)
    median, p99 = (1e3 * statistics.quantiles(waits, n=100)[index] for index in (49, 98))
    return count, rate, f"{rate:,.0f} | {count / cpu:,.0f} | {median:.0f} ms | {p99:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--case", choices=CASES, nargs="+", default=list(CASES))
    parser.add_argument("--database", default="sqlite:///prevalence.db", help="an empty one")
    options = parser.parse_args()
    print("| Case | Clients | Events/s | Events per CPU second | Median | 99% | Of bare |")
    print("|---|---|---|---|---|---|---|")
    bare = {}
    with subprocess.Popen([sys.executable, "-c", BARE_SERVER], stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().decode().strip()
            for clients in options.clients:
                _, bare[clients], row = load(url, server.pid, clients, options.seconds / 2, False)
                print(f"| bare | {clients} | {row} | 1 |", flush=True)
        finally:
            server.kill()
    for case in options.case:
        ids, keys = CASES[case]
        with tempfile.TemporaryDirectory() as folder:
            project = Project(
                folder,
                options.database,
                window='size = "1h", step = "5m"',
                keys='segments = ["region"]\n' + 'fields = { id = "id" }' * ids,
                source='source = [{ kind = "http" }]',
                schedule="15s",
                server_keys=f'write_token = "{WRITE_TOKEN}"',
            )
            with project.daemon() as daemon:
                total = project.total()
                for clients in options.clients:
                    arguments = daemon.url, daemon.process.pid, clients, options.seconds, keys
                    count, rate, row = load(*arguments)
                    total += count
                    print(
                        f"| {case} | {clients} | {row} | {rate / bare[clients]:.2f} |", flush=True
                    )
                if project.total() != total:
                    raise RuntimeError(f"{total:,} acknowledged, {project.total():,} stored")


if __name__ == "__main__":
    main()
