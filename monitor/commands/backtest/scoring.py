"""From trials to a table of errors, and from the table to a recommendation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from monitor.commands.backtest.trials import Trial
from monitor.errors import UserError
from monitor.progress import Progress
from monitor.quantifiers.sample import Array
from monitor.rates import exact_percent, percent, points

COLUMNS = (
    *("method", "window", "windows", "error", "bias", "coverage", "width"),
    *("error_now", "recommended", "rests_on"),
)
BacktestRow = dict[str, Any]

_TIE = 1.03  # Errors within this ratio tie: among many methods, one wins narrowly by chance.
# A resampled window never lags, so the largest always wins. The smallest within this ratio will do.
_NEAR_THE_BEST = 1.25
# Coverage this far below the level is more than chance explains in a hundred independent windows.
_COVERAGE_SLACK = 0.1


def error_table(trials: Iterable[Trial], progress: Progress) -> list[BacktestRow]:
    """A row for each window and method. Bias is the second class's, or the worst class's."""
    results: dict[str, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    for done, trial in enumerate(trials):
        progress("Backtesting", None, f"{done:,} windows")
        truth = trial.truth
        latest = np.full(len(truth), np.nan) if trial.latest_truth is None else trial.latest_truth
        for name, estimate in trial.assessment.estimates.items():
            held = (estimate.lower <= truth) & (truth <= estimate.upper)
            width = estimate.upper - estimate.lower
            misses = estimate.prevalence - truth, estimate.prevalence - latest
            results[trial.window][name].append(np.array([*misses, held, width]))
    if not results:
        raise UserError("no window could be estimated: `prevmon check` tests the reference")
    table = []
    for window, by_method in results.items():
        rows = [_row(method, window, outcomes) for method, outcomes in by_method.items()]
        table += sorted(rows, key=lambda row: row["error"])
    return table


def _row(method: str, window: str, outcomes: Sequence[Array]) -> BacktestRow:
    miss, miss_now, held, width = np.array(outcomes).transpose(1, 0, 2)
    biases = miss.mean(axis=0)
    return {
        "method": method,
        "window": window,
        "windows": len(miss),
        "error": float(np.abs(miss).mean()),
        "bias": float(biases[1] if len(biases) == 2 else max(biases, key=abs)),
        "coverage": float(held.mean()),
        "width": float(width.mean()),
        "error_now": None if np.isnan(miss_now).any() else float(np.abs(miss_now).mean()),
        "recommended": False,
    }


def best_row(rows: Sequence[BacktestRow]) -> BacktestRow:
    """The method and the window to recommend."""
    # A method that failed on some windows was spared the hard ones, so it does not compete.
    tried = {row["window"]: row["windows"] for row in sorted(rows, key=lambda row: row["windows"])}
    complete = [row for row in rows if row["windows"] == tried[row["window"]]]
    on_stream = rows[0]["error_now"] is not None
    measure = "error_now" if on_stream else "error"
    errors: dict[str, list[float]] = defaultdict(list)
    for row in complete:
        errors[row["method"]].append(row[measure])
    most = max(map(len, errors.values()))
    combine = min if on_stream else sum
    overall = {name: combine(own) for name, own in errors.items() if len(own) == most}
    method = min(overall, key=overall.__getitem__)
    if overall.get("auto", np.inf) <= _TIE * overall[method]:
        method = "auto"  # A tie is no reason to leave the default.
    limit = min(errors[method]) * (_TIE if on_stream else _NEAR_THE_BEST)
    return next(row for row in complete if row["method"] == method and row[measure] <= limit)


def performance(row: BacktestRow, confidence: float) -> str:
    """The end of a sentence about a row."""
    text = (
        f"it is {points(row['error'])} points off on average, and its intervals hold the truth "
        f"in {percent(row['coverage'])} of {row['windows']:,} windows."
    )
    if row["coverage"] < confidence - _COVERAGE_SLACK:
        text += f" That is short of {exact_percent(confidence)}, so do not rely on those intervals."
    return text
