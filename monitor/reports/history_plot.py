"""`prevmon history --plot`: estimates with their intervals, beside the naive count."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from monitor.errors import UserError
from monitor.quantifiers.sample import Array
from monitor.reports.figures import COLOURS, check_plot_path, saved_figure
from monitor.reports.history import history_rows, why_no_history
from monitor.reports.reader import Reader
from monitor.store import history
from monitor.store.filter import Filter
from monitor.store.history import Row
from monitor.windows.segments import ALL

_MAX_PANELS = 12  # they are stacked, and a taller picture is of no use
_MAX_ROWS = 1_000_000  # all are held in memory
_WIDTH, _PANEL_HEIGHT, _MARGINS = 11, 2.6, 1.6  # inches

_Panel = tuple[str, str, str]  # A monitor, a segment and a class.
_Series = dict[str, list[tuple[float, ...]]]  # By quantifier, its rows, as `_COLUMNS`.
_COLUMNS = ("window_end", "prevalence", "lower", "upper", "naive", "fit_failed")


def plot_history(reader: Reader, wanted: Filter, limit: int | None, path: Path) -> str:
    """Draw a panel for each monitor and class of one segment. Returns a line for the user."""
    check_plot_path(path)
    wanted = replace(wanted, segment=wanted.segment or ALL)
    with reader.database.read() as connection:
        stored = history.stored_monitors(connection)
    # With two classes the first is one minus the second, so it is drawn only on request.
    redundant = {(m.name, m.classes[0]) for m in stored if len(m.classes) == 2}
    panels = _by_panel(
        row
        for row in history_rows(reader, wanted, limit)
        if wanted.class_name is not None or (row["monitor"], row["class"]) not in redundant
    )
    if not panels:
        raise UserError(f"nothing to plot. {why_no_history(reader, wanted)}")
    drawn = list(panels)[:_MAX_PANELS]
    with saved_figure(path, (_WIDTH, _MARGINS + _PANEL_HEIGHT * len(drawn))) as figure:
        for axes, panel in zip(figure.subplots(len(drawn), squeeze=False).flat, drawn, strict=True):
            _draw(axes, panel, panels[panel])
        figure.axes[-1].set_xlabel("Window end (UTC)")
    if len(panels) > len(drawn):
        cut = f"the first {len(drawn)} of {len(panels)} panels"
        return f"Wrote {path} with {cut}. Choose others with --monitor and --class."
    return f"Wrote {path}"


def _by_panel(rows: Iterable[Row]) -> dict[_Panel, _Series]:
    panels: dict[_Panel, _Series] = defaultdict(dict)
    for number, row in enumerate(rows):
        if number == _MAX_ROWS:
            raise UserError(
                f"a plot takes at most {_MAX_ROWS:,} rows: narrow it with --since or --quantifier"
            )
        series = panels[row["monitor"], row["segment"], row["class"]]
        series.setdefault(row["quantifier"], []).append(tuple(row[name] for name in _COLUMNS))
    return panels


def _draw(axes: Axes, panel: _Panel, series: _Series) -> None:
    tables = {name: np.array(rows, dtype=float) for name, rows in series.items()}
    all_rows = np.concatenate(list(tables.values()))
    windows = all_rows[np.unique(all_rows[:, 0], return_index=True)[1]]
    step = np.diff(windows[:, 0]).min() if len(windows) > 1 else 1.0

    times, *_, naive, _ = _with_gaps(windows, step)
    handles = axes.plot(times, naive, ".-", color="#7b8494", lw=1, ms=4, markevery=_isolated(naive))
    labels = ["naive count"]
    for number, (name, table) in enumerate(tables.items()):
        colour = COLOURS[number % len(COLOURS)]
        times, prevalence, lower, upper, _, _ = _with_gaps(table, step)
        alone = _isolated(prevalence)
        axes.fill_between(times, lower, upper, color=colour, alpha=0.15, lw=0)
        axes.vlines(times[alone], lower[alone], upper[alone], color=colour, alpha=0.3, lw=3)
        handles += axes.plot(times, prevalence, ".-", color=colour, lw=1.5, markevery=alone)
        labels.append(f"{name}, with its interval")
    failed = all_rows[all_rows[:, -1] == 1]
    if len(failed):
        handles += axes.plot(_times(failed[:, 0]), failed[:, 1], "x", color="#c22828", ms=4)
        labels.append("fit check failed")

    monitor, segment, class_name = panel
    axes.set_title(_without_controls(f"{monitor}: share of {class_name} in {segment}"), loc="left")
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.set_ylim(0, min(axes.get_ylim()[1], 1.02))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{share * 100:.6g}%"))
    axes.grid(axis="y", color="#e1e6ed")


def _with_gaps(table: Array, step: float) -> list[Array]:
    """The columns, with a break in the line wherever a window is missing."""
    gaps = np.flatnonzero(np.diff(table[:, 0]) > step) + 1
    blanks = np.full((len(gaps), table.shape[1]), np.nan)
    blanks[:, 0] = table[gaps - 1, 0] + step
    ends, *values = np.insert(table, gaps, blanks, axis=0).T
    return [_times(ends), *values]


def _times(seconds: Array) -> Array:
    return seconds.astype(np.int64).astype("datetime64[s]")


def _isolated(values: Array) -> list[int]:
    """The points with no neighbour, which a line would not show."""
    known = np.pad(np.isfinite(values), 1)
    return np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:]).tolist()


def _without_controls(text: str) -> str:
    """SVG is XML, which has no way to write most control characters."""
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)
