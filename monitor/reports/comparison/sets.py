"""Two sets of events against each other, with the segments behind it. It needs no database."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.errors import UserError
from monitor.estimation.breakdown import Breakdown, Pair, break_down
from monitor.estimation.difference import Difference, differences
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.sample import join_notes
from monitor.reports.comparison.rows import REST, FieldRows, Row, Sides
from monitor.reports.comparison.words import Summary, closing_sentence, explain, summarise
from monitor.spelling import check_known
from monitor.windows.nesting import Part, parts_by_field
from monitor.windows.segments import ALL

COLUMNS = (
    *("monitor", "segment", "class", "prevalence", "against"),
    *("difference", "difference_lower", "difference_upper", "contribution"),
    *("from_rate", "from_mix", "finding", "field", "share", "against_share"),
    *("events", "against_events", "pvalue", "basis", "assumes_alike"),
    *("quantifier", "against_segment", "note"),
)

_MOST_SHARES = 1 + 1e-6  # beyond what rounding can add to a field's shares
_FINDINGS = {(True, True): "both", (True, False): "rate", (False, True): "mix"}


@dataclass(frozen=True, slots=True)
class Comparison:
    """The rows, which have COLUMNS, and what to tell a person about them."""

    rows: list[Row]
    """The whole's first, then the segments' by the size of their contribution."""
    summaries: list[Summary]
    """One for each class. Of two classes, only for the second or the one that was asked for."""
    remarks: list[str]

    @classmethod
    def of_classes(cls, comparisons: Sequence["Comparison"]) -> "Comparison":
        """Those of a multi-label monitor's classes as one."""
        return cls(
            _in_order([row for each in comparisons for row in each.rows]),
            [summary for each in comparisons for summary in each.summaries],
            list(dict.fromkeys(remark for each in comparisons for remark in each.remarks)),
        )

    @property
    def sentence(self) -> str:
        """One plain sentence, about the class with the clearest change."""
        return closing_sentence(self.summaries)


def compare_sets(
    reference: FittedReference,
    these: Mapping[str, EventSet],
    against: Mapping[str, EventSet],
    *,
    segment: str = ALL,
    against_segment: str | None = None,
    names: tuple[str, str] | None = None,
    quantifier: str | None = None,
    class_name: str | None = None,
    monitor: str | None = None,
    comparisons: int = 1,
    known: Difference | str | None = None,
) -> Comparison:
    """`these[segment]` against `against[against_segment]`, which must share no event.

    Any segments of the mappings that lie inside those two explain the difference. `names` follow
    "in" in the sentence. `comparisons` is how many are made together, such as the classes of a
    multi-label monitor: they share the chance of a false finding. `known` is what `differences` has
    already given for the two, which it does much faster for many pairs at once.
    """
    quantifier = quantifier or reference.names[0]
    classes = list(reference.settings.classes)
    check_known("quantifier", quantifier, reference.names)
    check_known("class", class_name, classes)
    top = Part(segment, against_segment or segment)
    if these is against and top.name == top.against_name:
        raise UserError(f"{segment!r} cannot be compared with itself")
    of_segments = top.name != top.against_name
    names = names or (top if of_segments else ("these events", "the others"))
    sides = Sides(*names, of_segments, None if of_segments or segment == ALL else segment)

    fields = parts_by_field(*top, {*these, *against})
    parts = [top, *(part for own in fields.values() for part in own)]
    table = _Table(reference, quantifier, monitor, sides, (these, against), parts, known)
    remarks = []
    divided = {}
    for field, own in fields.items():
        if fault := table.why_no_split(top, field, own):
            remarks.append(fault)
        else:
            divided[field] = [table.pairs[part] for part in own]
    breakdowns = break_down(reference, quantifier, table.pairs[top], divided, comparisons)

    rows: list[Row] = []
    summaries = []
    for index, name in enumerate(classes):
        if class_name not in (None, name):
            continue
        whole = table.row(top, index)
        whole |= {"contribution": whole["difference"]}
        by_field = []
        for field, own in fields.items():
            found = list(table.field_rows(top, field, own, index, breakdowns.get(field)))
            rows += found
            if field in breakdowns:
                by_field.append(FieldRows(field, found, breakdowns[field], index))
        rows.append(whole)
        if class_name or len(classes) > 2 or index == 1:
            summaries.append(summarise(whole, by_field, sides, reference.settings.confidence))
            remarks += explain(whole, by_field)
    return Comparison(_in_order(rows), summaries, list(dict.fromkeys(remarks)))


def _in_order(rows: list[Row]) -> list[Row]:
    def place(row: Row) -> tuple[bool, float]:
        if row["field"] is None:
            return False, 0.0
        # Two classes' contributions differ only by rounding, which must not decide their order.
        return True, np.inf if (own := row["contribution"]) is None else -round(abs(own), 12)

    return sorted(rows, key=place)


class _Table:
    """The differences of the whole and its parts, and their rows."""

    def __init__(
        self,
        reference: FittedReference,
        quantifier: str,
        monitor: str | None,
        sides: Sides,
        sets: tuple[Mapping[str, EventSet], Mapping[str, EventSet]],
        parts: Sequence[Part],
        of_first: Difference | str | None,
    ) -> None:
        self._classes, self._quantifier = reference.settings.classes, quantifier
        self._sides = sides.name, sides.against_name
        self._blank = dict.fromkeys(COLUMNS) | {"monitor": monitor, "quantifier": quantifier}
        found = {part: (sets[0].get(part.name), sets[1].get(part.against_name)) for part in parts}
        both = {part: (a, b) for part, (a, b) in found.items() if a and b}
        results = {parts[0]: of_first} if of_first and both.pop(parts[0], None) else {}
        results |= zip(both, differences(reference, quantifier, [*both.values()]), strict=True)
        self.pairs: dict[Part, Pair] = {}
        self._notes: dict[Part, str | None] = {}
        for part, own in found.items():
            result = results.get(part)
            if isinstance(result, Difference):
                self.pairs[part], self._notes[part] = Pair(own, result), result.note
            else:
                self.pairs[part] = Pair(own, None)
                self._notes[part] = join_notes(self._lacks(own)) or result

    def why_no_split(self, top: Part, field: str, parts: Sequence[Part]) -> str | None:
        for side, (name, whole) in enumerate(zip(self._sides, self.pairs[top].sides, strict=True)):
            sets = [own for part in parts if (own := self.pairs[part].sides[side])]
            if whole and not sets:
                return f"There is no split by {field}, which has no segments in {name}."
            volume = sum(own.assessment.volume for own in sets)
            if whole and volume > _MOST_SHARES * whole.assessment.volume:
                return f"There is no split by {field}, whose segments overlap in {name}."
        return None

    def row(self, part: Part, index: int) -> Row:
        pair, row = self.pairs[part], self._named(part, index, self._notes[part])
        columns = ("prevalence", "events"), ("against", "against_events")
        for own, (rate, events) in zip(pair.sides, columns, strict=True):
            row[events] = own.assessment.events if own else 0
            if own and (estimate := own.assessment.estimates.get(self._quantifier)):
                row[rate] = float(estimate.prevalence[index])
        if (found := pair.difference) is not None:
            row |= {
                "prevalence": float(found.prevalence[index]),
                "against": float(found.against[index]),
                "difference": float(found.difference[index]),
                "difference_lower": float(found.lower[index]),
                "difference_upper": float(found.upper[index]),
                "pvalue": float(found.pvalue[index]),
                "basis": found.basis and found.basis.value,
                "assumes_alike": bool(found.assumes_alike),
            }
        return row

    def field_rows(
        self, top: Part, field: str, parts: Sequence[Part], index: int, split: Breakdown | None
    ) -> Iterator[Row]:
        """In the order of the breakdown's arrays."""
        rows = [self.row(part, index) for part in parts]
        if split is not None and len(split.rates) > len(parts):
            rest = Part(field + REST, field + REST)
            row = self._named(rest, index, f"The events that are in no segment of {field}.")
            whole = self.row(top, index)
            for events in ("events", "against_events"):
                row[events] = max(whole[events] - sum(each[events] for each in rows), 0)
            rows.append(row)
        for place, row in enumerate(rows):
            yield row | {"field": field} | ({} if split is None else _split(split, place, index))

    def _named(self, part: Part, index: int, note: str | None) -> Row:
        names = {"segment": part.name, "against_segment": part.against_name}
        return self._blank | names | {"class": self._classes[index], "note": note}

    def _lacks(self, sets: Sequence[EventSet | None]) -> Iterator[str]:
        for name, own in zip(self._sides, sets, strict=True):
            if own is None:
                yield f"There are no events in {name}."
            elif self._quantifier not in own.assessment.estimates:
                why = own.assessment.notes.get(self._quantifier, "it failed").rstrip(".")
                yield f"There is no estimate in {name}: {why}."


def _split(split: Breakdown, place: int, index: int) -> dict[str, Any]:
    at, parts = (place, index), split.contributions
    from_rate, from_mix = float(parts.from_rate[at]), float(parts.from_mix[at])
    return {
        "contribution": from_rate + from_mix,
        "from_rate": from_rate,
        "from_mix": from_mix,
        "finding": _FINDINGS.get((bool(split.by_rate[at]), bool(split.by_mix[at]))),
        "share": float(split.shares[0, place]),
        "against_share": float(split.shares[1, place]),
    }
