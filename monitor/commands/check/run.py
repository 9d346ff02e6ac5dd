"""The order of the checks. A fault is a finding, and the checks go on."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import repeat

from monitor.commands.check.database import StoredMonitor, inspect_database
from monitor.commands.check.finding import Finding
from monitor.commands.check.label_budget import describe_label_budget
from monitor.commands.check.labels import describe_label_sources, describe_labels
from monitor.commands.check.precision import describe_windows, typical_events
from monitor.commands.check.reference import describe_reference
from monitor.commands.check.rules import describe_cycles, describe_rules
from monitor.commands.check.sources import SampledSources
from monitor.commands.reading import in_time_order
from monitor.commands.recent_events import read_recent
from monitor.commands.weight_kinds import describe_weights, is_named_like_views
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.references import fit_by_class
from monitor.errors import UnavailableError, UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.times import Clock

_STREAM = -1


def check_configuration(
    config: Config, only: str | None, clock: Clock, width: float | None = None
) -> Iterator[Finding]:
    """Check the monitor named `only`, or all. `width` is the interval wanted from labels."""
    chosen, stored = config.select(only), dict[str, StoredMonitor]()
    yield Finding("configuration", "ok", f"{config.origin} is valid")
    try:
        description, stored = inspect_database(config, chosen, int(clock()))
    except (UserError, UnavailableError) as error:
        yield Finding("database", "error", str(error))
    else:
        yield Finding("database", "ok", description)
    for monitor in chosen:
        findings = _check_monitor(monitor, stored, clock, width)
        if monitor.multi_label:  # What is about the stream comes first, and then each class.
            findings = iter(sorted(findings, key=lambda pair: pair[0]))
        for place, finding in findings:
            whose = f"{monitor.classes[place]}: " if monitor.multi_label and place >= 0 else ""
            yield replace(finding, monitor=monitor.name, message=whose + finding.message)


def _check_monitor(
    monitor: MonitorConfig, stored: Mapping[str, StoredMonitor], clock: Clock, width: float | None
) -> Iterator[tuple[int, Finding]]:
    """Each with the index in `by_class` of what it is about, or _STREAM."""
    by_class = monitor.by_class()
    rows = [stored.get(each.row_name, StoredMonitor()) for each in by_class]
    for warning in filter(None, [rows[0].why_replay, rows[0].new_name]):
        yield _STREAM, Finding("history", "warning", warning)
    references: list[FittedReference | None] = [None] * len(by_class)
    try:
        usable = fit_by_class(monitor)
    except UserError as error:
        usable = []
        yield _STREAM, Finding("reference", "error", str(error))  # It names its class.
    for place, fitted in enumerate(usable):
        references[place] = fitted
        yield from zip(repeat(place), describe_reference(fitted))
        yield from ((place, Finding("classes", "ok", way)) for way in fitted.codes)

    sources = SampledSources(monitor)
    yield from zip(repeat(_STREAM), sources.probe(clock, references[0]))
    events = in_time_order(sources.batches) if sources.batches else None
    if (field := monitor.fields.weight) and (kind := monitor.weight_kind):
        text = describe_weights(field, kind, events.weights if events else None)
        doubtful = kind == "count" and is_named_like_views(field)
        yield _STREAM, Finding("weights", "warning" if doubtful else "ok", text)
    for place, (each, reference, own) in enumerate(zip(by_class, references, rows, strict=True)):
        sample = events.of_class(each) if events else None
        if reference:
            yield from zip(repeat(place), describe_windows(each, reference, sample))
        if not place:
            yield from zip(repeat(_STREAM), describe_label_sources(monitor, sources, clock))
        yield from zip(repeat(place), describe_labels(each, reference, own.labels))
        if reference and reference.names[0] not in reference.unfitted:
            size = typical_events(each, sample)
            yield place, describe_label_budget(each, reference, sample, size, width)
            sampled = [batch.of_class(each) for batch in sources.from_queues]
            recent = read_recent(sources.files, each, clock(), sampled)
            cycles = describe_cycles(each, reference, recent, own.sensitivities)
            yield from zip(repeat(place), cycles)
            yield from zip(repeat(place), describe_rules(each, reference, recent, own))
