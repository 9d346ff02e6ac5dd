"""Infer a monitor's settings from a reference and some events, and try them on both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.commands.cycles import look_for_cycles
from monitor.commands.init import inference
from monitor.commands.init.layout import Hints, Layout, find_layout
from monitor.commands.init.metrics import Selection, find_selection
from monitor.commands.init.outputs import classes_named_in
from monitor.commands.init.sampling import sample
from monitor.commands.misfit import MAX_CHECKED_SCORES, describe_misfit, is_notable
from monitor.commands.options import state_codes
from monitor.commands.reading import ReadCounts, in_time_order
from monitor.commands.recent_events import read_recent
from monitor.commands.unused_labels import LABEL_NAMES
from monitor.commands.weight_kinds import WEIGHT_NAMES, likeliest_kind
from monitor.commands.window_size import events_per_window, suitable_window
from monitor.errors import UserError
from monitor.events.batch import Batch, Chunk
from monitor.events.columns import as_numbers, is_absent, matching
from monitor.events.decoder import Decoder
from monitor.events.fields.labels import class_indexes
from monitor.events.form_watch import FormWatch
from monitor.events.formats.tables import read_table
from monitor.events.mixed_metrics import MetricSearch
from monitor.events.reference import Reference, read_reference, read_references
from monitor.events.reference_weights import is_chance
from monitor.events.rejects import listed, shown
from monitor.events.schema import PLACE, EventSchema
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.diagnosis import diagnose
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.sample import Sample, as_matrix
from monitor.sources.file.settings import FileSourceConfig
from monitor.times import MICROSECONDS

# Every segment costs storage and time, so only the coarsest fields are switched on.
_MAX_SEGMENT_FIELDS, _FEW_VALUES = 3, 20
_MAX_OTHER_SEGMENTS = 8  # The other candidates go into a comment of one line.
_MODEL_NAMES = ("model", "model_version", "model_id", "model_name", "version")


@dataclass(frozen=True, slots=True)
class Proposal:
    """The settings to write, those to suggest in comments, and the doubts about the files."""

    schema: EventSchema
    size: int
    step: int
    events_per_window: float
    other_segments: list[str]
    optional: dict[str, str]
    """What was seen but needs the user's word: `id`, `label`, `weight` with a guess at its
    `weight_kind`, `reference_by` and `reference_weight`."""
    warnings: list[str]
    cycles: str
    notes: dict[str, str]
    """By key, a comment that the sample has prompted."""
    has_repeats: bool  # Whether the sample holds some event twice.


def propose(reference: Path, globs: Sequence[str], hints: Hints, now: float) -> Proposal:
    """Raises UserError if a setting is in doubt, or if the files do not decode under it."""
    chunks = sample(globs, None)
    layout, notes, warnings = find_layout(reference, chunks, hints, now, globs), {}, []
    if not hints.where and (selection := _selection(layout, reference)):
        field, (value, *others) = selection.field, selection.values
        hints = replace(hints, each=layout.schema.each, where={field: [value]})
        layout = find_layout(reference, chunks, hints, now, globs)
        notes["where"] = f"others: {listed(others)}" if others else "the records with a score"
        if not selection.is_sure:
            warnings.append(
                f"the log has several metrics in {shown(field)}, and {shown(value)} was taken only "
                f"as the commonest. If the reference is about {listed(others)}, edit `where`"
            )
    rows, events = layout.reference, layout.events
    chunks = sample(globs, layout.schema)
    schema, watch = _settled(layout.schema, reference, chunks, now)

    # Where classes do not exclude each other, the first one stands for all in the window's size.
    parts = schema.by_class()
    references = read_references(reference, schema)
    usable = references[0]
    codes = state_codes(usable, watch, classes_given=bool(hints.classes))
    if codes and not schema.multi_label:
        notes["classes"] = "0 or false is the first, and 1 or true the second"
    for each, read in zip(parts, references, strict=True):
        warnings += [*read.warnings, *_doubts(reference, read, each)]
    batches = [Decoder(parts[0]).decode(chunk, now) for chunk in chunks]
    warnings = list(dict.fromkeys([*warnings, *_refusals(ReadCounts(batches))]))

    warnings += [watch.warning] if watch.warning else []
    search = MetricSearch(schema)
    warnings += [search.warning] if any(map(search.look_at, chunks)) and search.warning else []
    optional = _optional(rows, events, schema)
    if "weight" in optional:
        field = optional["weight"]
        optional["weight_kind"] = likeliest_kind(field, as_numbers(events[field]))
    if usable.unused_weight and not is_chance(usable.unused_weight):
        optional["reference_weight"] = usable.unused_weight
    taken = [
        *schema.fields.named().values(),
        *schema.where,
        optional.get("label", ""),
        optional.get("weight", ""),
    ]
    candidates = inference.segment_fields(events, schema.classes, taken)
    chosen = [
        name
        for name, values in candidates.items()
        if values <= _FEW_VALUES and not inference.is_numeric(events[name])
    ][:_MAX_SEGMENT_FIELDS]
    sampled = in_time_order(batches)
    warnings += _misfit(usable, sampled, parts[0])
    seconds = sampled.times / MICROSECONDS
    size, step = suitable_window(seconds, as_matrix(sampled.scores))
    return Proposal(
        schema.model_copy(update={"segments": tuple(chosen)}),
        size,
        step,
        events_per_window(seconds, size),
        [name for name in candidates if name not in chosen][:_MAX_OTHER_SEGMENTS],
        optional,
        warnings,
        _cycles(usable, globs, parts[0], step, now),
        notes,
        optional["id"] in events and events[optional["id"]].n_unique() < events.height,
    )


def _selection(layout: Layout, path: Path) -> Selection | None:
    schema, events = layout.schema, layout.events
    outputs = [schema.fields.prediction] if schema.fields.prediction else schema.score_fields()
    found = [column for name in outputs for column in matching(events.columns, name)]
    if not found:
        return None
    shared = [*inference.id_fields(events), schema.fields.time]
    words = [*schema.classes, path.stem, *(name or "" for _, name in schema.reference_fields)]
    return find_selection(events, events[found[0]], shared, layout.reference, words, schema.classes)


def _settled(
    schema: EventSchema, path: Path, chunks: Sequence[Chunk], now: float
) -> tuple[EventSchema, FormWatch]:
    """The schema with what the daemon would ask for, and what that then makes of the events."""
    fields = schema.fields
    if not (fields.prediction or fields.score_class or schema.multi_label):
        named = classes_named_in(fields.score, schema.classes)
        is_shared = fields.score in read_table(path, [fields.score], only_expected=True)
        if len(schema.classes) == 2 and named == [schema.classes[0]] and not is_shared:
            schema = schema.with_fields(score_class=f"@{named[0]}")
    watch = _watched(schema, path, chunks, now)
    if verdict := watch.fixes.get(Setting.LABEL_FIELD):
        # The reference has the true class under the name that the events have the predicted one.
        own = schema.reference_fields.model_copy(update={"label": verdict})
        schema = schema.with_fields(label=None).model_copy(update={"reference_fields": own})
        watch = _watched(schema, path, chunks, now)
    if fixes := watch.fixes:
        if pattern := fixes.get(Setting.SCORE_FIELD):
            schema = schema.with_fields(score=str(pattern))
        if name := fixes.get(Setting.SCORE_CLASS_FIELD):
            schema = schema.with_fields(score_class=str(name))
        watch = _watched(schema, path, chunks, now)
    if top := watch.fixes.get(Setting.TOP_SCORES):
        schema = schema.model_copy(update={"top_scores": top})
        watch = _watched(schema, path, chunks, now)
    if problem := watch.conclude():
        raise UserError(problem)
    return schema, watch


def _watched(schema: EventSchema, path: Path, chunks: Sequence[Chunk], now: float) -> FormWatch:
    reference, decoder = read_reference(path, schema.by_class()[0]), Decoder(schema)
    watch = FormWatch(schema, reference.scores, reference.labels)
    for chunk in chunks:
        watch.look_at(chunk, decoder.decode(chunk, now))
    return watch


def _doubts(path: Path, reference: Reference, schema: EventSchema) -> Sequence[str]:
    scores, labels, weights = reference.scores, reference.labels, reference.weights
    try:
        return diagnose(scores, labels, schema.classes, weights, sampled=weights is not None)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _cycles(
    reference: Reference, globs: Sequence[str], schema: EventSchema, step: int, now: float
) -> str:
    events = read_recent([FileSourceConfig(path=glob) for glob in globs], schema, now)
    if not events:
        return "there are too few events to tell"
    quantifier, scores, labels = Auto(), reference.scores, reference.labels
    if reference.weights is None:
        quantifier.fit(scores, labels)
    else:
        quantifier.fit(scores, labels, reference.weights, weight_kind="sampling")
    return look_for_cycles(events, quantifier, step).description


def _optional(reference: pl.DataFrame, events: pl.DataFrame, schema: EventSchema) -> dict[str, str]:
    found = {}
    label = inference.first_named(events.columns, LABEL_NAMES)
    if label and not (schema.fields.label or schema.multi_label):
        values = events[label].filter(~is_absent(events[label]))
        if len(values) and (class_indexes(values, schema.classes) >= 0).all():
            found["label"] = label
    weight = inference.first_named(events.columns, WEIGHT_NAMES)
    if weight and inference.is_numeric(events[weight]):
        found["weight"] = weight
    model = inference.first_named(events.columns, _MODEL_NAMES)
    if model and matching(reference.columns, model):
        found["reference_by"] = model
    taken = schema.fields.named().values()
    found = {key: name for key, name in found.items() if name not in taken}
    identity = [name for name in taken if name in events and name != schema.fields.label]
    return found | {"id": inference.id_field(events, identity) or PLACE}


def _misfit(reference: Reference, events: Batch, schema: EventSchema) -> list[str]:
    """A warning if the latest events are clearly unlike the reference."""
    scores = as_matrix(events.scores[-MAX_CHECKED_SCORES:])
    ones = np.ones(len(scores))
    check = FitCheck(reference.scores, reference.labels, schema.classes, reference.weights)
    [fit] = check.check([Sample(scores, ones, ones)])
    return [describe_misfit("the sampled scores", fit, schema)] if fit and is_notable(fit) else []


def _refusals(counts: ReadCounts) -> list[str]:
    """A warning if some of the sample is refused, and a UserError if most of it is."""
    if not counts.records:
        raise UserError("there are no events yet: name a file that holds some")
    refused = counts.rejects.total()
    share = f"{refused:,} of {counts.records:,}"
    text = f"{share} sampled events would be refused, such as {counts.first_reject}"
    if refused > counts.events:
        raise UserError(text)
    return [text] if refused else []
