"""How many drawn events have an answer. Unlike `label_totals`, it is cheap enough to poll."""

import sqlalchemy as sa

from monitor.labels.given import CANNOT_TELL
from monitor.store.tables import audit_events

_event = audit_events.c


def count(connection: sa.Connection, monitor_id: int) -> tuple[int, int]:
    """Those with a label, and those whose reviewer could not tell."""
    query = sa.select(
        sa.func.count(sa.case((_event.label >= 0, 1))),
        sa.func.count(sa.case((_event.label == CANNOT_TELL, 1))),
    )
    labelled, cannot_tell = connection.execute(query.where(_event.monitor_id == monitor_id)).one()
    return labelled, cannot_tell
