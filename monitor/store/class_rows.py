"""The rows of `monitors` that make up one monitor: one, or with `multi_label` one for each class.

Such a class is a two-class monitor of its own, with its panes, labels, estimates and rules. The
first has the monitor's name, and holds what belongs to the stream: positions, marks, counts and
rejects. The others have names that nobody sees. All have the monitor's name in `class_of`.
"""

import hashlib
from collections.abc import Sequence

import sqlalchemy as sa

from monitor.errors import UserError
from monitor.store import monitors, tables
from monitor.store.monitors import SHADOW_SUFFIX, MonitorState

_row = tables.monitors.c


def row_name(monitor: str, place: int) -> str:
    """Of the row for the class at this index."""
    digest = hashlib.sha256(monitor.encode()).hexdigest()[:32]
    return f"~class {place:03} of {digest}" if place else monitor


def _ids(connection: sa.Connection, name: str) -> list[int]:
    query = sa.select(_row.name, _row.id).where((_row.name == name) | (_row.class_of == name))
    found = sorted(connection.execute(query), key=lambda row: (row.name != name, row.name))
    return [row.id for row in found]


def rows_of(connection: sa.Connection, name: str) -> list[MonitorState]:
    """In the order of the classes. Empty if there is no such monitor."""
    return [monitors.state(connection, each) for each in _ids(connection, name)]


def classes_of(connection: sa.Connection, name: str) -> tuple[str, ...]:
    """The stored classes of a multi-label monitor. Empty for any other."""
    if connection.scalar(sa.select(_row.class_of).where(_row.name == name)) is None:
        return ()
    return tuple(monitors.class_names(connection, each)[1] for each in _ids(connection, name))


def rename(connection: sa.Connection, old: str, new: str) -> None:
    for place, monitor_id in enumerate(_ids(connection, old)):
        monitors.update(connection, monitor_id, name=row_name(new, place))
    connection.execute(tables.monitors.update().filter_by(class_of=old).values(class_of=new))


def refuse_other_classes(
    connection: sa.Connection, name: str, classes: Sequence[str], multi_label: bool
) -> None:
    """Raise UserError if the stored events are not for these. A list may only grow at its end."""
    first = monitors.find(connection, name)
    if first is None or first.newest_event is None:
        return
    stored = classes_of(connection, name)
    way_out = "or give the monitor a new name, which starts a new history and keeps this one"
    if bool(stored) != multi_label:
        raise UserError(
            f"monitor {name!r}: its history was made {'with' if stored else 'without'} "
            f"multi_label. {'Restore' if stored else 'Remove'} that key, {way_out}"
        )
    if tuple(classes[: len(stored)]) != stored:
        raise UserError(
            f"monitor {name!r}: classes is {list(classes)}, but its history is for {list(stored)}. "
            f"Restore that list, to which classes may be added at the end, {way_out}"
        )


def refuse_fewer_classes(connection: sa.Connection, first_id: int, count: int) -> None:
    """Raise UserError if another worker has added a class, which would miss this one's events."""
    name = sa.select(_row.class_of).where(_row.id == first_id).correlate(None).scalar_subquery()
    if (connection.scalar(sa.select(sa.func.count()).where(_row.class_of == name)) or 0) > count:
        raise UserError(
            "another worker has registered this monitor with more classes. Give every worker "
            "the same configuration, and reload"
        )


def set_rows(connection: sa.Connection, name: str, ids: Sequence[int], multi_label: bool) -> None:
    """Make just these the monitor's rows. Any other, which has no events, becomes a leftover."""
    for surplus in set(_ids(connection, name)).difference(ids):
        hidden = f"~dropped class {surplus}{SHADOW_SUFFIX}"
        monitors.update(connection, surplus, name=hidden, class_of=None)
    update = tables.monitors.update().where(_row.id.in_(ids))
    connection.execute(update.values(class_of=name if multi_label else None))
