"""Simulated differences: how often the interval holds, and how often a difference is found.

python -m benchmarks.differences [--runs 1000] [PART ...]
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy.special import logsumexp, ndtr, softmax

from monitor.estimation.difference import differences
from testkit.differences import Classifier, Rows, compare, fit, holds, sets_of

CLASSIFIERS = {"scores": Classifier.scoring(), "verdicts": Classifier.verdicts(0.85, 0.95)}
REFERENCES = (100, 1_000, 10_000)
RATES = (0.001, 0.05, 0.5, 0.9)
EVENTS = (300, 10_000, 1_000_000)


def plain_tables():
    pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=140, tbl_formatting="ASCII_MARKDOWN")
    pl.Config(tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True, float_precision=3)


def show(title, rows, keys):
    """The mean of each other column, in percent or points."""
    frame = pl.DataFrame(rows, infer_schema_length=None)
    table = frame.group_by(keys, maintain_order=True).agg(pl.all().mean() * 100)
    print(f"\n{title}\n{table}", flush=True)
    return table


def figures(found, truth, column=1):
    return {
        "holds": holds(found, truth, column),
        "width": found.upper[column] - found.lower[column],
        "adds up": np.allclose(found.difference, found.prevalence - found.against, 0, 1e-12),
        "hedged": found.basis == "hedged",
        "on labels": found.basis == "labels",
    }


def coverage(classifier, sizes, rng, runs):
    """Every run has a reference of its own. A change is of half the rarer class's rate."""
    cells = list(product(RATES, EVENTS))
    changes = {rate: (0.0, min(rate, 1 - rate) / 2) for rate in RATES}
    tested = [(rate, events, change) for rate, events in cells for change in changes[rate]]
    for size in sizes:
        rows = []
        for _ in range(runs):
            reference = fit(classifier.reference(rng, size))
            sides = [classifier.counted(rng, events, rate) for rate, events in cells]
            sides += [classifier.counted(rng, n, rate + change) for rate, n, change in tested]
            sets = sets_of(reference, sides)
            pairs = [(own, sets[index // 2]) for index, own in enumerate(sets[len(cells) :])]
            for cell, found in zip(tested, differences(reference, "q", pairs), strict=True):
                place = dict(
                    zip(("rate", "events", "change"), map("{:g}".format, cell), strict=True)
                )
                rows.append(place | figures(found, cell[2]))
        table = show(f"{size:,} reference rows", rows, ["rate", "events", "change"])
        held = table["holds"]
        print(f"Holds {held.min():.1f} to {held.max():.1f}%, {held.mean():.1f}% on average.")
        print(f"Adds up in {table['adds up'].mean():.1f}%.", flush=True)


def rare(rng, runs):
    """A rate of 0.1% and a classifier that is seldom wrong, so that few events are flagged."""
    judge, rows = Classifier.verdicts(0.9, 0.999), []
    cells = list(product((0.0, 0.001), (300, 3_000, 30_000, 1_000_000)))
    for size in 100, 10_000:
        for _ in range(runs):
            reference = fit(judge.reference(rng, size))
            pairs = [[judge.counted(rng, n, r) for r in (0.001 + d, 0.001)] for d, n in cells]
            for (change, events), found in zip(cells, compare(reference, pairs), strict=True):
                place = {"rows": size, "change": change, "events": events}
                rows.append(place | figures(found, change))
    show("Few flagged events", rows, ["rows", "change", "events"])


def power(rng, runs):
    """80.9% against 85.8%, with as many events as give the raw verdicts p = 0.003 on average."""
    judge, rates, rows = Classifier.verdicts(), (0.858, 0.809), []
    shares = 0.1 + 0.8 * np.array(rates)
    events = round(2.968**2 * (shares * (1 - shares)).sum() / np.ptp(shares) ** 2)
    for _ in range(runs):
        reference = fit(judge.rows(rng, 150, 0.83))
        pairs = [[judge.counted(rng, events, rate) for rate in rates] for _ in range(2)]
        sets = sets_of(reference, [side for pair in pairs for side in pair])
        for these, against in zip(sets[::2], sets[1::2], strict=True):
            (found,) = differences(reference, "q", [(these, against)])
            first, second = these.assessment.naive[1], against.assessment.naive[1]
            pooled = (first + second) / 2
            raw = 2 * ndtr(-abs(first - second) / np.sqrt(2 * pooled * (1 - pooled) / events))
            own = [side.assessment.estimates["q"] for side in (these, against)]
            rows.append(
                {
                    "events": events,
                    "raw verdicts": raw < 0.05 and first > second,
                    "difference": found.lower[1] > 0,
                    "intervals apart": own[0].lower[1] > own[1].upper[1],
                    **figures(found, rates[0] - rates[1]),
                }
            )
    show("How often the difference is found", rows, ["events"])


def tail(rng, runs):
    """With no true difference: the chance of a p-value below each level, over that level.

    Such p-values are too rare to wait for. So the sides' scores are tilted apart by some number of
    standard errors, and each pair is weighted by how much likelier that made it.
    """
    rows, pulls = [], np.outer([-1, 1], [0.2, 0.5, 1, 2, 3, 4, 5]).ravel()
    kinds = CLASSIFIERS | {"sharp verdicts": Classifier.verdicts(0.9, 0.999)}
    for (kind, classifier), rate in product(kinds.items(), (0.002, 0.05)):
        reference = fit(classifier.reference(rng, 1_000), adapt=False)
        chances, values = [1 - rate, rate] @ classifier.chances, classifier.scores[:, 1]
        for sizes in np.array([(30, 3_000), (300, 300)]):
            error = np.sqrt(chances @ (values - chances @ values) ** 2 * (1 / sizes).sum())
            tilts = np.outer(pulls, [1, -1] / sizes / error)[..., None] * values
            tilted = softmax(np.log(chances) + tilts, axis=-1)
            counts = rng.multinomial(sizes, tilted[rng.integers(len(pulls), size=runs)])
            gains = np.einsum("rsv,psv->rp", counts, np.log(tilted / chances))
            weights = len(pulls) * np.exp(-logsumexp(gains, axis=1))
            scores, unknown = classifier.scores, np.full(len(values), -1)
            pairs = [
                [Rows(scores, unknown, weights=own * 1.0).where(own > 0) for own in pair]
                for pair in counts
            ]
            pvalues = np.array([found.pvalue[1] for found in compare(reference, pairs)])
            ratios = {f"{a:g}": (weights * (pvalues < a)).mean() / a for a in (0.05, 1e-3, 1e-5)}
            rows.append({"kind": kind, "rate": rate, "sizes": str(sizes), **ratios})
    print(f"\nThe chance of a p-value below each level, over that level\n{pl.DataFrame(rows)}")


def many(rng, runs):
    """Four classes, of which the first has lost to the second and the fourth is rare."""
    rows, rates = [], np.array([0.6, 0.25, 0.14, 0.01])
    cells = list(product((0.0, 0.1), (1_000, 100_000)))
    for bare, size in product((False, True), (200, 2_000)):
        classifier = Classifier.of_many(4, bare)
        for _ in range(runs // 4):
            reference = fit(classifier.reference(rng, size))
            moves = [change * np.array([-1, 1, 0, 0]) for change, _ in cells]
            pairs = [
                [classifier.counted(rng, events, own) for own in (rates + move, rates)]
                for move, (_, events) in zip(moves, cells, strict=True)
            ]
            for cell, move, found in zip(cells, moves, compare(reference, pairs), strict=True):
                place = {"bare": bare, "rows": size, "change": cell[0], "events": cell[1]}
                held = {f"class {c}": holds(found, move[c], c) for c in range(4)}
                rows.append(place | held | {"adds up": figures(found, 0)["adds up"]})
    show("Four classes: how often the interval holds", rows, ["bare", "rows", "change", "events"])


def designs(rng, runs):
    """15% against 10% in 3,000 events a side, with 300 reference rows (a group)."""
    plain, weak, rows = Classifier.scoring(), Classifier.scoring(1.5), []
    rates = 0.15, 0.1

    def by_score(events):
        chances = np.where(events.scores[:, 1] > 0.5, 1.0, 0.1)
        return replace(events, weights=1 / chances).where(rng.random(len(chances)) < chances)

    def viewed(events):
        return replace(events, weights=rng.lognormal(0, 1.5, len(events.truth)))

    def mixed(rate, share):
        size = rng.binomial(3_000, share)
        parts = [(plain, size, "a"), (weak, 3_000 - size, "b")]
        return Rows.joined([c.counted(rng, n, rate).in_group(g) for c, n, g in parts if n])

    for _ in range(runs // 2):
        labelled = plain.reference(rng, 300)
        reference, sides = fit(labelled), [plain.rows(rng, 3_000, rate) for rate in rates]
        grouped = fit(Rows.joined([labelled.in_group("a"), weak.reference(rng, 300).in_group("b")]))
        cases = {
            "events sampled by score": (reference, list(map(by_score, sides)), "sampling"),
            "exposure weights": (reference, list(map(viewed, sides)), "exposure"),
            "sampled reference": (fit(by_score(plain.rows(rng, 1_200, 0.1))), sides, "count"),
            **{m: (fit(labelled, m), sides, "count") for m in ("ac", "emq", "hdy")},
        }
        for name, shares in ("one mix", (0.5, 0.5)), ("two mixes", (0.8, 0.3)), ("apart", (1, 0)):
            cases[f"groups, {name}"] = grouped, list(map(mixed, rates, shares)), "count"
        for name, (fitted, pair, weight_kind) in cases.items():
            (found,) = compare(fitted, [pair], weight_kind)
            rows.append({"case": name, **figures(found, rates[0] - rates[1])})
    show("Weights, groups and other methods", rows, ["case"])


def labels(rng, runs):
    """30% against 25% in 2,000 events a side. The first side's negatives may score too high."""
    rows, rates = [], (0.3, 0.25)
    drifted = {"scores": Classifier.scoring(drift=0.6), "verdicts": Classifier.verdicts(0.85, 0.83)}
    counts = (0, 0), (5, 5), (20, 20), (200, 0), (50, 50), (200, 200)
    for (kind, usual), alike in product(CLASSIFIERS.items(), (True, False)):
        for _ in range(runs // 4):
            reference = fit(usual.reference(rng, 1_000))
            classifiers = usual if alike else drifted[kind], usual
            sides = [c.rows(rng, 2_000, r) for c, r in zip(classifiers, rates, strict=True)]
            pairs = [
                [s.labelled(rng, n) for s, n in zip(sides, own, strict=True)] for own in counts
            ]
            audited = [s.audited(rng, np.where(s.scores[:, 1] > 0.5, 0.2, 0.05)) for s in sides]
            results = compare(reference, pairs) + compare(reference, [audited])
            for name, found in zip([*map(str, counts), "by score"], results, strict=True):
                place = {"kind": kind, "errs alike": alike, "labels": name}
                rows.append(place | figures(found, rates[0] - rates[1]))
    show("Labels", rows, ["kind", "errs alike", "labels"])


def speed(rng, runs):
    classifier = CLASSIFIERS["scores"]
    reference = fit(classifier.reference(rng, 1_000))
    sets = sets_of(reference, [classifier.rows(rng, 500, 0.1) for _ in range(2_000)])
    start = time.process_time()
    differences(reference, "q", list(zip(sets[::2], sets[1::2], strict=True)))
    print(f"\n1,000 pairs: {time.process_time() - start:.2f} s of CPU")


if __name__ == "__main__":
    others = {f.__name__: f for f in (rare, power, tail, many, designs, labels, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--rows", type=int, action="append", help="of the reference, for coverage")
    parser.add_argument("parts", nargs="*", metavar="|".join([*CLASSIFIERS, *others]))
    options = parser.parse_args()
    sizes = options.rows or REFERENCES
    parts = {kind: partial(coverage, own, sizes) for kind, own in CLASSIFIERS.items()} | others
    plain_tables()
    for part in options.parts or parts:
        parts[part](np.random.default_rng(0), options.runs)
