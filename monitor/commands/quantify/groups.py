"""The estimates of all the events and of each group, and each group's difference from one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from monitor.commands.grouping import find_group, group_panes, group_sets
from monitor.commands.quantify.inputs import Inputs
from monitor.commands.quantify.shared_rows import labels_add_nothing
from monitor.errors import UserError
from monitor.estimation.difference import Difference, differences
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.span_labels import NO_LABELS
from monitor.events.crossings import fields_of
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema
from monitor.progress import Progress
from monitor.windows.segments import ALL, Segment

COLUMNS = (
    *("quantifier", "class", "prevalence", "lower", "upper"),
    *("naive", "events", "rejects", "fit_pvalue", "basis", "volume"),
)
DIFFERENCE_COLUMNS = ("difference", "difference_lower", "difference_upper")
ALL_REFUSED = "every one of its records was refused"


@dataclass(frozen=True, slots=True)
class ClassGroups:
    """The results for one of `schema.by_class()`."""

    schema: EventSchema
    reference: FittedReference
    sets: Mapping[str, EventSet]
    """By segment. A group whose every record was refused has none."""
    differences: Mapping[tuple[str, str], Difference | str]
    """By quantifier and segment: its difference from the baseline, or why there is none."""


@dataclass(frozen=True, slots=True)
class Groups:
    """All that one reading of the events gives."""

    inputs: Inputs
    names: list[str]
    """The groups' segments in order, without `all`."""
    baseline: str | None
    """The one that the others are compared with."""
    by_class: list[ClassGroups]

    def records(self, segment: str) -> int:
        """How many valid records it has."""
        found = self.by_class[0].sets.get(segment)
        return found.pane.records if found else 0

    def rejects(self, segment: str) -> int:
        """How many of the refused records are known to be its own."""
        counts = self.inputs.counts
        return counts.rejects.total() if segment == ALL else counts.rejects_by_segment[segment]

    def volume(self, segment: str) -> float:
        """The weight of its valid records."""
        found = self.by_class[0].sets.get(segment)
        return found.assessment.volume if found else 0.0

    def refused_volume(self, segment: str) -> float:
        """That of its `rejects`. One without a valid weight counts as an average record."""
        counts, average = self.inputs.counts, self.volume(ALL) / self.records(ALL)
        unweighed = self.rejects(segment) - counts.weighed_rejects[segment]
        return counts.weight_of_rejects[segment] + unweighed * average

    def of_field(self, field: str) -> list[str]:
        """The groups of one entry of `segments`."""
        return of_field(self.names, field, self.inputs.schema)

    def rows(self) -> list[dict[str, Any]]:
        """One for each segment, quantifier and class, with every column."""
        return [
            row
            for segment in (ALL, *self.names)
            for quantifier in self.by_class[0].reference.names
            for own in self.by_class
            for row in self._rows(own, segment, quantifier)
        ]

    def _rows(self, own: ClassGroups, segment: str, quantifier: str) -> Iterator[dict[str, Any]]:
        assessment = own.sets[segment].assessment if segment in own.sets else None
        estimate = assessment.estimates.get(quantifier) if assessment else None
        found = own.differences.get((quantifier, segment))
        change = found if isinstance(found, Difference) else None
        for index, name in enumerate(own.schema.classes):
            if own.schema.only_class in (None, name):
                yield {
                    "quantifier": quantifier,
                    "class": name,
                    "prevalence": estimate and estimate.prevalence[index],
                    "lower": estimate and estimate.lower[index],
                    "upper": estimate and estimate.upper[index],
                    "naive": assessment and assessment.naive[index],
                    "events": assessment.events if assessment else 0,
                    "rejects": self.rejects(segment),
                    "fit_pvalue": assessment and assessment.fit and assessment.fit.pvalue,
                    "basis": estimate and estimate.basis and estimate.basis.value,
                    "volume": assessment.volume if assessment else 0.0,
                    "segment": segment,
                    "difference": change and change.difference[index],
                    "difference_lower": change and change.lower[index],
                    "difference_upper": change and change.upper[index],
                }


def estimate_groups(inputs: Inputs, progress: Progress, against: str | None = None) -> Groups:
    """Read the events and estimate them by `schema.segments`. `against` is a value of the first.

    Raises UserError if nothing has an estimate.
    """
    schema = inputs.schema
    panes = group_panes(inputs.batches(progress), schema, inputs.references)
    names = sorted({*panes[0], *inputs.counts.rejects_by_segment} - {ALL})
    for field in schema.segments:
        if not of_field(names, field, schema):
            wanted = " and ".join(map(shown, fields_of(field)))
            fix = "name each field by itself" if "," in wanted else "check the spelling"
            raise UserError(f"no event has a value in {wanted} to group by: {fix}")
    baseline, others = None, []
    if against is not None:
        others = of_field(names, schema.segments[0], schema)
        baseline = find_group(against, schema.segments[0], others)
        others.remove(baseline)
        if not others:
            raise UserError(f"{baseline} is the only group, so there is none to compare with it")

    by_class = []
    for own, reference, own_panes in zip(schema.by_class(), inputs.references, panes, strict=True):
        progress("Estimating", None, own.only_class or "")
        is_repeat = labels_add_nothing(inputs, reference, own_panes[ALL])
        sets = group_sets(reference, own_panes, {ALL: NO_LABELS} if is_repeat else None)
        if not any(each.assessment.estimates for each in sets.values()):
            whose = f"{own.only_class}: " if own.only_class else ""
            why = next(iter(sets[ALL].assessment.notes.values()))
            raise UserError(f"{whose}there is no estimate: {why}")
        found = _differences(reference, sets, others, baseline) if baseline else {}
        by_class.append(ClassGroups(own, reference, sets, found))
    return Groups(inputs, names, baseline, by_class)


def of_field(names: Iterable[str], field: str, schema: EventSchema) -> list[str]:
    """Those of these segments that one entry of `segments` gives."""
    return [name for name in names if Segment.parse(name, schema.segments).field == field]


def _differences(
    reference: FittedReference, sets: Mapping[str, EventSet], others: list[str], baseline: str
) -> dict[tuple[str, str], Difference | str]:
    found: dict[tuple[str, str], Difference | str] = {}
    pairs = {
        name: (sets[name], sets[baseline]) for name in others if {name, baseline} <= sets.keys()
    }
    for quantifier in reference.names:
        results = differences(reference, quantifier, list(pairs.values())) if pairs else []
        by_segment = dict(zip(pairs, results, strict=True))
        for name in others:
            why = f"every record of {baseline} was refused" if name in sets else ALL_REFUSED
            found[quantifier, name] = by_segment.get(name, why)
    return found
