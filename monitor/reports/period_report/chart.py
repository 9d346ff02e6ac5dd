"""The geometry of a report's chart. Places are percentages of the plot, so it fits any width.

It is drawn by a template, since importing matplotlib takes longer than reading a year.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from monitor import rates
from monitor.reports.period_report.answer import has_estimate, is_less_sure, rate_with_interval
from monitor.reports.period_report.caveats import flags
from monitor.store.history import Row

_Y_STEPS = 4  # at most, before the axis is rounded outwards
_X_LABELS = 6  # A phone shows every second one.
_CROWDED = 60  # From this many periods on, the intervals join into a band and the dots shrink.
_WIDEST_BAR = 3.0


@dataclass(frozen=True, slots=True)
class Mark:
    """One period. Without an estimate, it has no heights."""

    x: float
    title: str
    flagged: bool
    y: float | None = None
    top: float | None = None
    bottom: float | None = None


@dataclass(frozen=True, slots=True)
class Chart:
    marks: list[Mark]
    lines: list[tuple[Mark, Mark]]
    """Between neighbours that both have an estimate, so none crosses a gap."""
    x_labels: list[tuple[float, str]]
    """The newest first."""
    y_labels: list[tuple[float, str]]
    slot: float
    bar: float
    crowded: bool
    from_zero: bool


def chart(rows: Sequence[Row]) -> Chart | None:
    """Of one series, with a row for each period. None if none has an estimate."""
    estimated = list(filter(has_estimate, rows))
    if not estimated:
        return None
    ticks = _ticks(min(row["lower"] for row in estimated), max(row["upper"] for row in estimated))

    def height(rate: float) -> float:
        return 100 * (ticks[-1] - rate) / (ticks[-1] - ticks[0])

    slot, marks = 100 / len(rows), []
    for at, row in enumerate(rows):
        words = [word for word in flags(row) if word != "cut"]  # which is true of all or none
        figures = [rate_with_interval(row)] if has_estimate(row) else []
        heights = [height(row[name]) for name in ("prevalence", "upper", "lower") if figures]
        title = f"{row['period']}: {', '.join([*figures, *words])}"
        flagged = bool(words) or is_less_sure(row)
        marks.append(Mark((at + 0.5) * slot, title, flagged, *heights))
    labelled = range(len(rows) - 1, -1, -math.ceil(len(rows) / _X_LABELS))
    crowded = len(rows) >= _CROWDED
    return Chart(
        marks,
        [pair for pair in pairwise(marks) if pair[0].y is not None and pair[1].y is not None],
        [(marks[at].x, rows[at]["period"]) for at in labelled],
        [(height(tick), rates.exact_percent(tick)) for tick in ticks],
        slot,
        slot if crowded else min(slot / 2, _WIDEST_BAR),
        crowded,
        from_zero=ticks[0] == 0,
    )


def _ticks(lowest: float, highest: float) -> list[float]:
    """Round rates around these. They start at zero, unless that would flatten a high rate."""
    if lowest <= 0.5 or lowest == highest:
        lowest = 0.0
    least_step = max((highest or 0.01) - lowest, 1e-8) / _Y_STEPS
    unit = 10.0 ** math.floor(math.log10(least_step))
    step = next(unit * each for each in (1, 2, 2.5, 5, 10) if unit * each >= least_step * 0.999)
    first, last = math.floor(lowest / step), math.ceil(round(highest / step, 6))
    return [step * count for count in range(first, max(last, first + 1) + 1)]
