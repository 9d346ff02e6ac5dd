"""What has become of a monitor's labels, other than those that came on its events."""

from collections import Counter
from dataclasses import dataclass, field

import sqlalchemy as sa

from monitor.labels.given import CANNOT_TELL, is_model
from monitor.store import label_progress, review_queue
from monitor.store.tables import audit_events, labels

_EXAMPLES = 5


@dataclass(frozen=True, slots=True)
class LabelTotals:
    audited: int = 0
    joined: int = 0
    model_labelled: int = 0  # Among those two kinds.
    cannot_tell: int = 0
    waiting: int = 0  # Drawn events that have no answer yet.
    unmatched: int = 0
    unmatched_ids: list[str] = field(default_factory=list)  # A few of them.
    immature: int = 0  # Held back by `complete_after`.
    on_event: int = 0  # Not used, since their events came with labels.


def label_totals(connection: sa.Connection, monitor_id: int, drawn_since: int) -> LabelTotals:
    """Events wait if they were drawn since that time, which is `labels.show_for` before now."""
    found: Counter[str] = Counter()
    drawn, column = audit_events.c, labels.c
    complete_before = label_progress.read(connection, monitor_id).complete_before
    of_audits = sa.case((drawn.label == CANNOT_TELL, "cannot_tell"), else_="audited")
    of_others = sa.case(
        (column.time.is_(None), "unmatched"),
        (column.label == CANNOT_TELL, "cannot_tell"),
        (column.on_event, "on_event"),
        (sa.false() if complete_before is None else column.time >= complete_before, "immature"),
        else_="joined",
    )
    for table, kind_of in ((drawn, of_audits), (column, of_others)):
        rows = sa.select(kind_of.label("kind"), table.reviewer)
        kinds = rows.where(table.monitor_id == monitor_id, table.label >= CANNOT_TELL).subquery()
        query = sa.select(kinds.c.kind, kinds.c.reviewer, sa.func.count()).group_by(*kinds.c)
        for kind, reviewer, count in connection.execute(query):
            found[kind] += count
            if kind in ("audited", "joined") and is_model(reviewer or ""):
                found["model_labelled"] += count
    unmatched = column.monitor_id == monitor_id, column.time.is_(None), column.label >= CANNOT_TELL
    examples = sa.select(column.id).where(*unmatched).order_by(column.id_key).limit(_EXAMPLES)
    return LabelTotals(
        waiting=review_queue.count(connection, monitor_id, drawn_since),
        unmatched_ids=list(connection.scalars(examples)) if found["unmatched"] else [],
        **found,
    )
