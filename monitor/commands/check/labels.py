"""Whether labels can reach the estimates, and what has become of those that came."""

from collections.abc import Iterator

from monitor.commands.check.finding import Finding
from monitor.commands.check.sources import SampledSources, describe_rejects
from monitor.commands.reading import ReadCounts
from monitor.commands.unused_labels import NEEDS_REPLAY, advise_ids
from monitor.config.monitor import MonitorConfig
from monitor.engine.label_ingest import probe_labels
from monitor.errors import UnavailableError, UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.model_labels import is_model
from monitor.events.rejects import listed, shown
from monitor.events.schema import PLACE
from monitor.sources.protocol import NothingToReadError
from monitor.sources.settings import SourceConfig
from monitor.store.label_totals import LabelTotals
from monitor.times import Clock, format_duration


def describe_label_sources(
    monitor: MonitorConfig, sources: SampledSources, clock: Clock
) -> Iterator[Finding]:
    yield from _describe_fields(monitor, sources)
    for config in monitor.labels.sources:
        yield from _describe_source(monitor, config, clock)


def describe_labels(
    monitor: MonitorConfig, reference: FittedReference | None, totals: LabelTotals
) -> Iterator[Finding]:
    if reference:
        yield from _describe_use(monitor, reference, totals)
    yield from _describe_totals(monitor, totals)


def _describe_fields(monitor: MonitorConfig, sources: SampledSources) -> Iterator[Finding]:
    fields = monitor.fields
    if (unused := sources.label_search.found) and not fields.label:
        text = (
            f"the events' field {shown(unused)} is not used. If it is the true class of a random "
            f'sample of them, set fields.label = "{unused}"; {NEEDS_REPLAY}'
        )
        yield Finding("labels", "ok", text)
    if not (fields.id or fields.label or monitor.labels.sources):
        yield Finding("labels", "ok", advise_ids(monitor, sources.have_places))
    if not sources.batches:
        return
    if fields.id and not sources.has_ids():
        text = f"no sampled event has the id field {shown(fields.id)}, so no audit can draw them"
        if sources.have_places:
            text += f'. If they have no id, set fields.id = "{PLACE}"; {NEEDS_REPLAY}'
        yield Finding("labels", "warning", text)
    seen = sources.shown_fields()
    if absent := [name for name in monitor.labels.show or () if name not in seen]:
        text = f"no sampled event has {listed(absent)} of labels.show, so reviewers will not see it"
        yield Finding("labels", "warning", text)


def _describe_source(
    monitor: MonitorConfig, config: SourceConfig, clock: Clock
) -> Iterator[Finding]:
    name = monitor.labels.source_label(config)
    try:
        description, batches = probe_labels(monitor, config, clock)
    except NothingToReadError:
        yield Finding("source", "ok", f"{name}: no file yet. Labels are read once there is one")
        return
    except (UserError, UnavailableError) as error:
        yield Finding("source", "error", f"{name}: {error}")
        return
    yield Finding("source", "ok", f"{name}: {description}")
    labels, counts = [label for batch in batches for label in batch.labels], ReadCounts()
    for batch in batches:
        counts.add_records(len(batch.labels), batch.rejects)
    if labels:
        text = f"a sample of {len(labels):,} decodes"
        if by_models := sum(is_model(label.reviewer) for label in labels):
            text += f", {by_models:,} of them model-labelled"
        yield Finding("labels", "ok", text)
    yield from describe_rejects("labels", counts)
    settings = monitor.labels
    if not (settings.join_for or settings.budget) and any(not label.event for label in labels):
        text = (
            "labels with only an id count for events that an audit drew, and no others. To label "
            f"any event, set labels.join_for{'' if monitor.fields.id else ' and fields.id'}; "
            f"{NEEDS_REPLAY}"
        )
        yield Finding("labels", "warning", text)


def _describe_use(
    monitor: MonitorConfig, reference: FittedReference, totals: LabelTotals
) -> Iterator[Finding]:
    """Warn of labels that no quantifier learns from, or that come too late for one."""
    settings, size = monitor.labels, monitor.window.size
    users = reference.settings.label_users
    on_events = monitor.fields.label
    if not users and (settings.expects_labels or on_events or totals.audited + totals.joined):
        text = "no quantifier here learns from labels: add `auto`, without `adapt = false`"
        yield Finding("labels", "warning", text)
    effects = {
        "complete_after": "the newest windows will never rest on labels",
        "every": "the labels will lapse between one draw and the next",
    }
    for quantifier in reference.settings.quantifiers:
        if quantifier.name not in users or not (memory := quantifier.parameters.get("memory")):
            continue
        for key, effect in effects.items():
            # Labels start to count a whole window size at a time.
            if (wait := getattr(settings, key)) and wait + size > memory * size:
                text = (
                    f"labels.{key} is {format_duration(wait)}, and the memory of {quantifier.name} "
                    f"reaches back only {memory} windows, or {format_duration(memory * size)}, so "
                    f"{effect}. Raise memory above {wait // size + 1:,}, or use longer windows"
                )
                yield Finding("labels", "warning", text)


def _describe_totals(monitor: MonitorConfig, totals: LabelTotals) -> Iterator[Finding]:
    counted = {
        "from audits": totals.audited,
        "joined": totals.joined,
        "of those model-labelled": totals.model_labelled,
        'answered with "cannot tell"': totals.cannot_tell,
        "held back by complete_after": totals.immature,
        "not used, since their events came with labels": totals.on_event,
    }
    if stored := [f"{count:,} {what}" for what, count in counted.items() if count]:
        yield Finding("labels", "ok", f"stored: {', '.join(stored)}")
    if totals.waiting:
        yield Finding("labels", "ok", f"drawn events that wait for a label: {totals.waiting:,}")
    if totals.unmatched:
        hint = "they wait for their events"
        if not monitor.labels.join_for:
            hint = "to label events that no audit drew, set labels.join_for"
        examples = listed(totals.unmatched_ids)
        text = f"{totals.unmatched:,} match no event, such as {examples}: {hint}"
        yield Finding("labels", "warning", text)
    if totals.expired:
        where = "`prevmon rejects --reason unmatched_label`"
        yield Finding(
            "labels", "warning", f"{totals.expired:,} never matched an event: see {where}"
        )
