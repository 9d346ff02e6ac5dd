"""`prevmon quantify`: one estimate for whole files of events, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from monitor.advice import Setting, named_as_options
from monitor.commands.grouping import fit_references, group_panes
from monitor.commands.misfit import likely_causes
from monitor.commands.options import FORM_OPTIONS, parse_method, schema_from_options, state_codes
from monitor.commands.reading import ReadCounts, read_batches
from monitor.commands.unused_labels import LabelSearch
from monitor.errors import UserError
from monitor.estimation.adaptation import Earlier, assess_whole
from monitor.estimation.assessment import Assessment
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.randomness import window_warning
from monitor.estimation.span_labels import SpanLabels
from monitor.events.form_watch import FormWatch
from monitor.events.reference import read_references
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema
from monitor.progress import Progress
from monitor.quantifiers.parameters import check_number
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Basis
from monitor.windows.pane import Pane

COLUMNS = (
    *("quantifier", "class", "prevalence", "lower", "upper"),
    *("naive", "events", "rejects", "fit_pvalue", "basis", "volume"),
)
OPTIONS = {
    Setting.CLASSES: "--classes",
    **FORM_OPTIONS,
    Setting.LABEL_FIELD: "--label-field",
    Setting.LABEL_PROBABILITY_FIELD: "--label-probability-field",
    Setting.WEIGHT_FIELD: "--weight-field",
    Setting.WEIGHT_KIND: "--weight-kind",
    Setting.REFERENCE_BY: "--reference-by",
    Setting.REFERENCE_WEIGHT: "--reference-weight",
}
# Refused records can move a rate by as much as their share, and this much is worth a warning.
_MANY_REJECTS = 0.05
_AFTER_A_MISFIT = {
    Basis.LABELS: "The labels correct for that in the estimate{}.",
    Basis.HEDGED: "The misfit widened the interval{}, and labels on a random sample of the "
    "events would narrow it.",
    Basis.LABEL_SHIFT: "The estimate{} may be wrong by more than its interval: use a reference "
    "that is like these events.",
}


@named_as_options(OPTIONS)
def quantify_files(
    events: Sequence[str],
    reference: Path,
    methods: Sequence[str],
    confidence: float,
    keys: Mapping[str, Any],
    progress: Progress,
) -> tuple[list[dict[str, Any]], list[str]]:
    """A row for each method and class, and what the reader should know before trusting them.

    The events are estimated as one window, and read as these `keys` of `[[monitor]]` say.
    """
    check_number("--confidence", confidence, 0.5, 0.999999)
    quantifiers = [parse_method(method) for method in dict.fromkeys(methods)]
    schema = schema_from_options(reference, keys)
    by_class = schema.by_class()
    tables = read_references(reference, schema)
    references = fit_references(schema, tables, quantifiers, confidence, str(reference))
    counts = ReadCounts()
    search = LabelSearch(schema) if references[0].settings.label_users else None
    watch = FormWatch(schema, tables[0].scores, tables[0].labels)
    batches = read_batches(events, schema, counts, progress, False, search, watch)
    panes = [own["all"] for own in group_panes(batches, schema, references)]
    remarks = state_codes(tables[0], watch, classes_given=keys.get("classes") is not None)
    remarks += _about_records(counts)
    remarks += [f"Warning: {watch.warning}."] if watch.warning else []
    rows = []
    for own, table, fitted, pane in zip(by_class, tables, references, panes, strict=True):
        whose = f"{own.only_class}: " if own.only_class else ""
        assessment = assess_whole(fitted, pane, [SpanLabels.of(pane, {})], Earlier())
        if not assessment.estimates:
            raise UserError(f"{whose}there is no estimate: {next(iter(assessment.notes.values()))}")
        notes = [*table.warnings, *fitted.warnings, *dict.fromkeys(assessment.notes.values())]
        notes += _about_fit(assessment, fitted, own)
        notes += _about_labels(pane, search.found if search else None, fitted, own)
        remarks += [whose + note for note in notes]
        own_rows = _rows(assessment, counts, fitted)
        rows += [row for row in own_rows if own.only_class in (None, row["class"])]
    rows.sort(key=lambda row: references[0].names.index(row["quantifier"]))
    is_plain = not (schema.fields.prediction or schema.fields.score_class or schema.multi_label)
    if keys.get("classes") is None and is_plain and len(schema.classes) == 2:
        remarks.insert(0, f"A single score is read as the probability of {schema.classes[1]!r}.")
    return rows, remarks


def _rows(
    assessment: Assessment, counts: ReadCounts, reference: FittedReference
) -> Iterator[dict[str, Any]]:
    for name in reference.names:
        estimate = assessment.estimates.get(name)
        for index, class_name in enumerate(reference.settings.classes):
            yield {
                "quantifier": name,
                "class": class_name,
                "prevalence": estimate and estimate.prevalence[index],
                "lower": estimate and estimate.lower[index],
                "upper": estimate and estimate.upper[index],
                "naive": assessment.naive[index],
                "events": assessment.events,
                "rejects": counts.rejects.total(),
                "fit_pvalue": assessment.fit and assessment.fit.pvalue,
                "basis": estimate and estimate.basis and estimate.basis.value,
                "volume": assessment.volume,
            }


def _about_records(counts: ReadCounts) -> Iterator[str]:
    yield from counts.about_selection()
    if share := counts.rejects.total() / counts.records:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.rejects.most_common())
        refused = f"{share:.1%} of the records were refused ({reasons})."
        warning = " The estimate is for the others only, which may not be like them."
        yield refused + warning if share >= _MANY_REJECTS else refused
        yield f"The first: {counts.first_reject}"


def _about_fit(
    window: Assessment, reference: FittedReference, schema: EventSchema
) -> Iterator[str]:
    """What a failed fit check means for each estimate, which depends on its basis."""
    if reference.no_fit_check:
        yield f"No fit check is possible: {reference.no_fit_check}"
        return

    by_basis: dict[Basis, list[str]] = defaultdict(list)
    for name in filter(window.estimates.__contains__, reference.names):
        by_basis[window.estimates[name].basis or Basis.LABEL_SHIFT].append(name)
    if Basis.HEDGED in by_basis:  # Its note has just said how many of the scores misfit.
        sentences = ["The fit check fails."]
    elif window.fit and window.fit.pvalue < FIT_FAILS_BELOW:
        sentences = [
            f"The fit check fails: {window.fit.misfit:.1%} of the scores do not look like any "
            "mix of the reference's classes."
        ]
    else:
        return
    for basis, names in by_basis.items():
        whose = f" of {', '.join(names)}" if len(by_basis) > 1 else ""
        sentences.append(_AFTER_A_MISFIT[basis].format(whose))
    yield " ".join(sentences)
    yield from likely_causes(schema)


def _about_labels(
    window: Pane, unused: str | None, reference: FittedReference, schema: EventSchema
) -> Iterator[str]:
    """`unused` is a field of the events that seems to hold true classes, and was not read."""
    if not (users := ", ".join(reference.settings.label_users)):
        return
    if window.labels:
        # An adaptive quantifier leaves out hand-picked labels, with its own note.
        if reference.filtering and (warning := window_warning(window, schema.classes)):
            yield f"{', '.join(reference.filtering)}: {warning}."
        return
    if field := schema.fields.label:
        yield f"No event has a class in {shown(field)}, so no labels were used."
    if unused:
        fix = Setting.LABEL_FIELD.advise(f'"{unused}"')
        also = ". The reference's column must have that name too, or `label`" if field else ""
        yield (
            f"The events' field {shown(unused)} is not used. If it holds the true class of a "
            f"random sample of them, and not the classifier's verdict, {users} can learn from it: "
            f"{fix}{also}."
        )
