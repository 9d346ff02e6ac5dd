"""Reads a monitor's periods, a few in each transaction."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from monitor.engine.periods.extent import Extent
from monitor.engine.periods.joining import joined_assessment
from monitor.engine.periods.layout import Layout, Span
from monitor.engine.periods.lifetime import Lifetime
from monitor.engine.periods.references import StoredReferences
from monitor.engine.periods.spans import StoredSpans
from monitor.engine.periods.stretch import Stretch, estimate, read_stretch
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.span_labels import Source
from monitor.store import history, panes
from monitor.store.database import Database
from monitor.store.history import StoredMonitor
from monitor.times import format_time
from monitor.windows.pane import merge
from monitor.windows.priority import cap_for
from monitor.windows.segments import ALL, Segment

# A transaction ends once it holds this much, or has covered this many panes of `all`.
_TURN_BYTES, _TURN_PANES, _TURN_PERIODS = 32 << 20, 50_000, 400
_FEWEST_IN_TURN = 2  # So the two sides of a comparison see one state of the database.
# With many classes, a period's segments share this much for their scores, down to so many rows.
_SEGMENTS_BYTES, _FEWEST_ROWS = 128 << 20, 512
_OTHER_REFERENCE = (
    "The history of this time was made with another reference. If the classifier has changed "
    "since, these figures are wrong."
)


@dataclass(frozen=True, slots=True)
class PeriodEvents:
    """One period's events and estimates."""

    start: int
    end: int
    """With `start`, as covered, after moving to panes' edges."""
    sets: dict[str, EventSet]
    """Those of the wanted segments that have events, `all` first and then by name."""
    labels: dict[str, int]
    """How many labels each of those has, also ones that its estimates left out."""
    reference: FittedReference | None
    """The one that estimated it. None if it has no events, or was estimated with several."""
    incomplete: bool
    pruned: bool
    """Whether any wanted segment has lost events. They are pruned sooner than `all`."""
    all_pruned: bool
    cut: bool
    notes: list[str]
    """For the wanted segments."""
    all_notes: list[str]
    """Those that apply to `all`."""


@dataclass(slots=True)
class _Period:
    """One that has been read. Its stretches have events, and are in the order of time."""

    asked: Span
    covered: Span
    of_all: list[Stretch] = field(default_factory=list)
    of_rest: list[Stretch] = field(default_factory=list)
    """If the segments are pruned in part, they are pooled with only that much of `all`."""
    notes: list[str] = field(default_factory=list)

    @property
    def stretches(self) -> list[Stretch]:
        return [*self.of_all, *self.of_rest]


class PeriodReader:
    """Of one class of a multi-label monitor, or of a whole other monitor. For one thread."""

    def __init__(
        self,
        database: Database,
        connection: sa.Connection,
        monitor: StoredMonitor,
        fitted: Sequence[FittedReference],
    ) -> None:
        self._database, self.monitor = database, monitor
        extent = Extent.read(connection, monitor.id)
        self.step, self.watermark = extent.step, extent.watermark
        self.stored = extent.stored
        """The [start, end) of the stored panes, if there are any."""
        self._references = StoredReferences(connection, monitor.id, extent, fitted)
        self.reference = self._references.newest
        """That of the newest window."""
        self.lifetime = extent.panes
        """Also the time whose panes are pruned."""
        if extent.pruned_before is not None and extent.all_id is not None:
            self.lifetime = Lifetime.with_history(
                extent.panes, connection, extent.all_id, self.step, self.reference.settings.size
            )

    def read(
        self,
        periods: Sequence[Span],
        segments: Sequence[str] | None,
        reference: FittedReference | None = None,
    ) -> Iterator[PeriodEvents]:
        """Each [start, end) in order. No `segments` means every one.

        Without a `reference`, each time has that of its windows in the history. No transaction is
        open while the caller has control.
        """
        waiting, spans = deque(periods), StoredSpans(self.monitor)
        while waiting:
            with self._database.read() as connection:
                turn = self._turn(connection, spans, waiting, segments, reference)
            while turn:
                yield turn.popleft()

    def _turn(
        self,
        connection: sa.Connection,
        spans: StoredSpans,
        waiting: deque[Span],
        segments: Sequence[str] | None,
        reference: FittedReference | None,
    ) -> deque[PeriodEvents]:
        extent = Extent.read(connection, self.monitor.id)
        spans.begin(connection)
        self._references.refresh(connection)
        read, held, seconds = list[_Period](), 0, 0
        while waiting and len(read) < _TURN_PERIODS:
            read.append(period := self._read(spans, extent, waiting.popleft(), segments, reference))
            held += sum(stretch.size for stretch in period.stretches)
            seconds += period.covered[1] - period.covered[0]
            is_full = held > _TURN_BYTES or seconds > _TURN_PANES * self.step
            if is_full and len(read) >= _FEWEST_IN_TURN:
                break
        estimate(spans, [stretch for period in read for stretch in period.stretches])
        return deque(_events(spans, extent, period, segments) for period in read)

    def _read(
        self,
        spans: StoredSpans,
        extent: Extent,
        asked: Span,
        segments: Sequence[str] | None,
        reference: FittedReference | None,
    ) -> _Period:
        period = _Period(asked, (extent.edge(asked[0]), extent.edge(asked[1])))
        if (stored := extent.stored) is None:
            return period
        stretches = self._references.stretches(spans.connection, extent, period.covered)
        if reference is not None:
            if any(own is not reference for _, own in stretches):
                period.notes.append(_OTHER_REFERENCE)
            stretches = [(period.covered, reference)]

        def read(span: Span, own: FittedReference, wanted: Sequence[str] | None) -> list[Stretch]:
            if max(span[0], stored[0]) >= min(span[1], stored[1]):
                return []
            layout = Layout.of(span, self.step, stored, own.settings)
            stretch = read_stretch(spans, own, layout, *self._pooled(spans, span, own, wanted))
            return [stretch] if stretch.read else []

        kept = extent.kept_from(of_all=False)
        for (start, end), own in stretches:
            if kept is None or start >= kept:
                period.of_all += read((start, end), own, segments)
            else:
                period.of_all += read((start, end), own, [ALL])
                period.of_rest += [] if _is_only_all(segments) else read((kept, end), own, segments)
        return period

    def _pooled(
        self, spans: StoredSpans, span: Span, own: FittedReference, wanted: Sequence[str] | None
    ) -> tuple[list[str], float]:
        """The segments that the wanted ones' estimates need, and the share of rows for each."""
        if _is_only_all(wanted):
            return [], 1.0
        names = [
            n for n in panes.segments_between(spans.connection, self.monitor.id, *span) if n != ALL
        ]
        classes = len(self.monitor.classes)
        rows = _SEGMENTS_BYTES // (max(len(names), 1) * (32 + 4 * classes))
        share_kept = min(max(rows, _FEWEST_ROWS) / cap_for(classes, labelled=False), 1.0)
        if wanted is not None and own.adaptive:
            fields = {Segment.parse(name).field for name in wanted}
            return [name for name in names if Segment.parse(name).field in fields], share_kept
        return [name for name in names if wanted is None or name in wanted], share_kept


def _is_only_all(segments: Sequence[str] | None) -> bool:
    return segments is not None and set(segments) <= {ALL}


def _events(
    spans: StoredSpans, extent: Extent, period: _Period, segments: Sequence[str] | None
) -> PeriodEvents:
    found = {name for stretch in period.stretches for name in stretch.sets}
    found = found if segments is None else found.intersection(segments)
    sets = {name: _event_set(spans, period, name) for name in spans.segment_ids if name in found}
    start, end = period.covered
    incomplete, cut = extent.incomplete_notes(start, end), extent.cut_note(*period.asked)
    pruned = extent.pruned_note(start, end, _is_only_all(segments))
    all_pruned = extent.pruned_note(start, end, of_all=True)
    others = [note for stretch in period.of_all for note in stretch.notes]
    others += period.notes if period.of_all else []
    others += filter(None, [extent.sliver_note(start, end)])
    if len(references := {stretch.reference for stretch in period.of_all}) > 1:
        changed = format_time(period.of_all[-1].layout.start)
        others.append(f"The reference changed at {changed}. Each event is corrected with its own.")
    return PeriodEvents(
        start,
        end,
        sets,
        {name: _label_count(own) for name, own in sets.items()},
        references.pop() if len(references) == 1 else None,
        bool(incomplete),
        bool(pruned),
        bool(all_pruned),
        bool(cut),
        list(filter(None, [*incomplete, pruned, cut, *others])),
        list(filter(None, [*incomplete, all_pruned, cut, *others])),
    )


def _event_set(spans: StoredSpans, period: _Period, name: str) -> EventSet:
    own = [
        each for each in (period.of_all if name == ALL else period.stretches) if name in each.sets
    ]
    if len(own) == 1:
        return own[0].sets[name]
    sets = [stretch.sets[name] for stretch in own]
    span = min(each.layout.start for each in own), period.covered[1]
    whole = spans.with_labels(name, span, merge(each.pane for each in sets))
    return EventSet(whole.pane, whole.labels, joined_assessment(whole.pane, sets))


def _label_count(own: EventSet) -> int:
    by_id = (sets for source, sets in own.labels.by_source.items() if source is not Source.EVENTS)
    return own.pane.labels + sum(len(each.labels) for sets in by_id for each in sets.values())


def open_periods(
    database: Database, monitor: str, fitted: Iterable[FittedReference] = ()
) -> list[PeriodReader]:
    """A reader for each class of a multi-label monitor, or one. None if nothing is stored.

    A stored recipe is fitted again, unless it is among those that are `fitted` already.
    """
    known = list(fitted)
    with database.read() as connection:
        stored = history.stored_monitors(connection, monitor)
        rows = [row for whole in stored for row in whole.parts or (whole,)]
        return [PeriodReader(database, connection, row, known) for row in rows]
