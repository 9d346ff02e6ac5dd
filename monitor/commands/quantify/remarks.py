"""What the reader of `quantify` should know before trusting its rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from monitor.advice import Setting
from monitor.commands.misfit import likely_causes
from monitor.commands.quantify.groups import ALL_REFUSED, ClassGroups, Groups, of_field
from monitor.commands.quantify.inputs import Inputs
from monitor.commands.quantify.shared_rows import about_shared_rows
from monitor.estimation.assessment import Assessment
from monitor.estimation.difference import Difference
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.randomness import window_warning
from monitor.events.crossings import fields_of
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Basis
from monitor.rates import percent
from monitor.windows.pane import Pane
from monitor.windows.segments import ALL

_GROUPS_NAMED, _GROUP_REMARKS = 3, 20  # There can be a thousand groups, each with its own figures.
_AFTER_A_MISFIT = {
    Basis.LABELS: "The labels correct for that in the estimate{}.",
    Basis.HEDGED: "The misfit widened the interval{}, and labels on a random sample of the "
    "events would narrow it.",
    Basis.LABEL_SHIFT: "The estimate{} may be wrong by more than its interval: use a reference "
    "that is like these events.",
}


def remarks_on(groups: Groups) -> list[str]:
    """In whole sentences. Raises UserError if the events were read by a guess."""
    inputs = groups.inputs
    records = {name: groups.records(name) for name in (ALL, *groups.names)}
    remarks = [*inputs.remarks(), *about_ungrouped(inputs.schema, records)]
    for place, own in enumerate(groups.by_class):
        reference, whole = own.reference, own.sets[ALL]
        used = {name: each.pane.labels for name, each in own.sets.items() if each.labels.by_source}
        notes = list(about_reference(inputs, place, whole.pane, used))
        notes += dict.fromkeys(whole.assessment.notes.values())
        notes += _about_fit(whole.assessment, reference, own.schema)
        notes += about_labels(whole.pane, inputs.unused_labels, reference, own.schema)
        notes += _about_groups(own, groups.names, said=notes)
        notes += _about_assumption(own, groups.names)
        whose = f"{own.schema.only_class}: " if own.schema.only_class else ""
        remarks += [whose + note for note in notes]
    return remarks


def about_ungrouped(schema: EventSchema, records: Mapping[str, int]) -> Iterator[str]:
    """`records` are the valid ones of each segment."""
    total = records[ALL]
    for field in schema.segments:
        if lacking := total - sum(records[name] for name in of_field(records, field, schema)):
            wanted = " or no ".join(map(shown, fields_of(field)))
            yield f"{lacking:,} of {total:,} events have no {wanted}, and count in {ALL!r} only."


def about_reference(
    inputs: Inputs, place: int, whole: Pane, labels: Mapping[str, int]
) -> Iterator[str]:
    """That of one of `schema.by_class()`. The rest is as for `about_shared_rows`."""
    reference = inputs.references[place]
    yield from (*inputs.tables[place].warnings, *reference.warnings)
    yield from about_shared_rows(inputs, reference, whole, labels)
    if reference.no_fit_check:
        yield f"No fit check is possible: {reference.no_fit_check}."


def _about_groups(own: ClassGroups, names: Sequence[str], said: Sequence[str]) -> list[str]:
    """Groups that have the same remark share a line."""
    groups_by_note: dict[str, list[str]] = defaultdict(list)
    for name in names:
        for note in dict.fromkeys(_about_group(own, name)):
            groups_by_note[note].append(name)
    lines = [
        f"{_some_of(those)}: {note}" for note, those in groups_by_note.items() if note not in said
    ]
    if (more := len(lines) - _GROUP_REMARKS) > 1:
        lines[_GROUP_REMARKS:] = [f"There are {more:,} more remarks on single groups."]
    return lines


def _about_group(own: ClassGroups, name: str) -> Iterator[str]:
    if name not in own.sets:
        yield f"There is no estimate: {ALL_REFUSED}."
        return
    reference, found = own.reference, own.sets[name]
    notes = found.assessment.notes.values()
    yield from notes
    yield from _about_fit(found.assessment, reference, own.schema)
    if found.pane.labels:
        yield from about_labels(found.pane, None, reference, own.schema)
    for quantifier in reference.names:
        change = own.differences.get((quantifier, name))
        if isinstance(change, str) and change not in notes:
            yield f"There is no difference: {change.rstrip('.')}."
        elif isinstance(change, Difference) and change.note:
            yield change.note


def _about_assumption(own: ClassGroups, names: Sequence[str]) -> Iterator[str]:
    """Which results take the classifier's errors in a group from a reference that all share."""
    schema, reference = own.schema, own.reference
    if all(fields_of(field) == [schema.reference_by] for field in schema.segments):
        return
    assuming = [
        name
        for name in names
        if name in own.sets
        for estimate in own.sets[name].assessment.estimates.values()
        if estimate.basis in (Basis.LABEL_SHIFT, Basis.HEDGED)
    ]
    assuming += [
        name
        for (_, name), change in own.differences.items()
        if isinstance(change, Difference) and change.assumes_alike
    ]
    if not (assuming := sorted(set(assuming))):
        return
    whose = "This assumes"
    if len(assuming) < len(names):
        whose = f"The results for {_some_of(assuming)} assume"
    remedy = "label a random sample of each group's events"
    if not reference.settings.label_users:
        remedy += " and use the default method"
    if not schema.fields.label:
        remedy += f", and {Setting.LABEL_FIELD.advise()}"
    yield (
        f"{whose} that the classifier errs alike in every group, as it does in the reference. "
        f"To drop that assumption, {remedy}."
    )


def _some_of(names: Sequence[str]) -> str:
    more = len(names) - _GROUPS_NAMED
    return "; ".join(names[:_GROUPS_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _about_fit(
    window: Assessment, reference: FittedReference, schema: EventSchema
) -> Iterator[str]:
    """What a failed fit check means for each estimate, which depends on its basis."""
    by_basis: dict[Basis, list[str]] = defaultdict(list)
    for name in filter(window.estimates.__contains__, reference.names):
        by_basis[window.estimates[name].basis or Basis.LABEL_SHIFT].append(name)
    if Basis.HEDGED in by_basis:  # Its note has just said how many of the scores misfit.
        sentences = ["The fit check fails."]
    elif window.fit and window.fit.pvalue < FIT_FAILS_BELOW:
        sentences = [
            f"The fit check fails: {percent(window.fit.misfit)} of the scores do not look like "
            "any mix of the reference's classes."
        ]
    else:
        return
    for basis, names in by_basis.items():
        whose = f" of {', '.join(names)}" if len(by_basis) > 1 else ""
        sentences.append(_AFTER_A_MISFIT[basis].format(whose))
    yield " ".join(sentences)
    yield from likely_causes(schema)


def about_labels(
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
