"""`prevmon backtest --plot`: a panel for each measure, with a dot for each method and window."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from monitor.commands.backtest.scoring import BacktestRow
from monitor.reports.figures import COLOURS, saved_figure

_PANELS = {
    "error": "Mean error (points)",
    "bias": "Bias (points)",
    "coverage": "Coverage (%)",
    "width": "Interval width (points)",
}


def plot_backtest(rows: Sequence[BacktestRow], confidence: float, path: Path) -> None:
    """Draw the table into a PNG or SVG file."""
    methods = list(dict.fromkeys(row["method"] for row in rows))
    with saved_figure(path, (12, 1.8 + 0.4 * len(methods))) as figure:
        _draw(figure, rows, methods, confidence)


def _draw(figure: Figure, rows: Sequence[BacktestRow], methods: list[str], level: float) -> None:
    windows = list(dict.fromkeys(row["window"] for row in rows))
    panels = dict(zip(_PANELS, figure.subplots(1, len(_PANELS), sharey=True), strict=True))
    for column, axes in panels.items():
        for number, window in enumerate(windows):
            own = [row for row in rows if row["window"] == window]
            offset = 0.5 * (number - (len(windows) - 1) / 2) / len(windows)
            heights = [methods.index(row["method"]) + offset for row in own]
            values = [100 * row[column] for row in own]
            axes.plot(values, heights, "o", color=COLOURS[number % len(COLOURS)], label=window)
        axes.set_xlabel(_PANELS[column])
        axes.grid(axis="y", color="#e1e6ed")
        if column in ("error", "width"):
            axes.set_xlim(left=0)
    panels["bias"].axvline(0, color="#7b8494", lw=1)
    panels["coverage"].axvline(100 * level, color="#7b8494", lw=1)
    panels["error"].set_yticks(range(len(methods)), methods)
    panels["error"].invert_yaxis()
    handles, labels = panels["error"].get_legend_handles_labels()
    figure.legend(handles, labels, title="Window", loc="outside right upper", frameon=False)
    title = "No recommendation"
    if best := next((row for row in rows if row["recommended"]), None):
        title = f"Recommended: {best['method']}, with a window of {best['window']}"
    figure.suptitle(f"{title} (on {(best or rows[0])['rests_on']})")
