"""A language-model judge on five systems: rates and differences, beside judgy and ppi-python.

python -m benchmarks.judges --data DIR [--runs 100]

Each system's rows are taken as its population, from which every run draws with replacement.
"""

import argparse
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from judgy import estimate_success_rate
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

from benchmarks.differences import plain_tables, show
from monitor.errors import UserError
from monitor.estimation.difference import differences
from monitor.estimation.difference.interval import Interval
from monitor.quantifiers.sample import Estimate
from testkit.differences import Rows, fit, sets_of

EVENTS, SHARED, OWN = 450, 150, (50, 150)
BOOTSTRAPS = 500  # judgy's default of 20,000 takes forty times as long.


def ours(reference, sides, method="auto"):
    """Each side's (rate, lower, upper), and the same for the difference of each two."""
    try:
        fitted = fit(reference, method)
    except UserError:
        return [None] * len(sides), [None] * len(list(combinations(sides, 2)))
    sets = sets_of(fitted, sides)
    estimates = [side.assessment.estimates["q"] for side in sets]
    found = differences(fitted, "q", list(combinations(sets, 2)))
    return (
        [(own.prevalence[1], own.lower[1], own.upper[1]) for own in estimates],
        [(own.difference[1], own.lower[1], own.upper[1]) for own in found],
    )


def with_differences(rates):
    """The peers have no difference, so their two intervals are combined as independent."""

    def between(first, second):
        if first is None or second is None:
            return None
        return Interval.between(Estimate(*first), Estimate(*second), 1.96)[:3]

    return rates, [between(*pair) for pair in combinations(rates, 2)]


def judgy(reference, side):
    try:
        verdicts = reference.scores[:, 1], side.scores[:, 1]
        return estimate_success_rate(reference.truth, *verdicts, BOOTSTRAPS)
    except (ValueError, RuntimeError):  # It refuses a judge that is no better than chance.
        return None


def ppi(side):
    known = side.labels >= 0
    given = side.labels[known].astype(float), side.scores[known, 1], side.scores[~known, 1]
    ends = ppi_mean_ci(*given, alpha=0.05)
    return np.ravel([ppi_mean_pointestimate(*given), *ends]).clip(0, 1)


def drawn(rng, population, size):
    return population.where(rng.integers(len(population.truth), size=size))


def one_run(rng, systems):
    """By (labels, method): the rates and the differences."""
    pooled, found = Rows.joined(systems.values()), {}

    def judged_alike(rows):
        """The same answers, with verdicts drawn from those on any system's of that class."""
        scores = np.empty_like(rows.scores)
        for label in 0, 1:
            own = rows.truth == label
            scores[own] = drawn(rng, pooled.where(pooled.truth == label), own.sum()).scores
        return replace(rows, scores=scores)

    real = [drawn(rng, own, EVENTS) for own in systems.values()]
    shared = drawn(rng, pooled, SHARED)
    for case, sides in ("shared, errs alike", list(map(judged_alike, real))), ("shared", real):
        found[case, "raw verdicts"] = ours(shared, sides, "cc")
        found[case, "auto"] = ours(shared, sides)
        found[case, "judgy"] = with_differences([judgy(shared, side) for side in sides])
    for count in OWN:
        case, sides = f"{count} a system", [side.labelled(rng, count) for side in real]
        own = [Rows(side.scores, side.truth).where(side.labels >= 0) for side in sides]
        found[case, "auto"] = ours(Rows.joined(own), sides)
        rest = [side.where(side.labels < 0) for side in sides]
        found[case, "judgy"] = with_differences(list(map(judgy, own, rest)))
        found[case, "ppi-python"] = with_differences(list(map(ppi, sides)))
    return found


def figures(found, truth):
    if found is None:
        return {"error": None, "holds": None, "width": None, "refused": True}
    centre, lower, upper = map(float, found)
    held = bool(lower <= truth <= upper)
    return {"error": abs(centre - truth), "holds": held, "width": upper - lower, "refused": False}


def main(data, runs):
    frame = pl.read_csv(data / "judges/xstest-refusals/judged.csv.gz").sort("system")
    systems = {
        name: Rows(np.eye(2)[own["verdict"].to_numpy()], own["label"].to_numpy())
        for (name,), own in frame.partition_by("system", as_dict=True).items()
    }
    verdict, label = pl.col("verdict"), pl.col("label")
    errors = {"found": verdict.filter(label == 1), "false": verdict.filter(label == 0)}
    by_system = frame.group_by("system", maintain_order=True)
    print(by_system.agg(label.mean(), verdict.mean(), **{k: v.mean() for k, v in errors.items()}))
    rates = [own.truth.mean() for own in systems.values()]
    truths = {"rate": rates, "difference": [a - b for a, b in combinations(rates, 2)]}
    rng, rows = np.random.default_rng(0), []
    np.random.seed(0)  # judgy draws from the global generator.
    for _ in range(runs):
        for (case, method), results in one_run(rng, systems).items():
            for (of, true), own in zip(truths.items(), results, strict=True):
                place = {"of": of, "labels": case, "method": method}
                rows += [place | figures(*each) for each in zip(own, true, strict=True)]
    show("In points and percent", sorted(rows, key=lambda r: r["of"]), ["of", "labels", "method"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    plain_tables()
    main(options.data, options.runs)
