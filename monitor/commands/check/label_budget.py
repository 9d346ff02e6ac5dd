"""How many labels a window would need for an interval of a given width."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from monitor.commands.check.finding import Finding
from monitor.commands.reading import pane_of
from monitor.config.monitor import MonitorConfig
from monitor.errors import UserError
from monitor.estimation.assessment import read_rates
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.labels_needed import labels_needed
from monitor.events.batch import Batch, Categorical
from monitor.rates import exact_percent, points
from monitor.times import format_duration
from monitor.windows.pane import Pane

_ROUND_WIDTHS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_USUAL_WIDTH = 0.1  # Five points either way, unless a class is rarer than that.
_MAX_RECORDS = 1_000_000  # Beyond this, a window's size hardly bears on the labels that it needs.


def parse_width(text: str) -> float:
    """A share, from `5pt`, `5%` or `0.05`. A bare `5` is refused, since `0.5` is not its tenth."""
    found = re.fullmatch(r"(\d{0,9}\.?\d{1,9})\s*(%|pp|pts?|points?)?", text.strip().lower())
    width = float(found[1]) / (100 if found[2] else 1) if found else 0.0
    if not 0 < width < 1:
        raise UserError(
            f"--width {text!r}: give the interval's whole width in points, as in 5pt, "
            "or as a share below 1, as in 0.05"
        )
    return width


def describe_label_budget(
    monitor: MonitorConfig,
    reference: FittedReference,
    sample: Batch | None,
    events: float,
    width: float | None,
) -> Finding:
    """For a window of so many events, which are like the sample's latest or else the reference."""
    window = _window(monitor, reference, sample, events)
    asked = width is not None
    width = width or _default_width(reference, window)
    interval = f"a {exact_percent(monitor.confidence)} interval {points(width)} points wide"
    needed = labels_needed(reference, window, width)
    if needed is None:
        text = (
            f"even a label on every event of a window would not give {interval}: "
            "lengthen the window, or pass a larger --width"
        )
        return Finding("labels", "warning" if asked else "ok", text)
    at_half = max(needed, (float(ndtri(0.5 + monitor.confidence / 2)) / width) ** 2)
    text = (
        f"about {_rounded(needed)} random labels in each window of {events:,.0f} events "
        f"give {interval}, at the rate that the scores suggest. A rate nearer 50% needs more, "
        f"up to about {_rounded(at_half)}, and fewer do while the classifier drifts only slowly"
    )
    if (budget := monitor.labels.budget) and (every := monitor.labels.every):
        drawn = budget * monitor.window.size / every
        drawn_text = f"{drawn:,.0f}" if drawn >= 10 else f"{drawn:.2g}"
        text += f". The audit draws {drawn_text} in {format_duration(monitor.window.size)}"
    return Finding("labels", "ok", text if asked else f"{text}. --width asks for another width")


def _rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _default_width(reference: FittedReference, window: Pane) -> float:
    """A round one that suits the rarest class, and does not take labels on most events."""
    [reading] = read_rates(reference, [window])
    rarest = (window.naive() if reading is None else reading.rate).min()

    def is_affordable(width: float) -> bool:
        return (labels_needed(reference, window, width) or window.records) <= window.records / 2

    first = max(bisect_right(_ROUND_WIDTHS, min(rarest, _USUAL_WIDTH)) - 1, 0)
    last = len(_ROUND_WIDTHS) - 1
    return _ROUND_WIDTHS[bisect_left(_ROUND_WIDTHS, True, first, last, key=is_affordable)]


def _window(
    monitor: MonitorConfig, reference: FittedReference, sample: Batch | None, events: float
) -> Pane:
    """The sample's latest events, repeated if it has too few."""
    if sample is None:
        sample = _as_events(reference)
    elif sample.weights is not None and monitor.weight_kind == "count":
        # A label is of one event, however many its record stands for.
        latest = sample.where(slice(-max(round(events / sample.weights.mean()), 1), None))
        weights = sample.weights[-len(latest) :]
        rows = np.random.default_rng(0).choice(
            len(latest), min(round(events) + 1, _MAX_RECORDS), p=weights / weights.sum()
        )
        sample = replace(latest.where(rows), weights=None)
    count = min(max(round(events), 1), _MAX_RECORDS)
    latest = sample.where(np.arange(-count, 0) % len(sample))
    latest = replace(latest, times=np.arange(count), labels=None)
    return pane_of([latest], reference, monitor.weight_kind)


def _as_events(reference: FittedReference) -> Batch:
    """The reference's rows, shuffled, and as common as their weights say."""
    rows = reference.rows
    chances = None if rows.weights is None else rows.weights / rows.weights.sum()
    count = len(rows.labels)
    rows = rows.where(np.random.default_rng(0).choice(count, count, chances is not None, chances))
    values, codes = np.unique(rows.groups, return_inverse=True)
    scores = rows.scores[:, 1] if rows.scores.shape[1] == 2 else rows.scores
    return Batch(np.arange(count), scores, groups=Categorical(codes, values.tolist()))
