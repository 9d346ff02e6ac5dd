"""`prevmon check`: try all that a run needs, changing nothing, and say what precision to expect."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.metrics import roc_auc_score

from monitor.commands.misfit import MAX_CHECKED_SCORES, describe_misfit, is_notable
from monitor.commands.reading import ReadCounts, in_time_order
from monitor.commands.weight_kinds import describe_weights, is_named_like_views
from monitor.commands.window_size import events_per_window
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.references import fit_reference
from monitor.errors import UnavailableError, UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.events.batch import Batch
from monitor.events.decoder import Decoder
from monitor.events.rejects import listed
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.sample import Array, Sample, as_matrix
from monitor.quantifiers.sampling_weights import class_sizes
from monitor.sources.registry import create_source
from monitor.store import migrate, monitors
from monitor.store.database import Database
from monitor.times import MICROSECONDS, Clock, format_duration, format_time

# The report stays short enough to read, however many reference groups or classes there are.
_SHOWN_GROUPS, _SHOWN_CLASSES = 5, 10
_ASSUMED_EVENTS = 1_000  # With nothing to sample, widths are given for a window of this round size.
_TOO_WIDE = 0.5  # An interval over half of [0, 1] says next to nothing.
_UNCHANGED = 0.98  # An interval that keeps this much of its width has not narrowed in practice.
_TIMES_MORE = 4  # Four times the data halves a standard error, which is easy to see in the widths.
_MIN_SHARE = 1e-4  # Keeps a weight above zero on the rows of a class that the sample seems to lack.


@dataclass(frozen=True, slots=True)
class Finding:
    """What was found about a subject, such as the database or a monitor's reference."""

    subject: str
    status: Literal["ok", "warning", "error"]
    message: str
    monitor: str | None = None


def check_configuration(config: Config, only: str | None, clock: Clock) -> Iterator[Finding]:
    """Check the monitor named `only`, or all. A fault is a finding, and the checks go on."""
    chosen = config.select(only)
    yield Finding("configuration", "ok", f"{config.origin} is valid")
    try:
        yield Finding("database", "ok", _describe_database(config, chosen))
    except (UserError, UnavailableError) as error:
        yield Finding("database", "error", str(error))
    for monitor in chosen:
        for finding in _check_monitor(monitor, clock):
            yield replace(finding, monitor=monitor.name)


def _describe_database(config: Config, chosen: Sequence[MonitorConfig]) -> str:
    with Database(config.database, writable=False) as database:
        where = database.description
        if file := database.path:
            if not file.parent.is_dir():
                raise UserError(f"database.url: the folder {file.parent} does not exist")
            for path in (file.parent, file):
                if path.exists() and not os.access(path, os.W_OK):
                    raise UserError(f"this user cannot write to {path}: check as the daemon's user")
            if not file.exists():
                return f"{where} does not exist yet: the first run creates it"
        revision = database.revision()
        if revision is None:
            return f"{where} has no tables yet: the first run creates them"
        if revision != migrate.known_revisions()[-1]:
            return f"{where} is from an older release: the next run upgrades it"
        with database.read() as connection:
            for monitor in chosen:
                step = monitor.window.step
                monitors.refuse_contradiction(connection, monitor.name, monitor.classes, step)
        return f"{where} is up to date, and its history agrees with the configuration"


def _check_monitor(monitor: MonitorConfig, clock: Clock) -> Iterator[Finding]:
    reference = None
    try:
        reference = fit_reference(monitor)
    except UserError as error:
        yield Finding("reference", "error", str(error))
    else:
        yield from _describe_reference(reference)

    sampled: list[Batch] = []
    for config in monitor.sources:
        try:
            with closing(create_source(config, monitor, monitor.name, clock)) as source:
                probe = source.probe()
        except (UserError, UnavailableError) as error:
            yield Finding("source", "error", f"{config.label}: {error}")
            continue
        yield Finding("source", "ok", f"{config.label}: {probe.description}")
        decoder = Decoder(monitor)
        batches = [decoder.decode(chunk, clock()) for chunk in probe.chunks]
        yield from _describe_sample(monitor, batches)
        sampled += filter(len, batches)
    sample = in_time_order(sampled) if sampled else None
    if (field := monitor.fields.weight) and (kind := monitor.weight_kind):
        text = describe_weights(field, kind, sample.weights if sample else None)
        doubtful = kind == "count" and is_named_like_views(field)
        yield Finding("weights", "warning" if doubtful else "ok", text)
    if reference:
        yield from _describe_windows(monitor, reference, sample)


def _describe_sample(monitor: MonitorConfig, batches: Sequence[Batch]) -> Iterator[Finding]:
    counts = ReadCounts(batches)
    if counts.events:
        first, last = in_time_order(batches).times[[0, -1]] / MICROSECONDS
        span = f"from {format_time(first)} to {format_time(last)}"
        yield Finding("events", "ok", f"a sample of {counts.events:,} decodes, {span}")
        for key in monitor.segments:
            if not any(batch.segments[key].values for batch in batches if len(batch)):
                message = f"no sampled event has the segment field {key!r}"
                yield Finding("events", "warning", message)
    elif not counts.rejects:
        yield Finding("events", "warning", "there is none to sample yet")
    for reason, count in counts.rejects.most_common():
        example = counts.examples.get(reason, "")
        message = f"{count:,} of {counts.records:,} refused as {reason}, such as {example}"
        yield Finding("events", "warning" if counts.events else "error", message)


def _describe_reference(reference: FittedReference) -> Iterator[Finding]:
    """The size and the classifier's quality in each group, then the doubts."""
    classes = reference.settings.classes
    for group in list(reference.groups)[:_SHOWN_GROUPS]:
        rows = reference.rows.where(reference.rows.groups == group)
        scores, labels, sizes = rows.scores, rows.labels, np.bincount(rows.labels)
        smallest = sorted(np.argsort(sizes)[:_SHOWN_CLASSES])
        counts = ", ".join(f"{sizes[at]:,} {classes[at]}" for at in smallest)
        counts += ", ..." if len(classes) > _SHOWN_CLASSES else ""
        if rows.weights is not None:
            worth = class_sizes(labels, rows.weights)[smallest]
            counts += f"; as weighted, worth about {', '.join(f'{size:,.0f}' for size in worth)}"
        areas = [
            roc_auc_score(labels == at, scores[:, at], sample_weight=rows.weights)
            for at in range(len(classes))
        ]
        accuracy = np.average(scores.argmax(axis=1) == labels, weights=rows.weights)
        text = (
            f"{len(labels):,} rows ({counts}); accuracy {accuracy:.1%}, "
            f"{'AUC' if len(classes) == 2 else 'mean AUC'} {np.mean(areas):.3f}"
        )
        yield Finding("reference", "ok", _prefix(reference, group) + text)
    yield from (Finding("reference", "warning", warning) for warning in reference.warnings)
    if reason := reference.no_fit_check:
        yield Finding("reference", "warning", f"no fit check is possible: {reason}")


def _describe_windows(
    monitor: MonitorConfig, reference: FittedReference, sample: Batch | None
) -> Iterator[Finding]:
    """How many events a window holds, how wide its interval will be, and whether the scores fit."""
    events, window = float(_ASSUMED_EVENTS), monitor.window
    if sample:
        counts = sample.weights if monitor.weight_kind == "count" else None
        events = events_per_window(sample.times / MICROSECONDS, window.size, counts)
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
    for group in list(reference.groups)[:_SHOWN_GROUPS]:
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
        rates = fitted.predict(latest.scores, latest.weights).clip(_MIN_SHARE)
        if latest.variance_weights is not latest.weights:
            worth = latest.effective_size / len(latest.weights)
    rates = rates / rates.sum()

    def widths(quantifier: Quantifier, size: float) -> Array:
        weights = (size * worth * rates / sizes)[rows.labels] * row_weights
        window = Sample(rows.scores, weights, weights)
        [estimate] = quantifier.estimate_samples([window], settings.confidence)
        return estimate.upper - estimate.lower

    now = widths(fitted, events)
    at = 1 if len(sizes) == 2 else int(now.argmax())  # the second of two classes, or the widest
    text = (
        f"{_prefix(reference, group)}with {events:,.0f} events and {settings.classes[at]} at "
        f"{rates[at]:.1%}, expect the {100 * settings.confidence:g}% interval of {name} to be "
        f"{_points(now[at])} points wide"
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
        f"{_prefix(reference, group)}{advice}: {_TIMES_MORE} times the events give "
        f"{_points(more_events)} points, {_TIMES_MORE} times the reference {_points(more_rows)}"
    )
    yield Finding("interval", "ok", text)


def _describe_fit(
    monitor: MonitorConfig, reference: FittedReference, group: str, latest: Sample
) -> Iterator[Finding]:
    [fit] = reference.groups[group].fit_check.check([latest])
    scores = f"{_prefix(reference, group)}the latest {len(latest.scores):,} sampled scores"
    if fit and is_notable(fit):
        adapts = reference.names[0] in reference.adaptive
        yield Finding("fit", "warning", describe_misfit(scores, fit, monitor, adapts))
    elif fit:
        yield Finding("fit", "ok", f"{scores} show no notable misfit (p = {fit.pvalue:.2g})")


def _prefix(reference: FittedReference, group: str) -> str:
    return f"{reference.settings.reference_by} = {group}: " if group else ""


def _points(width: float) -> str:
    return f"{100 * width:.{1 if width >= 0.01 else 2}f}"
