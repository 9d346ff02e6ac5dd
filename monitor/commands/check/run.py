"""The order of the checks. A fault is a finding, and the checks go on."""

from collections.abc import Iterator
from dataclasses import replace

from monitor.commands.check.database import StoredMonitor, inspect_database
from monitor.commands.check.finding import Finding
from monitor.commands.check.label_budget import describe_label_budget
from monitor.commands.check.labels import describe_labels
from monitor.commands.check.precision import describe_windows, typical_events
from monitor.commands.check.reference import describe_reference
from monitor.commands.check.rules import describe_cycles, describe_rules
from monitor.commands.check.sources import SampledSources
from monitor.commands.reading import in_time_order
from monitor.commands.recent_events import read_recent
from monitor.commands.weight_kinds import describe_weights, is_named_like_views
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.references import fit_reference
from monitor.errors import UnavailableError, UserError
from monitor.times import Clock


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
        own = stored.get(monitor.name, StoredMonitor())
        for finding in _check_monitor(monitor, own, clock, width):
            yield replace(finding, monitor=monitor.name)


def _check_monitor(
    monitor: MonitorConfig, stored: StoredMonitor, clock: Clock, width: float | None
) -> Iterator[Finding]:
    if stored.why_replay:
        yield Finding("history", "warning", stored.why_replay)
    if stored.new_name:
        yield Finding("history", "warning", stored.new_name)
    reference = None
    try:
        reference = fit_reference(monitor)
    except UserError as error:
        yield Finding("reference", "error", str(error))
    else:
        yield from describe_reference(reference)
        yield from (Finding("classes", "ok", way) for way in reference.codes)

    sources = SampledSources(monitor)
    yield from sources.probe(clock, reference)
    sample = in_time_order(sources.batches) if sources.batches else None
    if (field := monitor.fields.weight) and (kind := monitor.weight_kind):
        text = describe_weights(field, kind, sample.weights if sample else None)
        doubtful = kind == "count" and is_named_like_views(field)
        yield Finding("weights", "warning" if doubtful else "ok", text)
    if reference:
        yield from describe_windows(monitor, reference, sample)
    yield from describe_labels(monitor, reference, sources, stored.labels, clock)
    if reference and reference.names[0] not in reference.unfitted:
        events = typical_events(monitor, sample)
        yield describe_label_budget(monitor, reference, sample, events, width)
        recent = read_recent(sources.files, monitor, clock(), sources.from_queues)
        yield from describe_cycles(monitor, reference, recent, stored.sensitivities)
        yield from describe_rules(monitor, reference, recent, stored)
