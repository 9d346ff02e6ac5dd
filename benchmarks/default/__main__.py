"""The daemon's default estimate, on every real stream in a folder and in simulated cases.

python -m benchmarks.default --data DIR [--quick] [--parts PART ...] [--streams NAME ...]

A stream is a folder at any depth of DIR with meta.json, reference.csv and events.csv.gz.
"""

import argparse
import logging
import multiprocessing
import os
import sys
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl

from benchmarks.default import drift, label_shift, rare, real, small_segments, weights
from benchmarks.default.daemon import Table
from benchmarks.default.figures import Headline, show
from benchmarks.default.runner import Runner
from benchmarks.real_streams import Stream, find_streams
from monitor.errors import UserError

REAL = {
    "unlabelled": real.unlabelled,
    "campaigns": real.campaigns,
    "labelled": real.labelled,
    "segments": real.segments,
}
SIMULATED = {
    "spike": drift.spike,
    "old-labels": drift.old_labels,
    "small-segments": small_segments.small_segments,
    "unlabelled-segment": small_segments.unlabelled_segment,
    "weighted-reference": weights.weighted_reference,
    "exposure": weights.exposure,
    "label-shift": label_shift.label_shift,
    "rare": rare.rare_with_labels,
    "large-windows": rare.large_windows,
    "shrinking": rare.shrinking,
    "reviewers": rare.reviewers,
}
PARTS = REAL | SIMULATED
GROUPS = {"real": list(REAL), "simulated": list(SIMULATED)}


def quantifier_table(text: str) -> Table:
    try:
        return tomllib.loads(f"table = {{ {text} }}")["table"]
    except tomllib.TOMLDecodeError:
        example = 'method = "anchored", memory = 50'
        raise argparse.ArgumentTypeError(f"{text!r} is not TOML such as {example!r}") from None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.default", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR")
    add("--quick", action="store_true", help="about an eighth of the seeds and campaigns")
    add("--parts", nargs="+", choices=[*GROUPS, *PARTS], default=list(GROUPS))
    add("--streams", nargs="+", metavar="NAME", help="default: all")
    add("--quantifier", type=quantifier_table, default="", help="keys of the table to test")
    add("--baseline", type=quantifier_table, default="adapt = false", help="to compare it with")
    add("--labels", nargs="+", type=int, default=[real.LABELS], help="a window, for `labelled`")
    add("--ppi", action="store_true", help="add the peer ppi-python to `labelled`")
    add("--processes", type=int, choices=(1, 2), default=2)
    options = parser.parse_args()
    options.parts = [part for name in options.parts for part in GROUPS.get(name, [name])]
    options.streams = choose_streams(parser, options) if REAL.keys() & options.parts else []
    return options


def choose_streams(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Stream]:
    if options.data is None:
        parser.error("the real streams need --data; or give --parts simulated")
    found = {stream.name: stream for stream in find_streams(options.data)}
    if not found:
        parser.error(f"no folder in {options.data} has meta.json and events.csv.gz")
    if unknown := set(options.streams or ()) - found.keys():
        parser.error(f"no stream {', '.join(sorted(unknown))}; there are {', '.join(found)}")
    return [found[name] for name in options.streams or found]


def main() -> int:
    options = parse_options()
    # The workers inherit these, so that each keeps to about one core.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    context = multiprocessing.get_context("spawn")  # Polars does not survive a fork.
    headlines, refused = [], False
    with ProcessPoolExecutor(
        options.processes, context, initializer=logging.disable, initargs=(logging.WARNING,)
    ) as pool:
        runner = Runner(
            pool,
            options.quantifier,
            options.baseline,
            options.streams,
            options.labels,
            options.ppi,
            options.quick,
        )
        for name in options.parts:
            started = time.monotonic()
            try:
                headlines += PARTS[name](runner)
            except UserError as error:
                print(f"\n{name}: {error}", file=sys.stderr)
                headlines.append(Headline(name, "the daemon refused this part", ""))
                refused = True
            print(f"\n{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    show("Summary", pl.DataFrame(headlines, Headline._fields, orient="row"))
    return int(refused)


if __name__ == "__main__":
    sys.exit(main())
