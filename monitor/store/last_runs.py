"""What is kept of the configuration that last ran each monitor, for when it no longer does."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.alerts.state import from_json, to_json
from monitor.store import tables
from monitor.store.monitors import IS_VISIBLE
from monitor.store.statements import upsert
from monitor.store.tables import alert_states

_ROW = {"alert": "", "segment": "", "page": 2}  # Beside the monitor's own in `alert_states.py`.


@dataclass(frozen=True, slots=True)
class LastRun:
    """Stored as JSON with these names."""

    configuration: str = ""
    """The `Config.identity` of its file."""
    monitors: list[str] = field(default_factory=list)
    """Every monitor of that configuration."""
    sources: list[str] = field(default_factory=list)
    """The absolute glob of each source that reads files, and the key of each other."""
    receivers: dict[str, tuple[str, ...] | None] = field(default_factory=dict)
    """By label, those that hear of this monitor, with the rules they hear of. None is all."""

    def receivers_of(self, alert: Alert) -> list[str]:
        return [
            label
            for label, rules in self.receivers.items()
            if rules is None or alert.alert in rules
        ]


def write(connection: sa.Connection, monitor_id: int, run: LastRun) -> None:
    row = _ROW | {"monitor_id": monitor_id, "state": to_json(LastRun, run)}
    upsert(connection, alert_states, [row])


def by_monitor(connection: sa.Connection) -> dict[str, LastRun]:
    """By name. A monitor that only the first release has run is missing."""
    monitor = tables.monitors.c
    own = sa.select(alert_states.c.state).filter_by(**_ROW, monitor_id=monitor.id)
    rows = connection.execute(sa.select(monitor.name, own.scalar_subquery()).where(IS_VISIBLE))
    return {name: from_json(LastRun, text) for name, text in rows if text}
