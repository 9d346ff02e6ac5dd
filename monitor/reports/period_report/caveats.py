"""What a report's numbers rest on, and every caveat that applies to them, in plain words."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from zoneinfo import ZoneInfo

from monitor import rates
from monitor.quantifiers.sample import Basis
from monitor.reports.calendar import format_local
from monitor.reports.period_report.answer import has_estimate, is_doubtful, is_weighted, listed
from monitor.reports.period_report.rows import NO_EVENTS
from monitor.store.history import Row
from monitor.times import parse_time
from monitor.windows.segments import ALL

Wording = Callable[[str], list[str]]  # from a note to its caveats

_BASIS_NAMES = {
    Basis.LABELS: "labels",
    Basis.LABEL_SHIFT: "test set",
    Basis.HEDGED: "hedged",
    None: "uncorrected",
}
_BASES = {
    Basis.LABELS: "Labels: the classifier's count is corrected with a sample of events whose true "
    "class was checked, from that period or earlier ones.",
    Basis.LABEL_SHIFT: "Test set: the classifier's count is corrected for the errors that it made "
    "on a labelled test set. That assumes that it still errs in the same way.",
    Basis.HEDGED: "Hedged: the classifier no longer behaves as it did on its test set, and no "
    "recent labels say how. The interval is wider for that, and can still miss. Labelling a "
    "sample of events would narrow it.",
    None: "Uncorrected: this is the classifier's own count. Its errors are in neither the figure "
    "nor the interval.",
}
_DOUBTFUL = (
    "Doubtful: the scores do not look like those on the test set, so the estimate may be wrong "
    "by more than its interval. Labelling a sample of events would tell."
)
_UNCHECKED = "Whether the classifier still behaves as on its test set could not be checked."
_NO_EVENTS = "No events were recorded, so the rate is unknown, not zero."
_FEWER = (
    "There are under half as many events as in the period before. If some were lost, the count "
    "is too low."
)
_ALIKE = (
    "The change assumes that the classifier errs alike in both periods. With enough labels from "
    "each, it would not."
)
_LISTED = 4  # periods, runs of them, classes or segments before one caveat
_UTC_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_NUMBER = re.compile(r"\d[\d.,]*")


def rests_on(rows: Sequence[Row]) -> list[str]:
    estimated = list(filter(has_estimate, rows))
    if not estimated:
        return []
    bases = {row["basis"] for row in estimated}
    levels = sorted({row["confidence"] for row in estimated})
    lines = [
        "Each figure is estimated from all the stored events of its period, which a classifier "
        "has scored. It is not an average of shorter windows.",
        *(text for basis, text in _BASES.items() if basis in bases),
        f"The range in brackets is a {' or '.join(map(rates.exact_percent, levels))} interval: "
        "made this way, it holds the true value about that often.",
    ]
    if any(row["change"] is not None for row in estimated):
        lines.append(
            "A change is in percentage points. It has its own interval, since errors that both "
            "periods share cancel. If that interval includes zero, the change may be chance."
        )
    if any(map(is_weighted, estimated)):
        lines.append("Events are weighted: rates and counts are of their total weight.")
    return lines


def caveats(
    series: Iterable[Sequence[Row]], periods: Sequence[str], zone: ZoneInfo, wording: Wording
) -> list[str]:
    """Each once, after the periods that it concerns. Those on the newest period come first.

    Notes that differ only in their figures are one caveat, in the words of the newest.
    """
    places = {name: at for at, name in enumerate(periods)}
    # A segment's caveat is listed apart, unless `all` has it then too.
    by_shape: dict[tuple[str, bool], list[tuple[Row, str]]] = defaultdict(list)
    classes, segments, of_all = set(), set(), set()
    for rows in sorted(series, key=lambda rows: rows[0]["segment"] != ALL):
        for before, row in zip([None, *rows], rows, strict=False):
            classes.add(row["class"])
            segments.add(row["segment"])
            for text in (text for note in _caveats_of(row, before) for text in wording(note)):
                shape, is_all = _NUMBER.sub("0", text), row["segment"] == ALL
                if is_all:
                    of_all.add((shape, row["period"], row["class"]))
                if is_all or (shape, row["period"], row["class"]) not in of_all:
                    by_shape[shape, is_all].append((row, text))
    found = []
    for group in by_shape.values():
        newest, text = max(group, key=lambda each: places[each[0]["period"]])
        scope = _scope([row for row, _ in group], places, len(classes), len(segments))
        if len({each for _, each in group}) > 1:
            scope += f", with the figures of {_place(newest)}"
        found.append((places[newest["period"]], f"{scope}: {in_zone(text, zone)}"))
    return [text for _, text in sorted(found, key=lambda each: -each[0])]


def basis_name(row: Row) -> str:
    if not has_estimate(row):
        return rates.UNKNOWN
    # A segment without labels can also lean on those of other segments.
    if row["basis"] == Basis.LABELS and not row["labels"] and row["segment"] == ALL:
        return "earlier labels"
    return _BASIS_NAMES[row["basis"]]


def flags(row: Row) -> list[str]:
    """A word for each caveat that changes how a row must be read."""
    words = [name for name in ("incomplete", "pruned", "cut") if row[name]]
    if row["events"] == 0:
        return ["no events", *words]
    if row["events"] and not has_estimate(row):
        return ["no estimate", *words]
    return [*words, "doubtful"] if is_doubtful(row) else words


def in_zone(text: str, zone: ZoneInfo) -> str:
    """Notes give times in UTC, and a report's reader thinks in the report's zone."""

    def local(time: re.Match[str]) -> str:
        try:
            return format_local(parse_time(time[0], 0), zone)
        except (ValueError, OverflowError):  # a name in a note that only looks like a time
            return time[0]

    return _UTC_TIME.sub(local, text)


def _caveats_of(row: Row, before: Row | None) -> Iterator[str]:
    yield from (_NO_EVENTS if note == NO_EVENTS else note for note in row["notes"])
    if not has_estimate(row):
        return
    if is_doubtful(row):
        yield _DOUBTFUL
    elif row["fit_failed"] is None and row["basis"] == Basis.LABEL_SHIFT:
        yield _UNCHECKED
    if row["change_note"]:
        yield row["change_note"]
    if row["change_basis"] == Basis.LABEL_SHIFT:
        yield _ALIKE
    is_whole = not (row["incomplete"] or row["pruned"])
    if is_whole and before and row["volume"] < (before["volume"] or 0) / 2:
        yield _FEWER


def _place(row: Row) -> str:
    return str(row["period"] if row["segment"] == ALL else f"{row['segment']} in {row['period']}")


def _scope(rows: Sequence[Row], places: dict[str, int], classes: int, segments: int) -> str:
    runs: list[list[str]] = []
    for name in sorted({row["period"] for row in rows}, key=places.__getitem__):
        if runs and places[runs[-1][-1]] == places[name] - 1:
            runs[-1].append(name)
        else:
            runs.append([name])
    spans = [run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs[-_LISTED:]]
    if earlier := sum(map(len, runs[:-_LISTED])):
        spans.append(f"{earlier:,} earlier")
    narrower = []
    names = list(dict.fromkeys(row["segment"] for row in rows))
    if ALL not in names and segments > 1:
        narrower.append(_some(names))
    if len(own := list(dict.fromkeys(row["class"] for row in rows))) < classes:
        narrower.append(_some(own))
    return listed(spans) + (f" ({'; '.join(narrower)})" if narrower else "")


def _some(names: Sequence[str]) -> str:
    more = [f"{len(names) - _LISTED:,} more"] if len(names) > _LISTED else []
    return listed([*names[:_LISTED], *more])
