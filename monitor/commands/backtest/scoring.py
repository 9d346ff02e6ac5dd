"""From trials to a table, and from the table to advice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from monitor.commands.backtest.trials import Trial
from monitor.errors import UserError
from monitor.estimation.assessment import assess
from monitor.quantifiers.sample import Array

COLUMNS = (
    *("method", "window", "windows", "error", "bias", "coverage", "width"),
    *("error_now", "recommended"),
)
Row = dict[str, Any]

_CLOSE = 1.03
_ENOUGH = 1.25
_UNDER_COVERS = 0.1


def score(trials: Iterable[Trial]) -> list[Row]:
    """A row for each window and method. Bias is the second class's, or the worst class's."""
    results: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for trial in trials:
        (assessment,) = assess(trial.recipe, [trial.pane], [trial.blocks])
        truth = trial.truth
        latest = np.full(len(truth), np.nan) if trial.latest_truth is None else trial.latest_truth
        for name, estimate in assessment.estimates.items():
            held = (estimate.lower <= truth) & (truth <= estimate.upper)
            width = estimate.upper - estimate.lower
            misses = estimate.prevalence - truth, estimate.prevalence - latest
            results[trial.window, name].append(np.array([*misses, held, width]))
    if not results:
        raise UserError("no window could be estimated: `prevmon check` tests the reference")
    rows = []
    for (window, name), outcomes in results.items():
        miss, miss_now, held, width = np.array(outcomes).transpose(1, 0, 2)
        biases = miss.mean(axis=0)
        rows.append(
            {
                "method": name,
                "window": window,
                "windows": len(miss),
                "error": float(np.abs(miss).mean()),
                "bias": float(biases[1] if len(biases) == 2 else max(biases, key=abs)),
                "coverage": float(held.mean()),
                "width": float(width.mean()),
                "error_now": None if np.isnan(miss_now).any() else float(np.abs(miss_now).mean()),
                "recommended": False,
            }
        )
    windows = list(dict.fromkeys(row["window"] for row in rows))
    return sorted(rows, key=lambda row: (windows.index(row["window"]), row["error"]))


def recommend(rows: Sequence[Row], confidence: float) -> str:
    """Mark one row, and say why."""
    tried = {row["window"]: 0 for row in rows}
    for row in rows:
        tried[row["window"]] = max(tried[row["window"]], row["windows"])
    # A method that failed on some windows was spared the hard ones.
    whole = [row for row in rows if row["windows"] == tried[row["window"]]]
    on_stream = rows[0]["error_now"] is not None
    measure = "error_now" if on_stream else "error"
    errors: dict[str, list[float]] = defaultdict(list)
    for row in whole:
        errors[row["method"]].append(row[measure])
    most = max(map(len, errors.values()))
    overall = {m: min(e) if on_stream else sum(e) for m, e in errors.items() if len(e) == most}
    method = min(overall, key=overall.__getitem__)
    # Of many methods one wins by chance, so a narrow win is no reason to leave the default.
    if overall.get("auto", np.inf) <= _CLOSE * overall[method]:
        method = "auto"
    own = [row for row in whole if row["method"] == method]
    least = min(row[measure] for row in own)
    chosen = next(r for r in own if r[measure] <= least * (_CLOSE if on_stream else _ENOUGH))
    chosen["recommended"] = True
    advice = (
        f"Use {method} with a window of {chosen['window']}: it is {100 * chosen['error']:.1f} "
        f"points off on average, and its intervals hold the truth in {chosen['coverage']:.0%} of "
        "windows."
    )
    if chosen["coverage"] < confidence - _UNDER_COVERS:
        advice += f" That is short of {confidence:.0%}, so do not rely on those intervals."
    return advice
