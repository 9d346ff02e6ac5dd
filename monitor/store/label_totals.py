"""What has become of a monitor's labels, other than those that came on its events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import sqlalchemy as sa

from monitor.estimation.model_labels import is_model
from monitor.events.reasons import Reason
from monitor.labels.given import CANNOT_TELL
from monitor.store import label_progress, review_queue
from monitor.store.monitors import MonitorState
from monitor.store.tables import audit_events, audit_exports, counts, labels

_EXAMPLES = 5
# Counting reads every label. A few are counted in no time, and more only so many a second.
_FEW_LABELS, _LABELS_A_SECOND = 10_000, 5_000


@dataclass(frozen=True, slots=True)
class LabelTotals:
    audited: int = 0
    joined: int = 0
    model_labelled: int = 0  # Among those two kinds.
    cannot_tell: int = 0
    waiting: int = 0  # Drawn events that have no answer yet.
    unmatched: int = 0
    unmatched_ids: list[str] = field(default_factory=list)  # A few of them.
    expired: int = 0  # Unmatched for so long that they became rejects.
    immature: int = 0  # Held back by `complete_after`.
    on_event: int = 0  # Not used, since their events came with labels.


def label_totals(connection: sa.Connection, monitor_id: int, drawn_since: int) -> LabelTotals:
    """Events wait if they were drawn since that time, which is `labels.show_for` before now."""
    others, examples = _count_others(connection, monitor_id)
    drawn = _count_drawn(connection, monitor_id, drawn_since)
    return LabelTotals(unmatched_ids=examples, **(drawn + others))


def summed(totals: Sequence[LabelTotals]) -> LabelTotals:
    """Of a multi-label monitor's classes together: each answer counts."""
    ids = list(dict.fromkeys(name for each in totals for name in each.unmatched_ids))
    numbers = (each.name for each in fields(LabelTotals) if each.name != "unmatched_ids")
    sums = {name: sum(getattr(each, name) for each in totals) for name in numbers}
    return LabelTotals(unmatched_ids=ids[:_EXAMPLES], **sums)


class LabelCounter:
    """`label_totals` for one monitor again and again, counting only what may have changed."""

    def __init__(self) -> None:
        self._drawn: Counter[str] = Counter()
        self._drawn_version: object = None
        self._others: Counter[str] = Counter()
        self._examples: list[str] = []
        self._revision: int | None = None
        self._rests_until = 0.0

    def totals(
        self, connection: sa.Connection, state: MonitorState, drawn_since: int, now: float
    ) -> LabelTotals:
        """An audit's totals are always current. The others lag if there are many."""
        version = state.earliest_event, *_exports_version(connection, state.id, drawn_since)
        if version != self._drawn_version:
            self._drawn = _count_drawn(connection, state.id, drawn_since)
            self._drawn_version = version
        # Events raise the revision too, and any of them may be the one that a label waits for.
        if state.revision != self._revision and now >= self._rests_until:
            self._others, self._examples = _count_others(connection, state.id)
            self._revision = state.revision
            stored = self._others.total() - self._others["model_labelled"] - self._others["expired"]
            self._rests_until = now + stored / _LABELS_A_SECOND if stored > _FEW_LABELS else 0.0
        return LabelTotals(unmatched_ids=self._examples, **(self._drawn + self._others))


def _exports_version(connection: sa.Connection, monitor_id: int, drawn_since: int) -> sa.Row:
    """It changes with each draw and each answer, and when an export's events stop waiting."""
    export = audit_exports.c
    recent = sa.func.count(sa.case((export.created_at >= drawn_since, 1)))
    query = sa.select(sa.func.count(), sa.func.max(export.revision), recent)
    return connection.execute(query.where(export.monitor_id == monitor_id)).one()


def _count_drawn(connection: sa.Connection, monitor_id: int, drawn_since: int) -> Counter[str]:
    kind = sa.case((audit_events.c.label == CANNOT_TELL, "cannot_tell"), else_="audited")
    found = _count_by(connection, monitor_id, audit_events, kind)
    found["waiting"] = review_queue.count(connection, monitor_id, drawn_since)
    return found


def _count_others(connection: sa.Connection, monitor_id: int) -> tuple[Counter[str], list[str]]:
    """The labels that answer no audit, and the ids of a few that match nothing."""
    column = labels.c
    complete_before = label_progress.read(connection, monitor_id).complete_before
    kind = sa.case(
        (column.in_audit, "in_audit"),
        (column.time.is_(None), "unmatched"),
        (column.label == CANNOT_TELL, "cannot_tell"),
        (column.on_event, "on_event"),
        (sa.false() if complete_before is None else column.time >= complete_before, "immature"),
        else_="joined",
    )
    found = _count_by(connection, monitor_id, labels, kind)
    del found["in_audit"]
    expired = sa.select(counts.c.total).filter_by(reason=Reason.UNMATCHED_LABEL.value)
    found["expired"] = sum(connection.scalars(expired.filter_by(monitor_id=monitor_id)))
    unmatched = column.monitor_id == monitor_id, column.time.is_(None), column.label >= CANNOT_TELL
    examples = sa.select(column.id).where(*unmatched).order_by(column.id_key).limit(_EXAMPLES)
    return found, list(connection.scalars(examples)) if found["unmatched"] else []


def _count_by(
    connection: sa.Connection, monitor_id: int, table: sa.Table, kind_of: sa.Case[str]
) -> Counter[str]:
    rows = sa.select(kind_of.label("kind"), table.c.reviewer)
    kinds = rows.where(table.c.monitor_id == monitor_id, table.c.label >= CANNOT_TELL).subquery()
    query = sa.select(kinds.c.kind, kinds.c.reviewer, sa.func.count()).group_by(*kinds.c)
    found: Counter[str] = Counter()
    for kind, reviewer, count in connection.execute(query):
        found[kind] += count
        if kind in ("audited", "joined") and is_model(reviewer or ""):
            found["model_labelled"] += count
    return found
