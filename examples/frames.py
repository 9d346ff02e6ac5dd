"""How often does each of two prompts give a good answer, if the judge is a model that errs?

    python examples/frames.py

The answers are simulated, so the true rates can be printed beside the estimates.
"""

import warnings
from datetime import UTC, datetime

import numpy as np
import polars as pl

import monitor

TRUE_RATES = {"A": 0.70, "B": 0.78}
START = datetime(2026, 3, 2, tzinfo=UTC)

random = np.random.default_rng(1)


def judged(answers: int, rate: float) -> pl.DataFrame:
    """The judge passes 95% of good answers, and 40% of bad ones."""
    is_good = random.random(answers) < rate
    passes = random.random(answers) < np.where(is_good, 0.95, 0.40)
    return pl.DataFrame({"is_good": is_good, "judge_passes": passes})


# A few hundred answers whose truth is known show how the judge errs.
reference = judged(400, rate=0.5)

# Three days of answers, of which only the judge's verdict is known.
answers = pl.concat(
    judged(6_000, rate).select(
        "judge_passes",
        prompt=pl.lit(prompt),
        asked_at=START + pl.duration(seconds=pl.Series(random.integers(3 * 86_400, size=6_000))),
    )
    for prompt, rate in TRUE_RATES.items()
)

settings = {
    "classes": [False, True],
    "fields": {"prediction": "judge_passes", "time": "asked_at"},
    "reference_fields": {"label": "is_good"},
}
with warnings.catch_warnings(record=True) as remarks:
    warnings.simplefilter("always", monitor.EstimateWarning)
    daily = monitor.estimate(answers, reference, window="1d", by="prompt", **settings)
    change = monitor.compare(answers, reference, by="prompt", against="A", **settings)

is_good = pl.col("class") == "true"
print(f"True rates: {TRUE_RATES}")
for row in daily.filter(is_good, pl.col("segment") != "all").iter_rows(named=True):
    print(
        f"{row['window_start']:%a} {row['segment']}: the judge says {row['naive']:.1%}, "
        f"corrected {row['prevalence']:.1%} ({row['lower']:.1%} to {row['upper']:.1%})"
    )
row = change.row(by_predicate=is_good, named=True)
print(
    f"B against A: {100 * row['difference']:+.1f} points "
    f"({100 * row['difference_lower']:+.1f} to {100 * row['difference_upper']:+.1f})"
)
for remark in dict.fromkeys(str(each.message) for each in remarks):
    print(f"Note: {remark}")
