"""The stored estimates: a page at a time for the API, and all pages in turn for a command."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import sqlalchemy as sa

from monitor.quantifiers.sample import Basis
from monitor.reports.reader import Reader
from monitor.store import history
from monitor.store.filter import Filter
from monitor.store.history import Row, RowKey
from monitor.times import format_time

PAGE_ROWS = 5_000  # The default. It bounds an export's memory and its transactions' length.

_BASIS_MEANINGS = {
    Basis.LABELS: "the estimate rests on labelled events, of its window or of earlier ones.",
    Basis.LABEL_SHIFT: "the estimate assumes that each class scores as it does in the reference.",
    Basis.HEDGED: "the scores contradict the reference and no labels correct for that, so the "
    "interval is wider. Label a sample with `prevmon audit` to narrow it.",
}


def history_page(
    reader: Reader, wanted: Filter, limit: int, after: RowKey | None
) -> tuple[list[Row], RowKey | None]:
    """Up to `limit` rows that follow `after`, and the next page's `after` if there are more."""
    with reader.checked(wanted) as connection:
        return _read_page(connection, wanted, limit, after)


def history_rows(reader: Reader, wanted: Filter, limit: int | None = None) -> Iterator[Row]:
    """Every matching row, or the newest `limit`. The filter is checked before this returns."""
    with reader.checked(wanted) as connection:
        if limit is None:
            return _all_pages(reader, wanted)
        ends = history.newest_ends(connection, wanted, limit)
    return islice(_rows_ending_at(reader, wanted, ends), limit)


def why_no_history(reader: Reader, wanted: Filter) -> str:
    """What to tell someone whose filter was valid and matched no row."""
    spans = []
    with reader.database.read() as connection:
        for monitor in history.stored_monitors(connection, wanted.monitor):
            first = history.first_window_end(connection, monitor.id)
            last = history.last_window_end(connection, monitor.id)
            if first is not None and last is not None:
                ends = f"from {format_time(first)} to {format_time(last)}"
                spans.append(f"The windows of {monitor.name!r} end {ends}.")
    if not spans:
        return "There is no history yet. `prevmon rejects` shows whether events were refused."
    return " ".join(["No row matches.", *spans])


def explain_rows(rows: Sequence[Row]) -> Iterator[str]:
    """What the words in a table of these rows mean, a line for each."""
    estimated = [row for row in rows if row["prevalence"] is not None]
    bases = {row["basis"] for row in estimated}
    yield from (f"{basis}: {text}" for basis, text in _BASIS_MEANINGS.items() if basis in bases)
    if None in bases:
        yield (
            "Where an estimate has - under basis, it is an uncorrected count, or an earlier "
            "release stored it."
        )
    if failed := {row["basis"] for row in rows if row["fit_failed"]}:
        yield f"FAILED: the scores are no mixture of the reference's classes. {_effect(failed)}"
    if any(row["fit_failed"] is None for row in estimated):
        yield "Where an estimate has - under fit, no fit check was possible."


def _effect(bases: set[str | None]) -> str:
    """What a failed fit check means for estimates of these bases."""
    if bases <= {Basis.LABELS, Basis.HEDGED}:
        return "These estimates allow for that."
    return (
        "An estimate that neither rests on labels nor is hedged may be far off. "
        "Label a sample with `prevmon audit`, or renew the reference."
    )


def _read_page(
    connection: sa.Connection, wanted: Filter, limit: int, after: RowKey | None
) -> tuple[list[Row], RowKey | None]:
    rows = history.page(connection, wanted, limit + 1, after)
    return rows[:limit], RowKey.of(rows[limit - 1]) if len(rows) > limit else None


def _all_pages(reader: Reader, wanted: Filter) -> Iterator[Row]:
    """Each page has its own transaction, so a paused export holds no lock or snapshot."""
    after = None
    while True:
        with reader.database.read() as connection:
            rows, after = _read_page(connection, wanted, PAGE_ROWS, after)
        yield from rows
        if after is None:
            return


def _rows_ending_at(reader: Reader, wanted: Filter, ends: list[int]) -> Iterator[Row]:
    """One row for each of the sorted window ends. The oldest window may give only some rows."""
    if not ends:
        return
    oldest, room = ends[0], ends.count(ends[0])
    for row in _all_pages(reader, replace(wanted, since=oldest, until=ends[-1])):
        if row["window_end"] == oldest:
            room -= 1
        if row["window_end"] > oldest or room >= 0:
            yield row
