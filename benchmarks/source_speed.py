"""`prevmon run --once` on each queue, against its bare client reading the same messages.

    python -m benchmarks.source_speed [--source KIND]... [--scale X] [--postgresql URL]

Both are whole processes. "Start-up" is a second run that finds nothing to read, and the steady
rate leaves it out on both sides. CPU time is the process's own, without the broker's.
`nats-fetch` is `nats` against a client that uses nats-py's `fetch`.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rig.commit_cost import commit_cost
from testkit.deployment import Deployment, make_events
from testkit.feeds import FEEDS

# Kafka's test cluster keeps 20 MB, so its events repeat their scores and compress well.
EVENTS = {
    "kafka": 3_000_000,
    "redis": 1_000_000,
    "redis-fields": 1_000_000,
    "nats": 500_000,
    "nats-fetch": 500_000,
    "rabbitmq-stream": 200_000,
    "rabbitmq-classic": 200_000,
}
BARE_CLIENT = Path(__file__).with_name("rig") / "bare_client.py"


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float

    def __sub__(self, other):
        return Cost(self.wall - other.wall, self.cpu - other.cpu)


def cost_of(action) -> Cost:
    def now():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return Cost(time.perf_counter(), usage.ru_utime + usage.ru_stime)

    before = now()
    action()
    return now() - before


def compare(kind: str, count: int, folder: Path) -> str:
    is_queue = kind in ("rabbitmq-classic", "rabbitmq-quorum")
    # As dense as the standard load, which has ten million events in five hours.
    events = make_events(count, cycle=0 if is_queue else 200, span=1 + count * 18 // 10_000)
    with FEEDS[kind.removesuffix("-fetch")](folder) as feed:
        source = json.dumps(feed.source() | ({"kind": "nats_fetch"} if "fetch" in kind else {}))

        def bare(messages):
            command = [sys.executable, "-P", BARE_CLIENT, source, str(messages)]
            return cost_of(lambda: subprocess.run(command, check=True, timeout=600))

        feed.publish(events)
        client, client_start = bare(count), bare(0)
        if is_queue:
            feed.publish(events)
        url = f"sqlite:///{folder}/{kind}.db"
        deployment = Deployment(folder / kind, url, {kind: feed.source()}, ids=is_queue)
        ours, our_start = cost_of(deployment.run_once), cost_of(deployment.run_once)
    if (counted := deployment.totals()[kind, "event"]) != count:
        raise RuntimeError(f"{kind}: {counted:,} of {count:,} events were counted")
    steady, client_steady = ours - our_start, client - client_start
    return (
        f"| {kind} | {count:,} | {count / client.wall:,.0f} | {count / ours.wall:,.0f} "
        f"| {client.wall / ours.wall:.2f} | {our_start.wall:.1f} "
        f"| {client_steady.wall / steady.wall:.2f} "
        f"| {1e6 * client_steady.cpu / count:.2f} | {1e6 * steady.cpu / count:.2f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--source",
        action="append",
        choices=[*EVENTS, "rabbitmq-quorum", "none"],
        help="none: only the cost of a commit",
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of events")
    parser.add_argument("--postgresql", default="postgresql+psycopg://postgres@127.0.0.1/test")
    options = parser.parse_args()
    print(
        "| Source | Events | Client, /s | prevmon, /s | Ratio | Start-up, s | Steady ratio "
        "| Client CPU, µs each | prevmon CPU, µs each |\n" + "|---" * 9 + "|"
    )
    with tempfile.TemporaryDirectory(prefix="prevmon-speed-") as folder:
        for kind in options.source or EVENTS:
            if kind != "none":
                count = int(EVENTS.get(kind, 200_000) * options.scale)
                print(compare(kind, count, Path(folder)), flush=True)
        if not options.source or "none" in options.source:
            print(commit_cost(Path(folder), options.postgresql))


if __name__ == "__main__":
    main()
