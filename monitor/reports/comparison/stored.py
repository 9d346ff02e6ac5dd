"""Comparisons of stored events, for `prevmon compare` and the API alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from monitor.engine.periods import PeriodEvents, PeriodReader, open_periods
from monitor.errors import UserError
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.reports.comparison import sets
from monitor.reports.comparison.sets import Comparison, compare_sets
from monitor.reports.comparison.spans import Span, WantedSpans
from monitor.reports.reader import Reader
from monitor.store import history
from monitor.store.filter import Filter
from monitor.times import format_duration
from monitor.windows.nesting import are_disjoint, parts_by_field
from monitor.windows.segments import ALL

TIMES = "since", "until", "against_since", "against_until"
COLUMNS = (*sets.COLUMNS, *TIMES, "incomplete")

_NO_EVENTS = "There are no stored events yet. `prevmon rejects` shows whether any were refused."


@dataclass(frozen=True, slots=True)
class Question:
    """What is to be compared."""

    wanted: Filter  # Its times are not used.
    against: str | None  # The other segment.
    spans: WantedSpans

    @classmethod
    def parse(cls, options: Mapping[str, Any], now: float) -> Self:
        """From a command's options or a request's parameters. Times are text."""
        spans = WantedSpans.parse(
            (options["since"], options["until"]),
            (options["against_since"], options["against_until"]),
            options["period"],
            options["timezone"],
            now,
        )
        wanted = Filter.parse({**options, "since": None, "until": None}, now)
        against = options["against"]
        if against is not None and wanted.segment is None:
            raise UserError(f"give the segment that is to be compared against {against!r}")
        return cls(wanted, against, spans)

    @property
    def segments(self) -> tuple[str, str]:
        own = self.wanted.segment or ALL
        return own, self.against or own


@dataclass(frozen=True, slots=True)
class MonitorComparison:
    """One monitor's. Its rows have COLUMNS."""

    monitor: str
    comparison: Comparison
    spans: tuple[Span, Span]
    """As they are covered."""
    incomplete: bool


@dataclass(frozen=True, slots=True)
class Answer:
    monitors: list[MonitorComparison]

    @property
    def remarks(self) -> list[str]:
        return [self._of(each, text) for each in self.monitors for text in each.comparison.remarks]

    @property
    def sentences(self) -> list[str]:
        """One for each monitor."""
        return [self._of(each, each.comparison.sentence) for each in self.monitors] or [_NO_EVENTS]

    def _of(self, each: MonitorComparison, text: str) -> str:
        return f"{each.monitor}: {text}" if len(self.monitors) > 1 else text


def compare_history(
    reader: Reader,
    question: Question,
    fitted: Sequence[FittedReference] = (),
    most_panes: int | None = None,
) -> Answer:
    """Compare each monitor that has what the question names.

    References that are `fitted` already are not fitted again. Where a monitor's segments could
    take more than `most_panes` panes to read, they are left out, with a remark.
    """
    wanted = question.wanted
    with reader.checked(wanted) as connection:
        stored = history.stored_monitors(connection, wanted.monitor)
        names = {each.name: list(history.segment_ids(connection, each.id)) for each in stored}
    if question.against is not None:
        with reader.checked(replace(wanted, segment=question.against)):
            pass
    found, faults = [], []
    for monitor, segments in names.items():
        if lacking := [name for name in question.segments if name not in segments]:
            faults += [f"{monitor!r} has no segment {name!r}" for name in lacking if name != ALL]
            continue
        readers = open_periods(reader.database, monitor, fitted)
        chosen = [r for r in readers if r.stored and wanted.class_name in (None, *_classes(r))]
        if chosen and wanted.quantifier not in (None, *(now := chosen[0].reference.names)):
            faults.append(f"{monitor!r} now has only the quantifiers {', '.join(now)}")
        elif chosen:
            found.append(_compare(question, chosen, len(readers), segments, most_panes))
    if faults and not found:
        raise UserError(f"there is nothing to compare: {'; '.join(faults)}")
    return Answer(found)


def _classes(reader: PeriodReader) -> Sequence[str]:
    return reader.monitor.classes[1:] if reader.monitor.is_one_class else reader.monitor.classes


def _compare(
    question: Question,
    readers: Sequence[PeriodReader],
    comparisons: int,
    names: Sequence[str],
    most_panes: int | None,
) -> MonitorComparison:
    """`readers` are one monitor's: several with `multi_label`."""
    first, (segment, against_segment) = readers[0], question.segments
    spans, remarks = _spans(question, first)
    fields = parts_by_field(segment, against_segment, names).values()
    inside = {name for own in fields for part in own for name in part}.intersection(names)
    wanted = sorted({segment, against_segment, *inside})
    if most_panes is not None:
        each = len(readers) * _steps(set(spans), first)
        if each * len({segment, against_segment}) > most_panes:
            raise UserError(f"that is over the limit of {most_panes:,} panes: choose shorter spans")
        if each * len(wanted) > most_panes:
            remarks.append(
                f"There is no split by segment, as {len(inside):,} segments over these spans are "
                f"over the limit of {most_panes:,} panes. `prevmon compare` has no limit."
            )
            wanted = sorted({segment, against_segment})

    found = []
    for reader in readers:
        ranges = [(span.start, span.end) for span in dict.fromkeys(spans)]
        periods = list(reader.read(ranges, wanted, reader.reference))
        sides = _Sides(question, spans, (periods[0], periods[-1]), reader)
        own_class = reader.monitor.classes[1] if reader.monitor.is_one_class else None
        result = compare_sets(
            reader.reference,
            *sides.sets(),
            segment=segment,
            against_segment=against_segment,
            names=sides.names(),
            quantifier=question.wanted.quantifier,
            class_name=own_class or question.wanted.class_name,
            monitor=reader.monitor.name,
            comparisons=comparisons,
        )
        found.append(sides.added_to(result, remarks))
    whole = Comparison.of_classes(found)
    return MonitorComparison(first.monitor.name, whole, sides.covered, any(sides.lacking))


def _spans(question: Question, reader: PeriodReader) -> tuple[tuple[Span, Span], list[str]]:
    """The spans to read, and remarks on them. Raises UserError if the sides could share events."""
    segment, against_segment = question.segments
    start, end = reader.stored or (0, 0)
    if reader.lifetime and not (question.against and question.spans.is_all_history):
        end = min(end, reader.lifetime.bulk[1])  # A misdated event is not where the events end.
    last_final = (
        start if reader.watermark is None else reader.watermark // reader.step * reader.step
    )
    if question.wanted.final_only:
        end = min(end, last_final)
    own, other, remarks = question.spans.resolve(
        (start, end), question.against is not None, question.wanted.final_only
    )
    if question.wanted.final_only and max(own.end, other.end) > last_final:
        own, other = (_up_to(last_final, span) for span in (own, other))
    if own.overlaps(other) and not are_disjoint(segment, against_segment):
        if question.against is None:
            raise UserError(f"the spans {own} and {other} overlap, so they would share events")
        raise UserError(_why_shared(segment, against_segment))
    return (own, other), remarks


def _up_to(end: int, span: Span) -> Span:
    if span.start >= end:
        raise UserError(f"no events from {span} are final yet")
    return span if span.end <= end else Span(span.start, end)


def _why_shared(segment: str, against: str) -> str:
    if segment == against:
        return f"{segment!r} cannot be compared with itself: leave out against to compare its spans"
    return (
        f"{segment!r} and {against!r} can share events, which an interval for their difference "
        "would count on both sides: compare two values of one field, or two spans"
    )


def _steps(spans: Iterable[Span], reader: PeriodReader) -> int:
    """The most panes that one segment can have in these spans."""
    start, end = reader.stored or (0, 0)
    return sum(max(min(s.end, end) - max(s.start, start), 0) for s in spans) // reader.step


class _Sides:
    """The two sides as they were read, and how they fall short of what was asked for."""

    def __init__(
        self,
        question: Question,
        spans: tuple[Span, Span],
        periods: tuple[PeriodEvents, PeriodEvents],
        reader: PeriodReader,
    ) -> None:
        self._question, self._periods, self._stored = question, periods, reader.stored
        self._of_all = set(question.segments) == {ALL}
        self._is_shared = spans[0] == spans[1]
        own, other = (
            replace(span, start=period.start, end=period.end)
            for span, period in zip(spans, periods, strict=True)
        )
        self.covered = own, other
        for span, period in zip(spans, periods, strict=True):
            if period.start == period.end and not self._is_shared:
                step = format_duration(reader.step)
                raise UserError(f"the span {span} is shorter than the monitor's step of {step}")
        is_all_history = self._is_shared and question.spans.is_all_history
        self.lacking = [
            (period.incomplete and not is_all_history)
            or (period.all_pruned if self._of_all else period.pruned)
            for period in periods
        ]
        # Segments lose their panes sooner than `all`, and then no longer add up to it.
        self._parts_pruned = self._of_all and any(p.notes != p.all_notes for p in periods)

    def sets(self) -> list[Mapping[str, EventSet]]:
        if not self._parts_pruned:
            return [period.sets for period in self._periods]
        return [{n: own for n, own in p.sets.items() if n == ALL} for p in self._periods]

    def names(self) -> tuple[str, str]:
        if self._is_shared:
            return self._question.segments
        names = []
        for segment, span, period, lacks in zip(
            self._question.segments, self.covered, self._periods, self.lacking, strict=True
        ):
            name = span.name(self._question.spans.zone)
            name += " (incomplete)" if lacks and period.sets else ""
            names.append(f"{segment} in {name}" if self._question.against else name)
        return names[0], names[1]

    def added_to(self, result: Comparison, remarks: Sequence[str]) -> Comparison:
        """With the spans in its rows, and these remarks and the spans' before its own."""
        (own, other), zone = self.covered, self._question.spans.zone
        times = dict(zip(TIMES, (own.start, own.end, other.start, other.end), strict=True))
        rows = [row | times | {"incomplete": any(self.lacking)} for row in result.rows]
        said = [
            f"Events from {own}" + ("." if self._is_shared else f", against {other}."),
            *remarks,
        ]
        if zone.key != "UTC":
            said.append(f"Periods, and times without a Z, are in {zone.key}.")
        for span, period in zip(self.covered, self._periods, strict=True):
            notes = period.all_notes if self._of_all else period.notes
            said += [f"In {span.name(zone)}: {note}" for note in notes if period.sets]
        if self._parts_pruned:
            said.append(
                "There is no split by segment, as retention.panes has deleted the segments' "
                "events of that time."
            )
        if self._stored and not all(period.sets for period in self._periods):
            said.append(f"The stored events run from {Span(*self._stored)}.")
        return replace(result, rows=rows, remarks=[*said, *result.remarks])
