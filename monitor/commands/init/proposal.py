"""Infer a monitor's settings from a reference and some events, and try them on both."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.commands.cycles import look_for_cycles
from monitor.commands.init import inference
from monitor.commands.init.sampling import is_plain, text_table
from monitor.commands.misfit import MAX_CHECKED_SCORES, describe_misfit, is_notable
from monitor.commands.options import schema_from_options
from monitor.commands.reading import ReadCounts, in_time_order
from monitor.commands.recent_events import read_recent
from monitor.commands.unused_labels import LABEL_NAMES
from monitor.commands.weight_kinds import WEIGHT_NAMES, likeliest_kind
from monitor.commands.window_size import events_per_window, suitable_window
from monitor.errors import UserError
from monitor.events.batch import Batch, Chunk, Reject
from monitor.events.columns import as_numbers, is_absent, matching
from monitor.events.decoder import Decoder
from monitor.events.fields.labels import class_indexes
from monitor.events.formats.tables import LINE, read_table
from monitor.events.reference import Reference, read_reference
from monitor.events.reference_weights import is_chance
from monitor.events.rejects import describe_reject
from monitor.events.schema import PLACE, EventSchema
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.diagnosis import diagnose
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.sample import Sample, as_matrix
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.file.whole import probe_files
from monitor.times import MICROSECONDS
from monitor.validation import validated

# Every segment costs storage and time, so only the coarsest fields are switched on.
_MAX_SEGMENT_FIELDS, _FEW_VALUES = 3, 20
_MAX_OTHER_SEGMENTS = 8  # The other candidates go into a comment of one line.
_MODEL_NAMES = ("model", "model_version", "model_id", "model_name", "version")


@dataclass(frozen=True, slots=True)
class Hints:
    """What the user said, in place of what would be inferred."""

    time: str | None = None
    score: str | None = None
    label: str | None = None
    time_format: str | None = None
    timezone: str | None = None
    reference_weight: str | None = None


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


def propose(reference: Path, globs: Sequence[str], hints: Hints, now: float) -> Proposal:
    """Raises UserError if a setting is in doubt, or if the files do not decode under it."""
    chunks = _sample(globs, None)
    events = text_table(chunks)
    if events.is_empty():
        rejects = (describe_reject(chunk) for chunk in chunks if isinstance(chunk, Reject))
        nothing = f"there are no events in {', '.join(globs)}: name a file that holds some"
        raise UserError(next(rejects, nothing))
    expected = [*filter(None, [hints.label]), *LABEL_NAMES, *events.columns]
    rows = read_table(reference, expected)
    rows = pl.DataFrame([each for each in rows if each.name != LINE and is_plain(each.name)])
    schema = _schema(reference, rows, events, hints, now)

    usable = read_reference(reference, schema)
    try:
        sampled = usable.weights is not None
        doubts = diagnose(
            usable.scores, usable.labels, schema.classes, usable.weights, sampled=sampled
        )
    except UserError as error:
        raise UserError(f"{reference}: {error}") from None
    batches = [Decoder(schema).decode(chunk, now) for chunk in _sample(globs, schema)]
    warnings = [*usable.warnings, *doubts, *_refusals(ReadCounts(batches))]

    optional = _optional(rows, events, schema)
    if "weight" in optional:
        field = optional["weight"]
        optional["weight_kind"] = likeliest_kind(field, as_numbers(events[field]))
    if usable.unused_weight and not is_chance(usable.unused_weight):
        optional["reference_weight"] = usable.unused_weight
    taken = [*schema.fields.named().values(), optional.get("label", ""), optional.get("weight", "")]
    candidates = inference.segment_fields(events, schema.classes, taken)
    chosen = [
        name
        for name, values in candidates.items()
        if values <= _FEW_VALUES and not inference.is_numeric(events[name])
    ][:_MAX_SEGMENT_FIELDS]
    sample = in_time_order(batches)
    warnings += _misfit(usable, sample, schema)
    seconds = sample.times / MICROSECONDS
    size, step = suitable_window(seconds, as_matrix(sample.scores))
    return Proposal(
        schema.model_copy(update={"segments": tuple(chosen)}),
        size,
        step,
        events_per_window(seconds, size),
        [name for name in candidates if name not in chosen][:_MAX_OTHER_SEGMENTS],
        optional,
        warnings,
        _cycles(usable, globs, schema, step, now),
    )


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


def _sample(globs: Sequence[str], schema: EventSchema | None) -> list[Chunk]:
    probes = (probe_files(FileSourceConfig(path=glob), schema) for glob in globs)
    return [chunk for probe in probes for chunk in probe.chunks]


def _schema(
    path: Path, reference: pl.DataFrame, events: pl.DataFrame, hints: Hints, now: float
) -> EventSchema:
    settings = {"time_format": hints.time_format, "timezone": hints.timezone or "UTC"}
    timing = validated(EventSchema, {"classes": ("a", "b"), **settings})
    if hints.time:
        time = inference.given_column(events, hints.time, Setting.TIME_FIELD, "the events")
        inference.check_times(events[time], timing)
    else:
        time = inference.time_field(events, timing, now)
    if hints.label:
        label = inference.given_column(reference, hints.label, Setting.LABEL_FIELD, str(path))
    else:
        label = inference.label_field(reference)

    labels, rest = reference[label], reference.drop(label)
    if hints.score:
        field = inference.given_column(events, hints.score, Setting.SCORE_FIELD, "the events")
        role = inference.role_of(events[field], labels)
    else:
        unlabelled = events.drop({time, *matching(events.columns, label)})
        role, field = inference.score_field(unlabelled, labels, rest.columns)
    if matching([label], field):
        raise UserError(
            f"{field!r} is the true class in {path} but the prediction in the events: "
            "rename the reference's column, and name it with --label"
        )
    # The reference may call the events' field plainly `score` or `prediction`.
    own = field if matching(rest.columns, field) else role
    labelled = {} if label == "label" else {"label": label}
    of_reference = schema_from_options(path, {"fields": {role: own, **labelled}})
    if role == "score":
        settings["score_scale"] = inference.score_scale(rest, of_reference)
    keys = {"classes": of_reference.classes, "fields": {"time": time, role: field, **labelled}}
    if name := hints.reference_weight:
        column = inference.given_column(reference, name, Setting.REFERENCE_WEIGHT, str(path))
        settings["reference_weight"] = column
    return schema_from_options(path, {**keys, **settings})


def _optional(reference: pl.DataFrame, events: pl.DataFrame, schema: EventSchema) -> dict[str, str]:
    found = {}
    label = inference.first_named(events.columns, LABEL_NAMES)
    if label and not schema.fields.label:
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
    return found | {"id": inference.id_field(events.drop(taken, strict=False)) or PLACE}


def _misfit(reference: Reference, sample: Batch, schema: EventSchema) -> list[str]:
    """A warning if the latest events are clearly unlike the reference."""
    scores = as_matrix(sample.scores[-MAX_CHECKED_SCORES:])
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
