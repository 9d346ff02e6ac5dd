"""Does each event count once, whatever breaks?

    python -m benchmarks.faults [--source KIND]... [--events N] [--faults N] [--database NAME]
    python -m benchmarks.faults --source rabbitmq-quorum --rabbitmq-server PROGRAM
    python -m benchmarks.faults --workers

Events are fed to a running daemon while faults strike it. Its history must end, bit for bit, as
that of an undisturbed run, and no window may differ from that once it is final. The database is a
private one on a small tmpfs; without root there is no tmpfs, and so no full disk.
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

from testkit.fault_databases import SERVERS
from testkit.faults import Outcome, run_faults, run_workers
from testkit.feeds import FEEDS
from testkit.rabbitmq_server import rabbitmq_server


def report(outcome: Outcome):
    print(f"{'DIFFERS' if outcome.problems else 'The same history'}, {outcome.rows} rows each")
    for (source, kind), total in sorted(outcome.totals.items()):
        print(f"  {source}: {kind} {total:,}")
    print(f"  faults: {dict(outcome.faults)}; {outcome.in_mid_flow} with events in flight")
    print(*outcome.problems, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--source", action="append", choices=FEEDS, help="default: all at once")
    parser.add_argument("--workers", action="store_true", help="three Kafka workers instead")
    parser.add_argument("--database", choices=[*SERVERS, "sqlite"], default="postgresql")
    parser.add_argument("--rabbitmq-server", type=Path, help="start this one, privately")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.workers:
        outcome = run_workers(options.events, options.faults, options.seed)
    else:
        kinds = options.source or list(FEEDS)
        with ExitStack() as stack:
            port = 5672
            if options.rabbitmq_server:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "rabbitmq"
                port = stack.enter_context(rabbitmq_server(options.rabbitmq_server, folder))
            settings = options.events, options.faults, options.database, options.seed
            outcome = run_faults(kinds, *settings, port)
    report(outcome)
    raise SystemExit(bool(outcome.problems))


if __name__ == "__main__":
    main()
