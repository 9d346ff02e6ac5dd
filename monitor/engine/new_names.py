"""A new name starts a new history, which is rarely what one wants of a monitor's old sources."""

import shlex
from fnmatch import fnmatchcase

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.removed_monitors import source_places
from monitor.store import catalogue, counts, last_runs, monitors


def new_name_warnings(connection: sa.Connection, config: Config) -> dict[str, str]:
    """By name, for each monitor with no events yet, whose sources an unconfigured one has read."""
    configured, stored = {each.name for each in config.monitors}, catalogue.names(connection)
    if configured.issuperset(stored):
        return {}
    states = {name: monitors.find(connection, name) for name in stored}
    ids = {name: own.id for name, own in states.items() if own and own.newest_event is not None}
    runs, warnings = last_runs.by_monitor(connection), {}
    for monitor in (each for each in config.monitors if each.name not in ids):
        for old in sorted(ids.keys() - configured):
            if old in runs:
                shared = _shared(monitor, runs[old].sources)
            else:  # The first release kept only the labels of its sources.
                read = counts.totals(connection, ids[old])
                shared = [source.label for source in monitor.sources if source.label in read]
            if shared:
                warnings[monitor.name] = _warning(old, monitor.name, shared, monitor.name in stored)
    return warnings


def _warning(old: str, new: str, shared: list[str], is_taken: bool) -> str:
    first = f"`prevmon monitors delete {shlex.quote(new)}` and " if is_taken else ""
    return (
        f"this name starts a new history, but the stored monitor {old!r} has read "
        f"{' and '.join(shared)}. To go on with its history, labels and alerts, stop the daemon "
        f"and run {first}`prevmon monitors rename {shlex.join([old, new])}`"
    )


def _shared(monitor: MonitorConfig, places: list[str]) -> list[str]:
    """The labels of the sources that read one of these places, or do with a wider glob."""
    return [
        source.label
        for source, own in zip(monitor.sources, source_places(monitor), strict=True)
        if any(own == each or fnmatchcase(own, each) or fnmatchcase(each, own) for each in places)
    ]
