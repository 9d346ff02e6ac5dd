"""The alerts that fire or have fired."""

from monitor.reports.reader import Reader
from monitor.store.alerts import list_alerts
from monitor.store.filter import Filter
from monitor.store.history import Row


def newest_alerts(
    reader: Reader, wanted: Filter, limit: int | None, *, removed_monitors: bool
) -> tuple[list[Row], bool]:
    """Up to `limit` alerts, newest first, and whether older ones match too.

    Without `removed_monitors`, one that has left the configuration shows only if it is named.
    """
    among = None if removed_monitors or wanted.monitor else [m.name for m in reader.configured]
    with reader.checked(wanted) as connection:
        rows = list_alerts(connection, wanted, None if limit is None else limit + 1, among)
    return rows[:limit], limit is not None and len(rows) > limit
