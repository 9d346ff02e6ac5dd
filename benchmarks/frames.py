"""Time and memory of `monitor.estimate` and `monitor.compare`, each case in a process of its own.

python -m benchmarks.frames [--rows N] [--only CASE ...]

The peak of memory is read from Linux's /proc.
"""

import argparse
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import monitor
from testkit.project import START, draw_scores

DAYS = 30
REGIONS = np.array([f"region-{number}" for number in range(10)], dtype=object)
DAILY = {"window": "1d", "by": "region"}
CASES = {
    "whole": ("polars", "estimate", {}),
    "daily": ("polars", "estimate", DAILY),
    "daily-pandas": ("categorical", "estimate", DAILY),
    "daily-objects": ("objects", "estimate", DAILY),
    "sliding": ("polars", "estimate", DAILY | {"step": "1h"}),
    "compare": ("polars", "compare", {"by": "region", "against": REGIONS[0]}),
}


def events_of(form, rows):
    random = np.random.default_rng(0)
    times = (
        np.datetime64(START, "s")
        + np.arange(rows) * np.timedelta64(DAYS * 86_400_000, "ms") // rows
    )
    columns = {"ts": times, "score": draw_scores(random.random(rows) < 0.1, random)}
    regions = random.integers(len(REGIONS), size=rows)
    if form == "polars":
        return pl.DataFrame(columns).with_columns(region=pl.Series(list(REGIONS)).gather(regions))
    import pandas as pd

    region = pd.Categorical.from_codes(regions, REGIONS)
    return pd.DataFrame(columns).assign(
        region=region.astype(object) if form == "objects" else region
    )


def megabytes(measure):
    return int(re.search(rf"{measure}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def run(case, rows):
    form, name, keywords = CASES[case]
    labels = np.arange(2_000) % 2
    reference = pl.DataFrame(
        {"score": draw_scores(labels, np.random.default_rng(1)), "label": labels}
    )
    events, function = events_of(form, rows), getattr(monitor, name)
    warnings.simplefilter("ignore", monitor.EstimateWarning)
    function(events[:1_000], reference, **keywords)  # Loads what is imported on first use.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    before, started = megabytes("VmRSS"), time.process_time()
    result = function(events, reference, **keywords)
    seconds, grown = time.process_time() - started, megabytes("VmHWM") - before
    return f"{case}: {len(result):,} rows, {seconds:.1f} s of CPU, {grown:.0f} MB more at the peak"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    for case in arguments.only:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            print(process.submit(run, case, arguments.rows).result(), flush=True)


if __name__ == "__main__":
    main()
