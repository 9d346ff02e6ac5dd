"""How many events a window will hold, how wide its interval will be, and whether the scores fit."""

from collections.abc import Iterator

import numpy as np

from monitor.commands.check.finding import Finding
from monitor.commands.check.reference import SHOWN_GROUPS, group_prefix
from monitor.commands.misfit import MAX_CHECKED_SCORES, describe_misfit, is_notable
from monitor.commands.window_size import events_per_window
from monitor.config.monitor import MonitorConfig
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.widths import MIN_SHARE, expected_widths
from monitor.events.batch import Batch
from monitor.events.rejects import listed
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.sample import Array, Sample, as_matrix
from monitor.rates import exact_percent, percent, points
from monitor.times import MICROSECONDS, format_duration

_ASSUMED_EVENTS = 1_000  # With nothing to sample, widths are given for a window of this round size.
_TOO_WIDE = 0.5  # An interval over half of [0, 1] says next to nothing.
_UNCHANGED = 0.98  # An interval that keeps this much of its width has not narrowed in practice.
_TIMES_MORE = 4  # Four times the data halves a standard error, which is easy to see in the widths.


def typical_events(monitor: MonitorConfig, sample: Batch | None) -> float:
    """In a window."""
    if sample is None:
        return _ASSUMED_EVENTS
    counts = sample.weights if monitor.weight_kind == "count" else None
    return events_per_window(sample.times / MICROSECONDS, monitor.window.size, counts)


def describe_windows(
    monitor: MonitorConfig, reference: FittedReference, sample: Batch | None
) -> Iterator[Finding]:
    events, window = typical_events(monitor, sample), monitor.window
    if sample:
        text = f"a window of {format_duration(window.size)} typically holds {events:,.0f} events"
        too_few = events < window.min_events
        advice = f", too few for an estimate (min_events is {window.min_events}): lengthen it"
        yield Finding("window", "warning" if too_few else "ok", text + advice * too_few)
        seen = set(sample.groups.values if sample.groups else ())
        if unknown := sorted(seen - reference.groups.keys()):
            text = f"it has no rows for {monitor.reference_by} {listed(unknown)}"
            yield Finding("reference", "warning", text)
    if reference.names[0] in reference.unfitted:
        return
    count = min(max(round(events), window.min_events), MAX_CHECKED_SCORES)
    for group in list(reference.groups)[:SHOWN_GROUPS]:
        latest = _latest(sample, group, count, monitor.weight_kind) if sample else None
        yield from _describe_interval(reference, group, events, latest)
        if latest is not None:
            yield from _describe_fit(monitor, reference, group, latest)


def _latest(sample: Batch, group: str, count: int, weight_kind: str | None) -> Sample | None:
    """The group's last records that make up `count` events."""
    if sample.groups:
        sample = sample.where(np.array([*sample.groups.values, ""])[sample.groups.codes] == group)
    if not sample:
        return None
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    if weight_kind == "count":
        count = int(weights[::-1].cumsum().searchsorted(count)) + 1
    scores, weights = as_matrix(sample.scores[-count:]), weights[-count:]
    squares = weights if weight_kind == "count" else weights**2
    return Sample(scores, weights, squares, weight_kind == "exposure")


def _describe_interval(
    reference: FittedReference, group: str, events: float, latest: Sample | None
) -> Iterator[Finding]:
    """The first quantifier's width on the reference, mixed at the rate of `latest` or its own."""
    settings, name = reference.settings, reference.names[0]
    rows = reference.rows.where(reference.rows.groups == group)
    row_weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    sizes, fitted = np.bincount(rows.labels, row_weights), reference.quantifier(name, group)
    rates, worth = sizes, 1.0  # What one event is worth: less than 1 if the weights are unequal.
    if latest is not None:
        rates = fitted.predict(latest.scores, latest.weights).clip(MIN_SHARE)
        if latest.variance_weights is not latest.weights:
            worth = latest.effective_size / len(latest.weights)
    rates = rates / rates.sum()

    def widths(quantifier: Quantifier, size: float) -> Array:
        return expected_widths(quantifier, rows, rates, size * worth, settings.confidence)

    now = widths(fitted, events)
    at = 1 if len(sizes) == 2 else int(now.argmax())  # the second of two classes, or the widest
    text = (
        f"{group_prefix(reference, group)}with {events:,.0f} events and {settings.classes[at]} at "
        f"{percent(rates[at])}, expect the {exact_percent(settings.confidence)} interval "
        f"of {name} to be {points(now[at])} points wide"
    )
    if adapts := name in reference.adaptive:
        text += " while it rests on label shift"
    yield Finding("interval", "warning" if now[at] > _TOO_WIDE else "ok", text)

    larger = settings.quantifiers[0].build()
    if rows.weights is None:
        larger.fit(rows.scores, rows.labels, sample_weight=_TIMES_MORE * row_weights)
    else:
        copies = rows.where(np.arange(len(rows.labels)).repeat(_TIMES_MORE))
        larger.fit(copies.scores, copies.labels, copies.weights, weight_kind="sampling")
    more_events, more_rows = widths(fitted, _TIMES_MORE * events)[at], widths(larger, events)[at]
    if min(more_events, more_rows) > _UNCHANGED * now[at]:
        advice = f"only {'labelled events or ' * adapts}a better classifier would narrow it"
    elif more_events <= more_rows:
        advice = "more events (a longer window) would narrow it most"
    else:
        advice = "more labelled rows would narrow it most"
    text = (
        f"{group_prefix(reference, group)}{advice}: {_TIMES_MORE} times the events give "
        f"{points(more_events)} points, {_TIMES_MORE} times the reference {points(more_rows)}"
    )
    yield Finding("interval", "ok", text)


def _describe_fit(
    monitor: MonitorConfig, reference: FittedReference, group: str, latest: Sample
) -> Iterator[Finding]:
    [fit] = reference.groups[group].fit_check.check([latest])
    scores = f"{group_prefix(reference, group)}the latest {len(latest.scores):,} sampled scores"
    if fit and is_notable(fit):
        adapts = reference.names[0] in reference.adaptive
        files = all(source.has_positions for source in monitor.sources)
        yield Finding("fit", "warning", describe_misfit(scores, fit, monitor, adapts, files))
    elif fit:
        yield Finding("fit", "ok", f"{scores} show no notable misfit (p = {fit.pvalue:.2g})")
