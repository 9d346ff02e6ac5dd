"""What adapting costs where there is nothing to adapt to: only the rate changes."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.default import traffic
from benchmarks.default.daemon import Table
from benchmarks.default.figures import BASES, WIDTH, Headline, error, geometric_mean, held, show
from benchmarks.default.runner import Runner

DAYS = 30
REFERENCES = 10  # for each setting
PATHS = {
    "steady": lambda rng: np.full(DAYS, rng.uniform(0.05, 0.5)),
    "wandering": lambda rng: expit(-1.5 + rng.normal(0, 0.2, DAYS).cumsum()),
    "jumping": lambda rng: rng.uniform(0.05, 0.95, DAYS),
}
AXES = {"path": list(PATHS), "separation": [1.0, 2.0, 3.0], "size": [500, 5_000]}


def label_shift(runner: Runner) -> Iterator[Headline]:
    quantifiers = {"tested": runner.tested, "baseline": runner.baseline}
    rows = runner.grid(_shifted, quantifiers, labels=(0, 50), **AXES, seed=runner.seeds(REFERENCES))
    for (labels,), group in rows.group_by("labels", maintain_order=True):
        settings = [
            {"setting": f"{axis} {value}"} | _compare(group.filter(**{axis: value}))
            for axis, values in AXES.items()
            for value in values
        ]
        total = _compare(group)
        table = pl.DataFrame([*settings, {"setting": "all"} | total])
        show(f"Pure label shift, {labels} labels a window", table)
        yield Headline(
            f"Pure label shift, {labels} labels a window: error over the baseline's",
            f"{total['ratio']:.3f}, holding {total['held']:.1f} ± {total['±']:.1f}%",
            "at most 1.03, holding 93 to 97%",
        )


def _compare(rows: pl.DataFrame) -> dict[str, float]:
    tested, baseline = (rows.filter(quantifier=name) for name in ("tested", "baseline"))
    errors = [each.group_by(*AXES).agg(error=error()).sort(*AXES) for each in (tested, baseline)]
    # Windows that share a reference err together, so the standard error counts references.
    runs = tested.group_by(*AXES, "seed").agg(held=held("rate"))["held"]
    return {
        "windows": len(tested),
        "baseline": errors[1]["error"].mean(),
        "default": errors[0]["error"].mean(),
        "ratio": geometric_mean(errors[0]["error"] / errors[1]["error"]),
        "baseline held": baseline.select(held("rate")).item(),
        "held": runs.mean(),
        "±": runs.std() / len(runs) ** 0.5,
        "baseline width": baseline.select(WIDTH).item(),
    } | tested.select(WIDTH, *BASES).row(0, named=True)


def _shifted(
    quantifiers: Mapping[str, Table],
    labels: int,
    path: str,
    separation: float,
    size: int,
    seed: int,
) -> pl.DataFrame:
    rng = np.random.default_rng([7, list(PATHS).index(path), int(separation), size, seed])
    events = traffic.events(rng, PATHS[path](rng), size, separation, labels=labels)
    return traffic.spam_history(quantifiers, traffic.reference(rng, separation), events)
