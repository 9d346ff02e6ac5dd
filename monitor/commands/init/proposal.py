"""What `prevmon init` makes of a reference and some events."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from monitor.commands import traffic
from monitor.commands.init import inference
from monitor.commands.init.sampling import is_plain, text_table
from monitor.errors import UserError
from monitor.events.batch import Batch, Chunk, Reject
from monitor.events.columns import matching
from monitor.events.decoder import Decoder
from monitor.events.formats.tables import LINE, read_table
from monitor.events.reference import read_reference, reference_classes
from monitor.events.rejects import describe_reject
from monitor.events.schema import EventSchema, Fields
from monitor.quantifiers.diagnosis import diagnose
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.file.source import probe_files

_MOST_SEGMENT_FIELDS = 3
_FEW_VALUES = 20
_MODEL_NAMES = ("model", "model_version", "model_id", "model_name", "version")
_WEIGHT_NAMES = ("weight", "sample_weight", "count", "n")


@dataclass(frozen=True, slots=True)
class Hints:
    """What the user said, in place of what would be inferred."""

    time: str | None = None
    score: str | None = None
    label: str | None = None
    time_format: str | None = None
    timezone: str | None = None


@dataclass(frozen=True, slots=True)
class Proposal:
    schema: EventSchema
    size: int
    step: int
    events_per_window: float
    other_segments: list[str]
    optional: dict[str, str]
    """Fields that were seen but need the user's word: `label`, `weight` and `reference_by`."""
    warnings: list[str]


def propose(reference: Path, globs: Sequence[str], hints: Hints, now: float) -> Proposal:
    chunks = _sample(globs, None)
    events = text_table(chunks)
    if events.is_empty():
        raise UserError(_no_events(globs, chunks))
    expected = [*filter(None, [hints.label]), *inference.LABEL_NAMES, *events.columns]
    rows = read_table(reference, expected)
    rows = _without(rows, [name for name in rows.columns if name == LINE or not is_plain(name)])
    try:
        schema = _schema(reference, rows, events, hints, now)
    except ValidationError as error:
        raise UserError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    usable = read_reference(reference, schema)
    try:
        warnings = [*usable.warnings, *diagnose(usable.scores, usable.labels, schema.classes)]
    except UserError as error:
        raise UserError(f"{reference}: {error}") from None
    batches = [Decoder(schema).decode(chunk, now) for chunk in _sample(globs, schema)]
    warnings += _refusals(batches)

    optional = _optional(rows, events, schema)
    taken = [
        *schema.fields.named().values(),
        *(optional.get(key, "") for key in ("label", "weight")),
    ]
    candidates = inference.segment_fields(events, schema.classes, taken)
    chosen = [
        name
        for name, values in candidates.items()
        if values <= _FEW_VALUES and not inference.is_numeric(events[name])
    ][:_MOST_SEGMENT_FIELDS]
    seconds = traffic.seconds_of(batches)
    size, step = traffic.suitable_window(seconds, traffic.scores_of(batches))
    return Proposal(
        schema.model_copy(update={"segments": tuple(chosen)}),
        size,
        step,
        traffic.events_per_window(seconds, size),
        [name for name in candidates if name not in chosen][:8],
        optional,
        warnings,
    )


def _sample(globs: Sequence[str], schema: EventSchema | None) -> list[Chunk]:
    probes = (probe_files(FileSourceConfig(path=glob), schema) for glob in globs)
    return [chunk for probe in probes for chunk in probe.chunks]


def _schema(
    path: Path, reference: pl.DataFrame, events: pl.DataFrame, hints: Hints, now: float
) -> EventSchema:
    settings: dict[str, Any] = {
        "time_format": hints.time_format,
        "timezone": hints.timezone or "UTC",
    }
    timing = EventSchema(classes=("a", "b"), **settings)
    if hints.time:
        time = inference.stated(events, hints.time, "--time", "the events")
        inference.check_times(events[time], timing)
    else:
        time = inference.time_field(events, timing, now)
    if hints.label:
        label = inference.stated(reference, hints.label, "--label", str(path))
    else:
        label = inference.label_field(reference)

    labels, rest = reference[label], _without(reference, [label])
    if hints.score:
        field = inference.stated(events, hints.score, "--score", "the events")
        role = inference.role_of(events[field], labels)
    else:
        unlabelled = _without(events, [time, *matching(events.columns, label)])
        role, field = inference.score_field(unlabelled, labels, "the events", rest.columns)
    if matching([label], field):
        raise UserError(
            f"{field!r} is the true class in {path} but the prediction in the events: "
            "rename the reference's column, and name it with --label"
        )
    # The reference may call the events' field plainly `score` or `prediction`.
    own = field if matching(rest.columns, field) else role
    labelled = {} if label == "label" else {"label": label}
    classes = reference_classes(path, Fields.model_validate({role: own, **labelled}))
    if role == "score":
        as_reference = EventSchema(classes=classes, fields=Fields(score=own))
        settings["score_scale"] = inference.score_scale(rest, as_reference)
    fields = Fields.model_validate({"time": time, role: field, **labelled})
    return EventSchema(classes=classes, fields=fields, **settings)


def _without(table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame([column for column in table if column.name not in names])


def _optional(reference: pl.DataFrame, events: pl.DataFrame, schema: EventSchema) -> dict[str, str]:
    found = {}
    label = inference.named(events.columns, ["label"])
    if label and not schema.fields.label and inference.holds_classes(events[label], schema.classes):
        found["label"] = label
    weight = inference.named(events.columns, _WEIGHT_NAMES)
    if weight and inference.is_numeric(events[weight]):
        found["weight"] = weight
    model = inference.named(events.columns, _MODEL_NAMES)
    if model and matching(reference.columns, model):
        found["reference_by"] = model
    return {key: name for key, name in found.items() if name not in schema.fields.named().values()}


def _no_events(globs: Sequence[str], chunks: Sequence[Chunk]) -> str:
    for chunk in chunks:
        if isinstance(chunk, Reject):
            return describe_reject(chunk)
    return f"there are no events in {', '.join(globs)}: name a file that holds some"


def _refusals(batches: Sequence[Batch]) -> list[str]:
    accepted = sum(map(len, batches))
    refused = sum(batch.rejects.counts.total() for batch in batches)
    if not refused and not accepted:
        raise UserError("there are no events yet: name a file that holds some")
    if not refused:
        return []
    first = next(reject for batch in batches for reject in batch.rejects.examples)
    text = (
        f"{refused:,} of {accepted + refused:,} sampled events would be refused, "
        f"such as {describe_reject(first)}"
    )
    if refused > accepted:
        raise UserError(text)
    return [text]
