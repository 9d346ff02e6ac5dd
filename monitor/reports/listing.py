"""History, alerts and rejects as people ask for them: filters checked, long answers in pages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.events.reasons import Reason
from monitor.reports.names import check_known, check_text
from monitor.store import alerts, counts, history, rejects
from monitor.store.database import Database
from monitor.store.history import Filter, Key, Row, StoredMonitor
from monitor.times import check_range, format_time

_PAGE_ROWS = 5_000


def chosen_monitors(
    connection: sa.Connection, name: str | None, configured: Sequence[MonitorConfig]
) -> list[StoredMonitor]:
    """A monitor that has left the configuration keeps its history, and a new one has none yet."""
    stored = history.stored_monitors(connection)
    check_known("monitor", name, [*(m.name for m in configured), *(m.name for m in stored)])
    return [monitor for monitor in stored if name in (None, monitor.name)]


def check_filter(
    connection: sa.Connection, wanted: Filter, configured: Sequence[MonitorConfig]
) -> None:
    """Refuse a filter that names nothing, and say what exists."""
    check_text(wanted.segment, wanted.quantifier)
    check_range(wanted.since, wanted.until)
    monitors = chosen_monitors(connection, wanted.monitor, configured)
    configs = [config for config in configured if wanted.monitor in (None, config.name)]
    classes = [*(m.classes for m in monitors), *(config.classes for config in configs)]
    check_known("class", wanted.class_name, (name for names in classes for name in names))

    if wanted.segment not in (None, history.ALL) and not any(
        history.segment_ids(connection, monitor.id, wanted.segment) for monitor in monitors
    ):
        known = [name for m in monitors for name in history.segment_ids(connection, m.id)]
        check_known("segment", wanted.segment, [history.ALL, *known])

    name, labels = wanted.quantifier, [q.label for config in configs for q in config.quantifiers]
    if name is None or name in labels:
        return
    if not any(history.has_quantifier(connection, monitor.id, name) for monitor in monitors):
        known = [used for m in monitors for used in history.quantifier_names(connection, m.id)]
        check_known("quantifier", name, [*labels, *known])


def check_alert_name(
    connection: sa.Connection,
    name: str | None,
    monitor: str | None,
    configured: Sequence[MonitorConfig],
) -> None:
    """A rule that has left the configuration keeps its alerts."""
    labels = [rule.label for c in configured if monitor in (None, c.name) for rule in c.alerts]
    if name is not None and name not in labels:
        check_known("alert", name, [*labels, *alerts.rule_names(connection, monitor)])


def history_rows(
    database: Database, wanted: Filter, configured: Sequence[MonitorConfig], limit: int | None
) -> Iterator[Row]:
    """Every matching row, or the newest `limit`. The filter is checked before this returns."""
    with database.read() as connection:
        check_filter(connection, wanted, configured)
        ends = None if limit is None else history.newest_ends(connection, wanted, limit)
    if ends is None:
        return _pages(database, wanted)
    return islice(_newest(database, wanted, ends), limit)


def _pages(database: Database, wanted: Filter) -> Iterator[Row]:
    """A transaction for each page, so that a reader who pauses holds nothing of the database."""
    after = None
    while True:
        with database.read() as connection:
            rows = history.page(connection, wanted, _PAGE_ROWS, after)
        if rows:
            after = Key.of(rows[-1])
        yield from rows
        if len(rows) < _PAGE_ROWS:
            return


def _newest(database: Database, wanted: Filter, ends: list[int]) -> Iterator[Row]:
    if not ends:
        return
    oldest, room = ends[0], ends.count(ends[0])
    for row in _pages(database, replace(wanted, since=oldest, until=ends[-1])):
        room -= row["window_end"] == oldest
        if row["window_end"] > oldest or room >= 0:
            yield row


def why_no_history(database: Database, wanted: Filter) -> str:
    """What to tell someone whose filter was sound and matched no row."""
    spans = []
    with database.read() as connection:
        for monitor in history.stored_monitors(connection, wanted.monitor):
            first = history.first_window_end(connection, monitor.id)
            last = history.last_window_end(connection, monitor.id)
            if first is not None and last is not None:
                ends = f"from {format_time(first)} to {format_time(last)}"
                spans.append(f"The windows of {monitor.name!r} end {ends}.")
    if not spans:
        return "There is no history yet. `prevmon rejects` shows whether events were refused."
    return " ".join(["No row matches.", *spans])


@dataclass(frozen=True, slots=True)
class RejectList:
    rows: list[Row]
    totals: dict[str, int]
    """Exact, by reason, over all time: also those that are no longer kept."""


def list_rejects(
    database: Database,
    configured: Sequence[MonitorConfig],
    *,
    monitor: str | None,
    source: str | None,
    reason: str | None,
    since: int | None,
    until: int | None,
    limit: int | None,
) -> RejectList:
    check_range(since, until)
    with database.read() as connection:
        ids = [stored.id for stored in chosen_monitors(connection, monitor, configured)]
        counted = [count for number in ids for count in counts.totals(connection, number)]
        labels = [s.label for c in configured if monitor in (None, c.name) for s in c.sources]
        check_known("source", source, [*labels, *(count.source for count in counted)])
        totals: dict[str, int] = {}
        for count in counted:
            if count.kind in (counts.REJECT, counts.GAP) and source in (None, count.source):
                name = count.reason if count.kind == counts.REJECT else counts.GAP
                totals[name] = totals.get(name, 0) + count.total
        check_known(
            "reason", reason, [*sorted(totals), *(known.value for known in Reason), counts.GAP]
        )
        rows = rejects.newest(connection, ids, source, reason, since, until, limit)
    return RejectList(rows, {name: n for name, n in totals.items() if reason in (None, name)})
