"""Each window of the real streams against the one before it, with and without labels.

python -m benchmarks.stream_differences --data DIR
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.differences import plain_tables, show
from benchmarks.real_streams import find_streams, read, tumbling
from monitor.estimation.adaptation import Earlier, Past
from monitor.estimation.difference import differences
from monitor.estimation.difference.from_scores import Votes, from_scores
from monitor.estimation.difference.sides import Scales, Side
from monitor.estimation.event_set import assess_sets
from monitor.estimation.recipe import RECENT_SPANS
from testkit.differences import Rows, fit, panes_of

FEWEST_EVENTS = 100
LABELS = (0, 20, 100)


def in_turn(reference, windows):
    """Each window's event set, which has learned from those before it."""
    sets = []
    for pane in panes_of(windows):
        spans = [(age, own.assessment.evidence) for age, own in enumerate(sets[::-1], 1)]
        labelled = [span for span in spans if span[1]["q", ""].labels]
        earlier = Earlier(spans[:RECENT_SPANS], labelled[:RECENT_SPANS])
        past = Past(lambda _, earlier=earlier: earlier)
        sets.append(assess_sets(reference, {"all": pane}, past=past)["all"])
    return sets


def unwidened(reference, pairs):
    """The intervals under label shift, whatever contradicts it."""
    sides = [tuple(Side.of(reference, "q", side) for side in pair) for pair in pairs]
    scales = Scales(reference, "q", 1.96)
    votes = [Votes.of(pair, scales, slice(None)) for pair in sides]
    return from_scores(sides, votes, slice(None), 1.96)


def of_stream(stream, rng):
    reference = fit(Rows(*read(stream.folder / "reference.csv", stream.classes)[1:]))
    windows = tumbling(stream.folder / "events.csv.gz", stream.classes, stream.window // 3600)
    windows = [Rows(*own) for own in windows if len(own[1]) >= FEWEST_EVENTS]
    shares = [np.bincount(w.truth, minlength=len(stream.classes)) / len(w.truth) for w in windows]
    for count in LABELS:
        sets = in_turn(reference, [window.labelled(rng, count) for window in windows])
        pairs = list(zip(sets[1:], sets, strict=False))
        shifted = unwidened(reference, pairs)
        found = zip(differences(reference, "q", pairs), np.diff(shares, axis=0), strict=True)
        for index, (own, truth) in enumerate(found):
            plain = shifted.row(index)
            yield {
                "labels": count,
                "stream": stream.name,
                "error": np.abs(own.difference - truth).mean(),
                "holds": ((own.lower <= truth) & (truth <= own.upper)).mean(),
                "width": (own.upper - own.lower).mean(),
                "wrong sign": (
                    (own.lower > 0) & (truth <= 0) | (own.upper < 0) & (truth >= 0)
                ).mean(),
                "hedged": own.basis == "hedged",
                "unwidened holds": ((plain.lower <= truth) & (truth <= plain.upper)).mean(),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    streams, rng = find_streams(parser.parse_args().data / "streams"), np.random.default_rng(0)
    plain_tables()
    rows = [row for stream in streams for row in of_stream(stream, rng)]
    table = show(
        "In points and percent", sorted(rows, key=lambda r: r["labels"]), ["labels", "stream"]
    )
    print(table.group_by("labels", maintain_order=True).agg(pl.exclude("stream").mean()))
