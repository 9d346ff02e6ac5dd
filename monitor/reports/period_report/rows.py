"""From the events of consecutive periods to rows, each with its change from the one before."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from monitor.engine.periods import PeriodEvents, PeriodReader
from monitor.estimation.difference import Difference, differences
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.forking import forked
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Estimate, join_notes
from monitor.reports.calendar import Period
from monitor.store import history
from monitor.store.history import Row
from monitor.windows.segments import ALL

COLUMNS = (
    *history.COLUMNS,
    *("period", "count", "count_lower", "count_upper"),
    *("change", "change_lower", "change_upper", "change_basis", "change_note"),
    *("incomplete", "pruned", "cut"),
)
# What a row has besides, for documents. The last two are about its change.
_MORE = ("notes", "confidence", "pvalue", "against_part")

NO_EVENTS = "No events."
_NEW_REFERENCE = (
    "The reference changed, so no change is given. `prevmon recompute` applies one to both periods."
)
_PAIRS_AT_ONCE = 200  # Differences are faster in batches, but each pair holds two merged panes.


@dataclass(slots=True)
class _Cell:
    """What is kept of one segment in one period, once its panes are gone."""

    shared: Row
    naive: Sequence[float] | None = None
    estimates: dict[str, Estimate] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    changes: dict[str, Difference | str] = field(default_factory=dict)
    change_note: str | None = None


class PeriodRows:
    """The rows of one `PeriodReader`. Each segment has every period, with or without events."""

    def __init__(
        self, part: PeriodReader, segments: Sequence[str], quantifier: str | None, now: float
    ) -> None:
        self._now = now
        self._part, self._segments, self._quantifier = part, segments, quantifier
        self._cells: list[dict[str, _Cell]] = []
        self._waiting: dict[FittedReference, list[tuple[_Cell, EventSet, EventSet]]]
        self._waiting = defaultdict(list)
        self.quantifiers: list[str] = []
        """In the order of the settings, so that the first is the monitor's own."""

    def read(self, before: Period, periods: Sequence[Period]) -> Iterator[Period]:
        """Estimate the periods, yielding each when it is read. The first follows `before`."""
        ranges = [(each.start, each.end) for each in (before, *periods)]
        found = self._part.read(ranges, self._segments)
        earlier, names = next(found), list(self._part.reference.names)
        for period, events in zip(periods, found, strict=True):
            cells = {name: self._cell(period, events, name) for name in self._segments}
            for name, cell in cells.items():
                names += [each for each in cell.estimates if each not in names]
                self._pair(cell, name, events, earlier)
            self._cells.append(cells)
            if sum(map(len, self._waiting.values())) >= _PAIRS_AT_ONCE:
                self._take_differences()
            earlier = events
            yield period
        self._take_differences()
        self.quantifiers = [name for name in names if self._quantifier in (None, name)]

    def read_with_fork(self, before: Period, periods: Sequence[Period]) -> Iterator[Period]:
        """As `read`, with the later half read meanwhile by a copy of this process."""
        half = (len(periods) + 1) // 2

        def read_later() -> tuple[list[dict[str, _Cell]], list[str]]:
            later = PeriodRows(self._part, self._segments, self._quantifier, self._now)
            list(later.read(periods[half - 1], periods[half:]))
            return later._cells, later.quantifiers

        with forked(read_later) as result:
            yield from self.read(before, periods[:half])
            cells, quantifiers = result()
        self._cells += cells
        self.quantifiers += [name for name in quantifiers if name not in self.quantifiers]
        yield from periods[half:]

    def row(self, segment: str, period_index: int, quantifier: str, class_index: int) -> Row:
        cell = self._cells[period_index][segment]
        row: Row = dict.fromkeys((*COLUMNS, *_MORE)) | cell.shared
        row |= {"quantifier": quantifier, "class": self._part.monitor.classes[class_index]}
        note = cell.notes.get(quantifier)
        if cell.naive is not None:
            row["naive"] = cell.naive[class_index]
        if (estimate := cell.estimates.get(quantifier)) is not None:
            row["basis"] = estimate.basis and str(estimate.basis)
            for name, count in _COUNTS.items():
                row[name] = float(getattr(estimate, name)[class_index])
                row[count] = row[name] * row["volume"]
            row |= _change(cell, quantifier, class_index)
        elif cell.naive is not None:
            note = note or f"The monitor had no quantifier {quantifier!r} then."
        row["notes"] = [*row["notes"], _as_sentence(note)] if note else row["notes"]
        row["note"] = join_notes(row["notes"])
        return row

    def _cell(self, period: Period, events: PeriodEvents, segment: str) -> _Cell:
        pruned, watermark = _is_pruned(events, segment), self._part.watermark
        final = watermark is not None and events.end <= watermark
        shared: Row = {
            "monitor": self._part.monitor.name,
            "segment": segment,
            "window_start": events.start,
            "window_end": events.end,
            "final": final,
            "period": period.name,
            "incomplete": events.incomplete or (not final and period.end > self._now),
            "pruned": pruned,
            "cut": events.cut,
            "notes": events.all_notes if segment == ALL else events.notes,
            "confidence": (events.reference or self._part.reference).settings.confidence,
        }
        if (own := events.sets.get(segment)) is None:
            if not pruned:  # or how many there were is unknown
                shared |= {"events": 0, "volume": 0.0, "labels": 0}
                shared["notes"] = [NO_EVENTS, *shared["notes"]]
            return _Cell(shared)
        found = own.assessment
        shared |= {"events": found.events, "volume": float(found.volume)}
        shared["labels"] = events.labels[segment]
        if (fit := found.fit) is not None:
            shared |= {"fit_pvalue": float(fit.pvalue), "misfit": float(fit.misfit)}
            shared["fit_failed"] = bool(fit.pvalue < FIT_FAILS_BELOW)
        return _Cell(shared, found.naive.tolist(), found.estimates, found.notes)

    def _pair(self, cell: _Cell, segment: str, events: PeriodEvents, earlier: PeriodEvents) -> None:
        """Queue the change from the period just before, or note why there is none."""
        if not cell.estimates:
            return
        pruned = _is_pruned(earlier, segment)
        if segment not in earlier.sets:
            state = "is pruned" if pruned else "has no events"
            cell.change_note = f"No change is given, as the period before {state}."
        elif not earlier.sets[segment].assessment.estimates:
            cell.change_note = "No change is given, as the period before has no estimate."
        elif events.reference is None or events.reference is not earlier.reference:
            cell.change_note = _NEW_REFERENCE
        else:
            if pruned or earlier.incomplete:
                cell.shared["against_part"] = True
                cell.change_note = "The change is from only a part of the period before."
            pair = events.sets[segment], earlier.sets[segment]
            self._waiting[events.reference].append((cell, *pair))

    def _take_differences(self) -> None:
        for reference, waiting in self._waiting.items():
            pairs = [(these, against) for _, these, against in waiting]
            for name in reference.names:
                if self._quantifier in (None, name):
                    found = differences(reference, name, pairs)
                    for (cell, _, _), difference in zip(waiting, found, strict=True):
                        cell.changes[name] = difference
        self._waiting.clear()


_COUNTS = {"prevalence": "count", "lower": "count_lower", "upper": "count_upper"}


def _change(cell: _Cell, quantifier: str, class_index: int) -> Row:
    found = cell.changes.get(quantifier)
    if found is None:
        return {"change_note": cell.change_note}
    if isinstance(found, str):
        return {"change_note": _as_sentence(f"No change is given: {found}")}
    notes = [cell.change_note, found.note and _as_sentence(found.note)]
    return {
        "change": float(found.difference[class_index]),
        "change_lower": float(found.lower[class_index]),
        "change_upper": float(found.upper[class_index]),
        "change_basis": found.basis and str(found.basis),
        "change_note": join_notes(notes),
        "pvalue": float(found.pvalue[class_index]),
    }


def _is_pruned(events: PeriodEvents, segment: str) -> bool:
    return events.all_pruned if segment == ALL else events.pruned


def _as_sentence(note: str) -> str:
    """A row's notes are joined, and some of the history's are only clauses."""
    return note if note.endswith(".") else f"{note[0].upper()}{note[1:]}."
