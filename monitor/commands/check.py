"""`prevmon check`: try all that a run needs, changing nothing, and say what precision to expect."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from sklearn.metrics import roc_auc_score

from monitor.commands.reading import ReadCounts, in_time_order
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
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Array, Sample, as_matrix
from monitor.sources.registry import create_source
from monitor.store import migrate, monitors
from monitor.store.database import Database
from monitor.times import MICROSECONDS, Clock, format_duration, format_time

# The report stays short enough to read, however many reference groups or classes there are.
_SHOWN_GROUPS, _SHOWN_CLASSES = 5, 10
_ASSUMED_EVENTS = 1_000  # With nothing to sample, widths are given for a window of this round size.
_MAX_SCORES = 20_000  # Bounds the time that the fit check of a sample takes.
_NOTABLE_MISFIT = 0.02  # A large sample fails the fit check even on a harmless misfit.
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
    if reference:
        sample = in_time_order(sampled) if sampled else None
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
    count = min(max(round(events), window.min_events), _MAX_SCORES)
    for group in list(reference.groups)[:_SHOWN_GROUPS]:
        scores = _latest_scores(sample, group, count) if sample else None
        yield from _describe_interval(reference, group, events, scores)
        if scores is not None and monitor.weight_kind is None:
            yield from _describe_fit(reference, group, scores)


def _latest_scores(sample: Batch, group: str, count: int) -> Array | None:
    if sample.groups:
        sample = sample.where(np.array([*sample.groups.values, ""])[sample.groups.codes] == group)
    return as_matrix(sample.scores[-count:]) if sample else None


def _describe_interval(
    reference: FittedReference, group: str, events: float, scores: Array | None
) -> Iterator[Finding]:
    """The first quantifier's width on the reference, mixed at the rate of `scores` or its own."""
    settings, name = reference.settings, reference.names[0]
    rows = reference.rows.where(reference.rows.groups == group)
    sizes, fitted = np.bincount(rows.labels), reference.quantifier(name, group)
    rates = sizes if scores is None else fitted.predict(scores).clip(_MIN_SHARE)
    rates = rates / rates.sum()

    def widths(quantifier: Quantifier, size: float) -> Array:
        weights = (size * rates / sizes)[rows.labels]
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
    yield Finding("interval", "warning" if now[at] > _TOO_WIDE else "ok", text)

    larger = settings.quantifiers[0].build()
    larger.fit(rows.scores, rows.labels, sample_weight=np.full(sizes.sum(), float(_TIMES_MORE)))
    more_events, more_rows = widths(fitted, _TIMES_MORE * events)[at], widths(larger, events)[at]
    if min(more_events, more_rows) > _UNCHANGED * now[at]:
        advice = "only a better classifier would narrow it"
    elif more_events <= more_rows:
        advice = "more events (a longer window) would narrow it most"
    else:
        advice = "more labelled rows would narrow it most"
    text = (
        f"{_prefix(reference, group)}{advice}: {_TIMES_MORE} times the events give "
        f"{_points(more_events)} points, {_TIMES_MORE} times the reference {_points(more_rows)}"
    )
    yield Finding("interval", "ok", text)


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


def _prefix(reference: FittedReference, group: str) -> str:
    return f"{reference.settings.reference_by} = {group}: " if group else ""


def _points(width: float) -> str:
    return f"{100 * width:.{1 if width >= 0.01 else 2}f}"
