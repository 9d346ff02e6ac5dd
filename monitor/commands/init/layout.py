"""Infer how the reference and the events are written: the keys that the decoder needs."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from monitor.advice import Setting
from monitor.commands.init import inference, outputs
from monitor.commands.init.sampling import Conditions, is_plain, text_table
from monitor.commands.options import schema_from_options
from monitor.commands.unused_labels import LABEL_NAMES
from monitor.errors import UserError
from monitor.events.batch import Chunk, Reject
from monitor.events.class_order import distinct_labels
from monitor.events.columns import matching
from monitor.events.decoder import Decoder
from monitor.events.fields.labels import is_code
from monitor.events.formats.tables import LINE, read_table
from monitor.events.paths.syntax import EVERY
from monitor.events.reference_columns import classes_in
from monitor.events.reference_form import score_class_in
from monitor.events.rejects import describe_reject, shown
from monitor.events.schema import CLASS, MAX_CLASSES, EventSchema, fold
from monitor.validation import validated

_LISTS_TRIED = 6  # Each costs a reading of the sample.
_FEW_REFUSED = 0.02


@dataclass(frozen=True, slots=True)
class Hints:
    """What the user said, in place of what would be inferred."""

    time: str | None = None
    score: str | None = None
    label: str | None = None
    time_format: str | None = None
    timezone: str | None = None
    reference_weight: str | None = None
    classes: str | None = None
    score_class: str | None = None
    reference_score: str | None = None
    each: str | None = None
    where: Conditions = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Layout:
    """A schema, and the two files as text."""

    schema: EventSchema
    events: pl.DataFrame
    reference: pl.DataFrame


def find_layout(
    path: Path, chunks: Sequence[Chunk], hints: Hints, now: float, globs: Sequence[str]
) -> Layout:
    """Records are taken as single events, unless opening a list in them reads more."""
    whole = text_table(chunks, hints.each, hints.where)
    if whole.is_empty() and not any(text_table(chunks, EVERY).shape):
        rejects = (describe_reject(chunk) for chunk in chunks if isinstance(chunk, Reject))
        among = f" that {Setting.WHERE} asks for" if hints.where else ""
        nothing = f"there are no events{among} in {', '.join(globs)}: name a file that holds some"
        raise UserError(next(rejects, nothing))
    expected = [*filter(None, [hints.label]), *LABEL_NAMES, *whole.columns]
    rows = read_table(path, expected)
    rows = pl.DataFrame([each for each in rows if each.name != LINE and is_plain(each.name)])

    def attempt(each: str | None) -> Layout:
        events = whole if each == hints.each else text_table(chunks, each, hints.where)
        return Layout(_schema(path, rows, events, replace(hints, each=each), now), events, rows)

    if hints.each:
        return attempt(hints.each)
    best, refused, failure = None, 1.0, None
    try:
        best = attempt(None)
    except UserError as error:
        failure = error
    else:
        fields = best.schema.fields
        if "[0]" in (output := fields.prediction or fields.score) and not hints.score:
            # The first item alone would be a silent sample of a batch.
            return attempt(output[: output.rindex("[0]")].replace("[0]", EVERY) + EVERY)
        refused = _refused_share(best.schema, chunks, now)
    for each in _lists(whole) if refused > _FEW_REFUSED else ():
        with suppress(UserError):
            other = attempt(each)
            if (share := _refused_share(other.schema, chunks, now)) < refused - _FEW_REFUSED:
                best, refused = other, share
    if best is None:
        raise failure or UserError("there are no events")
    return best


def _lists(events: pl.DataFrame) -> Iterator[str]:
    names = [each.name for each in events if each.str.starts_with("[").any()]
    names.sort(key=lambda name: not inference.is_like(inference.SCORE_LIKE, name))
    yield from (name.replace("[0]", EVERY) + EVERY for name in names[:_LISTS_TRIED])
    yield from [EVERY] if events.is_empty() else []


def _refused_share(schema: EventSchema, chunks: Sequence[Chunk], now: float) -> float:
    """Of the records, those with wrong scores. Others may lack theirs because of their kind."""
    batches = [Decoder(schema).decode(chunk, now) for chunk in chunks[:_LISTS_TRIED]]
    wrong = sum(batch.rejects.counts["bad_score"] for batch in batches)
    events = sum(map(len, batches))
    return wrong / (wrong + events) if events else 1.0


def _schema(
    path: Path, reference: pl.DataFrame, events: pl.DataFrame, hints: Hints, now: float
) -> EventSchema:
    keys: dict[str, Any] = {"time_format": hints.time_format, "timezone": hints.timezone or "UTC"}
    timing = validated(EventSchema, {"classes": ("a", "b"), **keys})
    if hints.time:
        time = inference.given_column(events, hints.time, Setting.TIME_FIELD, "the events")
        inference.check_times(events[time], timing)
    else:
        time = inference.time_field(events, timing, now)
    label, unordered = _labels(path, reference, hints)
    rest = reference.drop(label, strict=False)
    if unordered.multi_label:
        rest = rest.drop([label.replace(CLASS, name) for name in unordered.classes])

    role, output = _events_output(events.drop(time), unordered, rest.columns, label, hints)
    own = _reference_output(path, rest, unordered, (role, output), hints)
    if role == "score":
        of_reference = unordered.with_fields(score=own["score"])
        keys["score_scale"] = scale = inference.score_scale(rest, of_reference)
        of_reference = of_reference.model_copy(update={"score_scale": scale})
        if score_class := score_class_in(rest, label, of_reference):
            own["score_class"] = score_class
    fields = {"time": time, role: output}
    if hints.score_class:
        fields["score_class"] = hints.score_class
    if unordered.multi_label:
        keys |= {"multi_label": True, "classes": unordered.classes}
        own |= {} if label == f"label_{CLASS}" else {"label": label}
    elif label in fields.values():
        own["label"] = label
    elif label != "label":
        fields["label"] = label
    if hints.classes:
        keys["classes"] = hints.classes
    if name := hints.reference_weight:
        keys["reference_weight"] = inference.given_column(
            reference, name, Setting.REFERENCE_WEIGHT, str(path)
        )
    # What the reference's reader finds by itself needs no setting.
    has_output = bool(matching(reference.columns, output)) or CLASS in output
    if (
        own[role] == output
        or (own[role] == role and not has_output)
        or (own[role] == role and CLASS in output)
    ):
        del own[role]
    keys |= {"fields": fields, "reference_fields": own, "each": hints.each, "where": hints.where}
    schema = schema_from_options(path, keys)
    return schema if hints.classes else _spelled_as_fields(schema, events.columns)


def _spelled_as_fields(schema: EventSchema, fields: Sequence[str]) -> EventSchema:
    """Labels match in any case, and the keys of JSON do not, so those decide the classes' names."""
    for pattern in [schema.fields.score] if CLASS in schema.fields.score else [f"p_{CLASS}", CLASS]:
        found = [matching(classes_in(fields, pattern), name) for name in schema.classes]
        if all(found) and not schema.multi_label:
            classes = tuple(
                spelled[0] if fold(spelled[0]) == fold(name) else name
                for name, spelled in zip(schema.classes, found, strict=True)
            )
            return schema.model_copy(update={"classes": classes})
    return schema


def _labels(path: Path, reference: pl.DataFrame, hints: Hints) -> tuple[str, EventSchema]:
    """The column or pattern of the true classes, and a schema with those in any order."""
    pattern = hints.label if hints.label and CLASS in hints.label else f"label_{CLASS}"
    flags = [
        name
        for name in classes_in(reference.columns, pattern)
        if (column := pattern.replace(CLASS, name)) in reference
        and all(map(is_code, reference[column].drop_nulls().unique()))
    ]
    is_asked = pattern == hints.label or not (hints.label or matching(reference.columns, "label"))
    if len(flags) > 1 and is_asked:
        names = hints.classes.split(",") if hints.classes else flags
        return pattern, validated(EventSchema, {"classes": names, "multi_label": True})
    if hints.label:
        label = inference.given_column(reference, hints.label, Setting.LABEL_FIELD, str(path))
    else:
        label = inference.label_field(reference)
    schema = _with_classes(reference[label], hints)
    # A reference that is cut from the events may have their verdict in `label`.
    other = inference.first_named(reference.drop(label).columns, LABEL_NAMES)
    if other and not hints.label and score_class_in(reference, other, schema) == label:
        return other, _with_classes(reference[other], hints)
    return label, schema


def _with_classes(labels: pl.Series, hints: Hints) -> EventSchema:
    """Labels that cannot be classes are left for the reference's reader to explain."""
    names = hints.classes.split(",") if hints.classes else sorted(distinct_labels(labels))
    return EventSchema.model_construct(
        classes=tuple([*names, "?", "??"][: max(2, min(len(names), MAX_CLASSES))])
    )


def _events_output(
    events: pl.DataFrame, schema: EventSchema, in_reference: Sequence[str], label: str, hints: Hints
) -> tuple[str, str]:
    if hints.score and CLASS in hints.score:
        return "score", hints.score
    if hints.score:
        name = inference.given_column(events, hints.score, Setting.SCORE_FIELD, "the events")
        return outputs.role_of(events[name], schema.classes), name
    unlabelled = events.drop(matching(events.columns, label))
    return outputs.output_field(unlabelled, schema, in_reference, "the events")


def _reference_output(
    path: Path, table: pl.DataFrame, schema: EventSchema, events: tuple[str, str], hints: Hints
) -> dict[str, str]:
    """By role, as in `reference_fields`."""
    role, output = events
    if hints.reference_score:
        return {role: hints.reference_score}
    if found := matching(table.columns, output) or matching(table.columns, role):
        return {role: output if matching(found, output) else role}
    if CLASS in output and classes_in(table.columns, output):
        return {role: output}
    if role == "prediction":
        table = table.select(each.name for each in table if not inference.is_fractional(each))
        if not table.width:
            raise UserError(
                f"the events have a bare class in {shown(output)}, and {path} has only scores: "
                f"{Setting.SCORE_FIELD.advise()} with the events' field of scores, "
                "or give the reference a column 'prediction'"
            )
    known = [output, re.split(r"[.\[]", output)[-1]]
    try:
        own_role, own = outputs.output_field(table, schema, known, str(path))
    except UserError as error:
        advice = Setting.REFERENCE_SCORE.advise()
        raise UserError(str(error).replace(Setting.SCORE_FIELD.advise(), advice)) from None
    return {role: own if own_role == role else output}
