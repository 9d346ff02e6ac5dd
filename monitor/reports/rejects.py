"""The records that were refused."""

from collections import Counter

from monitor.reports.reader import Reader
from monitor.store import counts, history, rejects
from monitor.store.filter import Filter
from monitor.store.history import Row


def newest_rejects(
    reader: Reader, wanted: Filter, limit: int | None
) -> tuple[list[Row], Counter[str]]:
    """Up to `limit` of the kept examples, oldest first, and the totals by reason.

    The totals are exact and cover all time, so they include the rejects that were not kept.
    """
    totals: Counter[str] = Counter()
    with reader.checked(wanted) as connection:
        named = history.stored_monitors(connection, wanted.monitor)
        for monitor in (part for each in named for part in each.parts or (each,)):
            for label, source in counts.totals(connection, monitor.id).items():
                if wanted.source in (None, label):
                    totals += Counter(source.rejects | {counts.GAP: source.gaps})
        rows = rejects.newest(connection, wanted, limit)
    return rows, Counter({why: n for why, n in totals.items() if wanted.reason in (None, why)})
