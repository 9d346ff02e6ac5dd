"""What one daemon with many monitors takes, under the usual limit of 1,024 descriptors.

python -m benchmarks.many_monitors --monitors 100 --files 10 --database postgresql
"""

import argparse
import os
import resource
import tempfile
import time
from collections import Counter
from pathlib import Path

import sqlalchemy as sa

from testkit.databases import KINDS, SERVERS, fresh_database
from testkit.project import START, Project, make_events

EVENTS_PER_FILE = 10
MONITOR = """
[[monitor]]
name = "m{number}"
classes = ["ham", "spam"]
reference = "reference.csv"
schedule = "{schedule}"
window = {{ size = "10m", step = "5m", lateness = "0s" }}
[[monitor.source]]
kind = "file"
path = "events/*"
"""
CONNECTIONS = {
    "postgresql": "SELECT count(*) FROM pg_stat_activity WHERE datname = :name",
    "mariadb": "SELECT count(*) FROM information_schema.processlist WHERE db = :name",
}
EVALUATED = "SELECT count(*) AS n FROM monitors WHERE evaluated_through >= {}"


def limit_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


def usage(pid, kind, url):
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    found = Counter(descriptors=len(os.listdir(f"/proc/{pid}/fd")), threads=int(status["Threads"]))
    found["megabytes"] = int(status["VmHWM"].split()[0]) >> 10
    if kind in SERVERS:
        with sa.create_engine(SERVERS[kind], poolclass=sa.NullPool).connect() as server:
            name = {"name": sa.make_url(url).database}
            found["connections"] = server.scalar(sa.text(CONNECTIONS[kind]), name)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--monitors", type=int, default=40)
    parser.add_argument("--files", type=int, default=40)
    parser.add_argument("--database", choices=KINDS, default="sqlite")
    parser.add_argument("--schedule", default="10s")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, fresh_database(options.database) as url:
        others = (MONITOR.format(number=n, **vars(options)) for n in range(1, options.monitors))
        project = Project(folder, url, schedule=options.schedule, tables="".join(others))
        peak = Counter()
        with project.daemon(preexec_fn=limit_descriptors) as daemon:
            for turn in range(2):
                start, began = START + 600 * turn, time.monotonic()
                for file in range(options.files):
                    events = make_events(EVENTS_PER_FILE, 600, start=start, seed=file)
                    project.append(events, f"{file}.jsonl")
                expected = (turn + 1) * options.monitors * options.files * EVENTS_PER_FILE
                while (
                    project.total() < expected
                    or project.query(EVALUATED.format(start + 600))[0]["n"] < options.monitors
                ):
                    if time.monotonic() > began + 300:
                        raise TimeoutError(daemon.log)
                    peak |= usage(daemon.process.pid, options.database, url)
                    time.sleep(1)
                print(f"{project.total():,} of {expected:,} events, all evaluated", end=" ")
                print(f"after {time.monotonic() - began:.0f} s")
            probes = [daemon.get(path)[0] for path in ("/healthz", "/readyz")]
            status = daemon.stop()
        print("at most:", ", ".join(f"{count} {name}" for name, count in peak.items()))
        errors = [line for line in daemon.log.splitlines() if " ERROR " in line]
        tracebacks = daemon.log.count("Traceback")
        print(
            f"probes {probes}, exit status {status}, {len(errors)} errors, {tracebacks} tracebacks"
        )
        print(*errors[:5], sep="\n")


if __name__ == "__main__":
    main()
