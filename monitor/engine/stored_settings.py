"""Which settings came after some events were stored, and so do nothing for those."""

from typing import Any

import orjson
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.store import label_progress, monitors
from monitor.store.monitors import MonitorState
from monitor.times import format_time

_History = dict[str, list[Any]]
"""By setting: its value, and the time of the newest event that was stored without it, if any."""


def _values(config: MonitorConfig) -> dict[str, Any]:
    fields, labels = config.fields, config.labels
    return {
        "fields.id": fields.id,
        "fields.label": fields.label,
        "fields.label_probability": fields.label_probability,
        "labels.join_for": bool(labels.join_for),
        "labels.show": sorted(labels.show or ()),
    }


def _first_values(state: MonitorState, config: MonitorConfig) -> dict[str, Any]:
    """A release that did not record them left only a digest, so the likely settings are tried."""
    nothing = {"label": None, "label_probability": None}
    for unset in ({"id": None}, nothing, {"id": None} | nothing):
        earlier = config.model_copy(update={"fields": config.fields.model_copy(update=unset)})
        if earlier.reading_digest() == state.schema_digest:
            config = earlier
            break
    return _values(config) | {"labels.join_for": False, "labels.show": []}


def _history(connection: sa.Connection, state: MonitorState, config: MonitorConfig) -> _History:
    """As it will be once this configuration is registered."""
    text = label_progress.read(connection, state.id).settings
    first = {name: [value, None] for name, value in _first_values(state, config).items()}
    history: _History = first | orjson.loads(text or "{}")
    for name, value in _values(config).items():
        if value != history[name][0]:
            history[name] = [value, state.newest_event]
    return history


def record_settings(connection: sa.Connection, state: MonitorState, config: MonitorConfig) -> bool:
    """`state` is from before the monitor was registered anew. Returns whether anything changed."""
    text = orjson.dumps(_history(connection, state, config)).decode()
    if changed := text != label_progress.read(connection, state.id).settings:
        label_progress.update(connection, state.id, settings=text)
    return changed


def reads_labels_on_events(connection: sa.Connection, monitor_id: int) -> bool:
    """Whether `fields.label` was set at the last start. The first release did not record it."""
    history = orjson.loads(label_progress.read(connection, monitor_id).settings or "{}")
    return bool(history.get("fields.label", [True])[0])


def why_replay(connection: sa.Connection, config: MonitorConfig) -> str | None:
    """A warning if stored events were read without a setting that labels need."""
    state = monitors.find(connection, config.row_name)
    if state is None:
        return None
    history = _history(connection, state, config).items()
    late = {name: time for name, (value, time) in history if value and time is not None}
    late = {name: time for name, time in late.items() if time >= (state.earliest_event or 0)}
    if not late:
        return None
    return (
        f"the events up to {format_time(max(late.values()))} were stored without the present "
        f"{' and '.join(late)}, which {'does' if len(late) == 1 else 'do'} nothing for them. "
        "`prevmon replay` reads them again"
    )
