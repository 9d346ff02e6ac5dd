"""One estimate for whole files of events, by the daemon's own stages, in bounded memory."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from monitor.errors import UserError
from monitor.estimation.assessment import Assessment, assess
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.reference_rows import ReferenceRows
from monitor.estimation.settings import EstimationSettings, QuantifierSettings
from monitor.events.batch import Reject
from monitor.events.decoder import Decoder
from monitor.events.reference import read_reference, reference_classes
from monitor.events.rejects import describe_reject
from monitor.events.schema import EventSchema, Fields
from monitor.progress import Progress, no_progress
from monitor.quantifiers.parameters import check_number
from monitor.quantifiers.registry import build, canonical
from monitor.quantifiers.sample import FIT_FAILS_BELOW
from monitor.sources.file.source import read_files
from monitor.windows.accumulator import PaneAccumulator
from monitor.windows.admission import Admission
from monitor.windows.pane import Pane

COLUMNS = (
    *("quantifier", "class", "prevalence", "lower", "upper"),
    *("naive", "events", "rejects", "fit_pvalue"),
)
_ONE_PANE = 10**9
_MANY_REJECTS = 0.05
_SETTING = re.compile(r"\b(?:fields\.(\w+)|(score_scale|weight_kind|reference_by))\b(?: =)?")


@dataclass(frozen=True, slots=True)
class Quantified:
    rows: list[dict[str, Any]]
    remarks: list[str]
    """What the reader should know before trusting the rows."""


@dataclass(slots=True)
class _Tally:
    records: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    first_reject: Reject | None = None


def quantify_files(
    events: Sequence[str],
    reference: Path,
    *,
    methods: Sequence[str],
    classes: str | None,
    confidence: float,
    fields: Mapping[str, str | None],
    settings: Mapping[str, str | None],
    progress: Progress = no_progress,
) -> Quantified:
    """`fields` and `settings` have the keys of a monitor's configuration."""
    check_number("--confidence", confidence, 0.5, 0.999999)
    quantifiers = [parse_quantifier(method) for method in dict.fromkeys(methods)]
    try:
        schema = schema_from_options(reference, classes, fields, settings)
        table = read_reference(reference, schema)
        recipe = FittedReference(
            EstimationSettings(
                list(schema.classes), _ONE_PANE, 1, confidence, schema.reference_by, quantifiers
            ),
            ReferenceRows.of(table),
            str(reference),
        )
        pane, tally = _summarise(events, schema, recipe, progress)
        (assessment,) = assess(recipe, [pane], [[pane.labelled()]])
        if not assessment.estimates:
            raise UserError(f"there is no estimate: {next(iter(assessment.notes.values()))}")
    except UserError as error:
        raise UserError(_as_options(str(error))) from None
    remarks = [*table.warnings, *recipe.warnings, *_remarks(assessment, tally, recipe)]
    if classes is None and not schema.fields.prediction and len(schema.classes) == 2:
        remarks.insert(0, f"A single score is read as the probability of {schema.classes[1]!r}.")
    return Quantified(list(_rows(assessment, tally, recipe)), list(map(_as_options, remarks)))


def parse_quantifier(text: str) -> QuantifierSettings:
    """From `method` or `method:key=value,key=value`."""
    method, _, rest = text.partition(":")
    parameters = {}
    for item in filter(None, rest.split(",")):
        key, equals, value = item.partition("=")
        if not equals:
            raise UserError(f"--method {text}: write parameters as in emq:calib_function=bcts")
        parameters[key.strip()] = _value(value.strip())
    try:
        build(method, parameters)
    except UserError as error:
        raise UserError(f"--method {text}: {error}") from None
    return QuantifierSettings(text, canonical(method), parameters)


def _value(text: str) -> bool | int | float | str:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def schema_from_options(
    reference: Path,
    classes: str | None,
    fields: Mapping[str, str | None],
    settings: Mapping[str, str | None],
) -> EventSchema:
    try:
        named = Fields.model_validate(fields)
        names = reference_classes(reference, named) if classes is None else classes.split(",")
        return EventSchema.model_validate({"classes": names, "fields": named, **settings})
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(map(str, problem["loc"][:1]))
        place = f"fields.{key}: " if key in fields else f"--{key.replace('_', '-')}: " * bool(key)
        raise UserError(place + problem["msg"].removeprefix("Value error, ")) from None


def _summarise(
    events: Sequence[str], schema: EventSchema, recipe: FittedReference, progress: Progress
) -> tuple[Pane, _Tally]:
    decoder, tally = Decoder(schema, timed=False), _Tally()
    admission = Admission(0, [], recipe.groups)
    accumulator = PaneAccumulator(_ONE_PANE, schema.weight_kind, len(schema.classes))
    for pattern in {os.path.abspath(name): name for name in events}.values():
        for chunk in read_files(pattern, schema):
            batch = decoder.decode(chunk, now=0)
            # A pane tells records with equal scores apart by their times.
            batch = replace(batch, times=tally.records + np.arange(len(batch)))
            accumulator.add(batch, {}, admission.group_names(batch))
            tally.records += len(batch)
            tally.rejects += batch.rejects.counts
            tally.first_reject = tally.first_reject or next(iter(batch.rejects.examples), None)
            progress("Reading", None, f"{tally.records:,} events")
    if not tally.records and tally.first_reject:
        raise UserError(f"every event was refused. {describe_reject(tally.first_reject)}")
    if not tally.records:
        raise UserError(f"there are no events in {', '.join(events)}")
    (pane,) = accumulator.panes().values()
    return pane, tally


def _rows(
    assessment: Assessment, tally: _Tally, recipe: FittedReference
) -> Iterator[dict[str, Any]]:
    for name in recipe.names:
        estimate = assessment.estimates.get(name)
        for index, class_name in enumerate(recipe.settings.classes):
            yield {
                "quantifier": name,
                "class": class_name,
                "prevalence": estimate and estimate.prevalence[index],
                "lower": estimate and estimate.lower[index],
                "upper": estimate and estimate.upper[index],
                "naive": assessment.naive[index],
                "events": assessment.events,
                "rejects": tally.rejects.total(),
                "fit_pvalue": assessment.fit and assessment.fit.pvalue,
            }


def _remarks(assessment: Assessment, tally: _Tally, recipe: FittedReference) -> Iterator[str]:
    yield from dict.fromkeys(assessment.notes.values())
    if tally.first_reject:
        refused = tally.rejects.total()
        share = refused / (refused + tally.records)
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in tally.rejects.most_common())
        yield f"{share:.1%} of the records were refused ({reasons})." + (
            " The estimate is for the others only, which may not be like them."
            if share >= _MANY_REJECTS
            else ""
        )
        yield f"The first: {describe_reject(tally.first_reject)}"
    if recipe.no_fit_check:
        yield f"No fit check is possible: {recipe.no_fit_check}"
    elif assessment.fit and assessment.fit.pvalue < FIT_FAILS_BELOW:
        yield (
            f"The fit check fails: {assessment.fit.misfit:.1%} of the scores do not look like any "
            "mix of the reference's classes, so the estimate may be wrong by more than its "
            "interval. Use a reference that is like these events."
        )


def _as_options(message: str) -> str:
    """The shared readers advise in the configuration's words; here those are options."""
    return _SETTING.sub(
        lambda found: f"--{found[1]}-field" if found[1] else f"--{found[2].replace('_', '-')}",
        message,
    )
