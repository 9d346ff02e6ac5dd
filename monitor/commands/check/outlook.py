"""What to expect of the estimates, judged from the reference and a sample of events."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from monitor.commands import traffic
from monitor.commands.check.finding import Finding
from monitor.commands.check.precision import TIMES_MORE, Widths, expected_widths
from monitor.config.monitor import MonitorConfig
from monitor.estimation.fitted_reference import FittedReference
from monitor.events.batch import Batch
from monitor.events.rejects import listed
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Array, Sample
from monitor.times import format_duration

# The report stays short enough to read, however many reference groups or classes there are.
_SHOWN_GROUPS, _SHOWN_CLASSES = 5, 10
# With nothing to sample, widths are given for a window of this round size.
_ASSUMED_EVENTS = 1_000
# Bounds the time that the fit check of a sample takes.
_MAX_SCORES = 20_000
# A large sample fails the fit check even on a misfit that is too small to matter.
_NOTABLE_MISFIT = 0.02
# An interval over half of [0, 1] says next to nothing.
_TOO_WIDE = 0.5
# An interval that keeps this much of its width has not narrowed in practice.
_UNCHANGED = 0.98


def describe_reference(reference: FittedReference) -> Iterator[Finding]:
    """The size and the classifier's quality in each group, then the doubts."""
    classes = reference.settings.classes
    for group in list(reference.groups)[:_SHOWN_GROUPS]:
        rows = reference.rows.where(reference.rows.groups == group)
        scores, labels, sizes = rows.scores, rows.labels, np.bincount(rows.labels)
        smallest = sorted(np.argsort(sizes)[:_SHOWN_CLASSES])
        counts = ", ".join(f"{sizes[at]:,} {classes[at]}" for at in smallest)
        counts += ", ..." if len(classes) > _SHOWN_CLASSES else ""
        areas = [roc_auc_score(labels == at, scores[:, at]) for at in range(len(classes))]
        accuracy = (scores.argmax(axis=1) == labels).mean()
        text = (
            f"{len(labels):,} rows ({counts}); accuracy {accuracy:.1%}, "
            f"{'AUC' if len(classes) == 2 else 'mean AUC'} {np.mean(areas):.3f}"
        )
        yield Finding("reference", "ok", _prefix(reference, group) + text)
    yield from (Finding("reference", "warning", warning) for warning in reference.warnings)
    if reason := reference.no_fit_check:
        yield Finding("reference", "warning", f"no fit check is possible: {reason}")


def describe_windows(
    monitor: MonitorConfig, reference: FittedReference, batches: Sequence[Batch]
) -> Iterator[Finding]:
    """How many events a window holds, how wide its interval will be, and whether the scores fit."""
    events, window = float(_ASSUMED_EVENTS), monitor.window
    if batches:
        weights = [batch.weights for batch in batches if batch.weights is not None]
        counts = np.concatenate(weights) if monitor.weight_kind == "count" else None
        events = traffic.events_per_window(traffic.seconds_of(batches), window.size, counts)
        text = f"a window of {format_duration(window.size)} typically holds {events:,.0f} events"
        too_few = events < window.min_events
        advice = f", too few for an estimate (min_events is {window.min_events}): lengthen it"
        yield Finding("window", "warning" if too_few else "ok", text + advice * too_few)
        seen = {value for batch in batches if batch.groups for value in batch.groups.values}
        if unknown := sorted(seen - reference.groups.keys()):
            text = f"it has no rows for {monitor.reference_by} {listed(unknown)}"
            yield Finding("reference", "warning", text)
    if reference.names[0] in reference.unfitted:
        return
    for group in list(reference.groups)[:_SHOWN_GROUPS]:
        scores = _latest_scores(batches, group, max(round(events), window.min_events))
        widths = expected_widths(reference, group, events, scores)
        prefix = _prefix(reference, group)
        text = (
            f"with {events:,.0f} events and {monitor.classes[widths.class_index]} at "
            f"{widths.rate:.1%}, expect the {100 * monitor.confidence:g}% interval of "
            f"{reference.names[0]} to be {_points(widths.now)} points wide"
        )
        yield Finding("interval", "warning" if widths.now > _TOO_WIDE else "ok", prefix + text)
        yield Finding("interval", "ok", prefix + _how_to_narrow(widths))
        if scores is not None and monitor.weight_kind is None:
            yield from _describe_fit(reference, group, scores)


def _prefix(reference: FittedReference, group: str) -> str:
    return f"{reference.settings.reference_by} = {group}: " if group else ""


def _latest_scores(batches: Sequence[Batch], group: str, count: int) -> Array | None:
    own = [
        batch.where(np.array([*batch.groups.values, ""])[batch.groups.codes] == group)
        if batch.groups
        else batch
        for batch in batches
    ]
    if not any(map(len, own)):
        return None
    latest = np.argsort(traffic.seconds_of(own), kind="stable")[-min(count, _MAX_SCORES) :]
    return traffic.scores_of(own)[latest]


def _points(width: float) -> str:
    return f"{100 * width:.{1 if width >= 0.01 else 2}f}"


def _how_to_narrow(widths: Widths) -> str:
    figures = (
        f"{TIMES_MORE} times the events give {_points(widths.more_events)} points, "
        f"{TIMES_MORE} times the reference {_points(widths.more_rows)}"
    )
    if min(widths.more_events, widths.more_rows) > _UNCHANGED * widths.now:
        return f"only a better classifier would narrow it: {figures}"
    if widths.more_events <= widths.more_rows:
        return f"more events (a longer window) would narrow it most: {figures}"
    return f"more labelled rows would narrow it most: {figures}"


def _describe_fit(reference: FittedReference, group: str, scores: Array) -> Iterator[Finding]:
    ones = np.ones(len(scores))
    [fit] = reference.groups[group].fit_check.check([Sample(scores, ones, ones)])
    latest = f"{_prefix(reference, group)}the latest {len(scores):,} sampled scores"
    if fit and fit.pvalue < FIT_FAILS_BELOW and fit.misfit >= _NOTABLE_MISFIT:
        text = (
            f"{latest} are no mixture of the reference's classes ({fit.misfit:.0%} are out of "
            "place), so estimates may be wrong beyond their interval. Renew the reference, or "
            "label some events: see `prevmon audit --help`"
        )
        yield Finding("fit", "warning", text)
    elif fit:
        yield Finding("fit", "ok", f"{latest} show no notable misfit (p = {fit.pvalue:.2g})")
