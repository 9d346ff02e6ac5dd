"""Does each event count once, whatever breaks?

    python -m benchmarks.faults [--source KIND]... [--events N] [--faults N] [--database sqlite]
    python -m benchmarks.faults --workers

Events are fed to a running daemon while faults strike it. Its history must end, bit for bit, as
that of an undisturbed run, and no window may differ from that once it is final. The database is a
private one on a small tmpfs; without root there is no tmpfs, and so no full disk.
"""

import argparse

from testkit.faults import Outcome, run_faults, run_workers
from testkit.feeds import FEEDS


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
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.workers:
        outcome = run_workers(options.events, options.faults, options.seed)
    else:
        kinds = options.source or list(FEEDS)
        outcome = run_faults(kinds, options.events, options.faults, options.database, options.seed)
    report(outcome)
    raise SystemExit(bool(outcome.problems))


if __name__ == "__main__":
    main()
