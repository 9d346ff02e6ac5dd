"""The segments that comparisons name on the real streams, checked against the true labels.

python -m benchmarks.stream_findings --data DIR
"""

import argparse
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks.real_streams import find_streams, read
from monitor.estimation.event_set import assess_sets
from monitor.events.batch import Batch, Categorical
from monitor.reports.comparison import compare_sets
from testkit.differences import Rows, fit
from testkit.panes import summarise

FEWEST_EVENTS = 100
ONE_STEP = 10**9


def periods(stream, reference, rng, shuffle):
    """Each window's event sets, and each segment's true counts by class."""
    frame, scores, truth = read(stream.folder / "events.csv.gz", stream.classes)
    classes, windows = len(stream.classes), frame["ts"].dt.epoch("s").to_numpy() // stream.window
    windows = rng.permutation(windows) if shuffle else windows
    for window in np.unique(windows):
        if (kept := windows == window).sum() < FEWEST_EVENTS:
            continue
        fields, names, counts = {}, {}, {}
        for field in stream.segments:
            values, codes = np.unique(frame[field].filter(kept).to_numpy(), return_inverse=True)
            fields[field] = Categorical(codes, values.tolist())
            names[field] = [f"{field}={value}" for value in values]
            for code, name in enumerate(names[field]):
                counts[name] = np.bincount(truth[kept][codes == code], minlength=classes)
        own = scores[kept, 1] if classes == 2 else scores[kept]
        batch = Batch(np.arange(kept.sum()), own, None, fields)
        panes = summarise(batch, ONE_STEP, "count", classes, names, [])
        yield assess_sets(reference, {name: pane for (name, _), pane in panes.items()}), counts


def tally(stream, rng, shuffle):
    reference = fit(Rows(*read(stream.folder / "reference.csv", stream.classes)[1:]))
    found = Counter()
    for (against, before), (these, after) in pairwise(periods(stream, reference, rng, shuffle)):
        rows = compare_sets(reference, these, against).rows
        rows = [r for r in rows if r["finding"] and (len(stream.classes) > 2 or r["class"] == "c1")]
        found.update(comparisons=1, naming=bool(rows))
        for row in (row for row in rows if row["finding"] != "mix"):
            now, then = (each[row["segment"]] for each in (after, before))
            change = (now / now.sum() - then / then.sum())[int(row["class"][1:])]
            found.update(of_rate=1, right=bool(change * row["from_rate"] > 0))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    rng = np.random.default_rng(0)
    print(
        "| Stream | Comparisons | With a finding | When shuffled | Findings of rate | "
        "In the true direction |\n|---|--:|--:|--:|--:|--:|"
    )
    for stream in find_streams(parser.parse_args().data / "streams"):
        if stream.segments:
            own, shuffled = (tally(stream, rng, shuffle) for shuffle in (False, True))
            cells = own["comparisons"], own["naming"], shuffled["naming"], own["of_rate"]
            print(f"| {stream.name} | {' | '.join(map(str, cells))} | {own['right']} |", flush=True)
