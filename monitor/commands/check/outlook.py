"""What a reference and a sample of events promise, in words."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from monitor.commands import traffic
from monitor.commands.check.precision import TIMES_MORE, Widths, expected_widths
from monitor.config.monitor import MonitorConfig
from monitor.estimation.fitted_reference import FittedReference
from monitor.events.batch import Batch
from monitor.events.rejects import listed
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Array, Sample
from monitor.times import format_duration

_MOST_PARTS = 5
_MOST_CLASSES = 10
_ASSUMED_EVENTS = 1_000
_MOST_SCORES = 20_000
_NOTABLE_MISFIT = 0.02
_TOO_WIDE = 0.5

Remark = tuple[str, bool, str]
"""The subject, whether it is a doubt, and the message."""


def describe_reference(recipe: FittedReference) -> Iterator[str]:
    classes = recipe.settings.classes
    for part in list(recipe.groups)[:_MOST_PARTS]:
        rows = recipe.rows.groups == part
        scores, labels = recipe.rows.scores[rows], recipe.rows.labels[rows]
        sizes = np.bincount(labels)
        smallest = sorted(np.argsort(sizes)[:_MOST_CLASSES])
        counts = ", ".join(f"{sizes[at]:,} {classes[at]}" for at in smallest)
        counts += ", ..." if len(classes) > _MOST_CLASSES else ""
        areas = [roc_auc_score(labels == at, scores[:, at]) for at in range(len(classes))]
        accuracy = (scores.argmax(axis=1) == labels).mean()
        yield (
            f"{_prefix(recipe, part)}{len(labels):,} rows ({counts}); accuracy {accuracy:.1%}, "
            f"{'AUC' if len(classes) == 2 else 'mean AUC'} {np.mean(areas):.3f}"
        )


def describe_windows(
    monitor: MonitorConfig, recipe: FittedReference, batches: Sequence[Batch]
) -> Iterator[Remark]:
    events, window = float(_ASSUMED_EVENTS), monitor.window
    if batches:
        weights = _weights(batches) if monitor.weight_kind == "count" else None
        events = traffic.events_per_window(traffic.seconds_of(batches), window.size, weights)
        text = f"a window of {format_duration(window.size)} typically holds {events:,.0f} events"
        too_few = events < window.min_events
        advice = f", too few for an estimate (min_events is {window.min_events}): lengthen it"
        yield "window", too_few, text + advice * too_few
        seen = {value for batch in batches if batch.groups for value in batch.groups.values}
        if unknown := sorted(seen - recipe.groups.keys()):
            yield "reference", True, f"it has no rows for {monitor.reference_by} {listed(unknown)}"
    if recipe.names[0] in recipe.unfitted:
        return
    for part in list(recipe.groups)[:_MOST_PARTS]:
        scores = _latest_scores(batches, part, max(round(events), window.min_events))
        widths = expected_widths(recipe, part, events, scores)
        prefix = _prefix(recipe, part)
        yield "interval", widths.now > _TOO_WIDE, prefix + _width(recipe, widths, events)
        yield "interval", False, prefix + _advice(widths)
        if scores is not None and monitor.weight_kind is None:
            yield from _fit(recipe, part, scores)


def _prefix(recipe: FittedReference, part: str) -> str:
    return f"{recipe.settings.reference_by} = {part}: " if part else ""


def _weights(batches: Sequence[Batch]) -> Array:
    return np.concatenate([np.ones(len(b)) if b.weights is None else b.weights for b in batches])


def _latest_scores(batches: Sequence[Batch], part: str, count: int) -> Array | None:
    own = [
        batch.where(np.array([*batch.groups.values, ""])[batch.groups.codes] == part)
        if batch.groups
        else batch
        for batch in batches
    ]
    if not any(map(len, own)):
        return None
    latest = np.argsort(traffic.seconds_of(own), kind="stable")[-min(count, _MOST_SCORES) :]
    return traffic.scores_of(own)[latest]


def _points(width: float) -> str:
    return f"{100 * width:.{1 if width >= 0.01 else 2}f}"


def _width(recipe: FittedReference, widths: Widths, events: float) -> str:
    settings = recipe.settings
    return (
        f"with {events:,.0f} events and {settings.classes[widths.class_index]} at "
        f"{widths.rate:.1%}, expect the {100 * settings.confidence:g}% interval of "
        f"{recipe.names[0]} to be {_points(widths.now)} points wide"
    )


def _advice(widths: Widths) -> str:
    figures = (
        f"{TIMES_MORE} times the events give {_points(widths.more_events)} points, "
        f"{TIMES_MORE} times the reference {_points(widths.more_rows)}"
    )
    if min(widths.more_events, widths.more_rows) > 0.98 * widths.now:
        return f"only a better classifier would narrow it: {figures}"
    if widths.more_events <= widths.more_rows:
        return f"more events (a longer window) would narrow it most: {figures}"
    return f"more labelled rows would narrow it most: {figures}"


def _fit(recipe: FittedReference, part: str, scores: Array) -> Iterator[Remark]:
    ones = np.ones(len(scores))
    [fit] = recipe.groups[part].fit_check.check([Sample(scores, ones, ones)])
    if fit is None:
        return
    latest = f"{_prefix(recipe, part)}the latest {len(scores):,} sampled scores"
    if fit.pvalue < FIT_FAILS_BELOW and fit.misfit >= _NOTABLE_MISFIT:
        yield (
            "fit",
            True,
            f"{latest} are no mixture of the reference's classes ({fit.misfit:.0%} are out of "
            "place), so estimates may be wrong beyond their interval. Renew the reference, or "
            "label some events: see `prevmon audit --help`",
        )
    else:
        yield "fit", False, f"{latest} show no notable misfit (p = {fit.pvalue:.2g})"
