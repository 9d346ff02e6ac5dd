"""Every stored segment with its last estimate, also one that has stopped."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.reports.reader import Reader
from monitor.store import history, seeks, segments
from monitor.store.filter import Filter
from monitor.store.history import Row, RowKey, StoredMonitor, segment_order

# No index finds the windows that have an estimate, so one that is not in a segment's last window
# is looked for backwards. The segments that need that share this many steps of time.
SEARCH_STEPS = 120_000  # over a year, for one segment at a step of 5 minutes
_SEARCH_GROWTH = 8
_EARLIEST = -(1 << 40)  # before any window, and within every database's integers


class SegmentState(StrEnum):
    """What the monitor's newest final window holds of a segment."""

    CURRENT = "current"
    NO_ESTIMATE = "no_estimate"
    STOPPED = "stopped"
    STARTING = "starting"


def segments_page(
    reader: Reader, wanted: Filter, limit: int, after: RowKey | None
) -> tuple[list[Row], RowKey | None]:
    """The rows of up to `limit` segments that follow `after`, and the next page's `after`.

    A segment has a row for each class and configured quantifier.
    """
    configs = {config.name: config for config in reader.configured}
    rows: list[Row] = []
    with reader.checked(wanted) as connection:
        for whole in history.stored_monitors(connection, wanted.monitor):
            if whole.name not in configs or not (parts := whole.parts_with(wanted.class_name)):
                continue
            names = _names(connection, parts, wanted.segment, after)
            config, taken = configs[whole.name], names[:limit]
            found = [
                row
                for each in _by_quantifier(config, wanted)
                for part in parts
                for row in _rows(connection, config, part, each, taken)
            ]
            rows += sorted(found, key=lambda row: segment_order(row["segment"]))
            if len(names) > limit and rows:
                return rows, RowKey(rows[-1]["monitor"], rows[-1]["segment"], 0, "", "")
            limit -= len(taken) if found else 0
    return rows, None


def _names(
    connection: sa.Connection,
    parts: Sequence[StoredMonitor],
    only: str | None,
    after: RowKey | None,
) -> list[str]:
    """The segments that follow `after`, in order."""
    names = {name for part in parts for name in history.segment_ids(connection, part.id, only)}
    if after is not None:
        passed = after.monitor, segment_order(after.segment)
        names = {name for name in names if (parts[0].name, segment_order(name)) > passed}
    return sorted(names, key=segment_order)


def _by_quantifier(config: MonitorConfig, wanted: Filter) -> list[Filter]:
    labels = sorted(quantifier.label for quantifier in config.quantifiers)
    if wanted.quantifier is not None:
        # One that has left the configuration still has rows, for whoever names the monitor.
        return [wanted] if wanted.monitor or wanted.quantifier in labels else []
    return [replace(wanted, quantifier=label) for label in labels]


def _rows(
    connection: sa.Connection,
    config: MonitorConfig,
    monitor: StoredMonitor,
    wanted: Filter,
    names: Sequence[str],
) -> Iterator[Row]:
    """Those of one quantifier, in a monitor without parts."""
    stored = segments.listed(connection, monitor.id)
    name_of = {stored[name][0]: name for name in names if name in stored}

    def read(ends: Mapping[int, int]) -> dict[tuple[str, str], Row]:
        rows = history.rows_at(connection, monitor, wanted, name_of, list(ends.items()))
        return {(row["segment"], row["class"]): row for row in rows}

    def segment_ids(rows: Mapping[tuple[str, str], Row]) -> set[int]:
        return {stored[name][0] for name, _ in rows}

    newest = _newest_end(connection, monitor)
    latest, last_ends = {}, {}
    searched: dict[int, int] = {}
    if newest is not None:
        latest = read(dict.fromkeys(name_of, newest))
        absent = [(each, _EARLIEST, newest) for each in name_of.keys() - segment_ids(latest)]
        last_ends = seeks.last_ends(connection, absent)
        latest |= read(last_ends)
        last_ends |= {stored[name][0]: row["window_end"] for (name, _), row in latest.items()}
    estimated = {key: row for key, row in latest.items() if row["prevalence"] is not None}
    if lacking := {each: last_ends[each] for each in last_ends.keys() - segment_ids(estimated)}:
        ends, searched = _search(connection, config, wanted, lacking)
        estimated |= read(ends)

    for segment_id, name in name_of.items():
        last_end, last_pane = last_ends.get(segment_id), stored[name][1]
        for class_name in monitor.classes_with_rows:
            if wanted.class_name in (None, class_name):
                key = name, class_name
                yield {
                    **(estimated.get(key) or latest.get(key) or dict.fromkeys(history.COLUMNS)),
                    "monitor": monitor.name,
                    "segment": name,
                    "quantifier": wanted.quantifier,
                    "class": class_name,
                    "state": _state(newest, last_end, last_pane, latest.get(key)),
                    "last_window_end": last_end,
                    "last_window_note": latest[key]["note"] if key in latest else None,
                    "last_events_by": last_pane + config.window.step,
                    "searched_since": searched.get(segment_id),
                }


def _newest_end(connection: sa.Connection, monitor: StoredMonitor) -> int | None:
    """That of the newest final window. Until one is final, the nearest to it stands in."""
    final = None
    if monitor.final_through is not None:
        final = history.last_window_end(connection, monitor.id, monitor.final_through)
    return history.first_window_end(connection, monitor.id) if final is None else final


def _state(
    newest: int | None, last_end: int | None, last_pane: int, latest: Row | None
) -> SegmentState:
    if newest is not None and last_end == newest:
        is_estimated = latest is not None and latest["prevalence"] is not None
        return SegmentState.CURRENT if is_estimated else SegmentState.NO_ESTIMATE
    return SegmentState.STARTING if newest is None or last_pane >= newest else SegmentState.STOPPED


def _search(
    connection: sa.Connection, config: MonitorConfig, wanted: Filter, last_ends: Mapping[int, int]
) -> tuple[dict[int, int], dict[int, int]]:
    """Look back from each segment's last window, in growing spans, for one with an estimate.

    Returns the ends that were found, and for the segments that may have one further back, the
    earliest end that was looked at.
    """
    step, steps_left = config.window.step, SEARCH_STEPS
    # As a segment stops, a window's length of ever emptier windows passes. That is always covered.
    steps = config.window.size // step + 1
    found: dict[int, int] = {}
    pending = dict(last_ends)  # the newest window end that has not been looked at
    while pending:
        spans = [(each, end - steps * step + 1, end) for each, end in pending.items()]
        found |= seeks.last_ends(connection, spans, wanted.quantifier)
        earlier = [(each, _EARLIEST, since - 1) for each, since, _ in spans if each not in found]
        pending = seeks.last_ends(connection, earlier)
        steps_left -= steps * len(spans)
        share = steps_left // max(len(pending), 1)
        if share < steps:
            break
        # Each round costs two seeks a segment, so with many segments there are only two rounds.
        steps = share if share < steps * _SEARCH_GROWTH**2 else steps * _SEARCH_GROWTH
    return found, {each: end + step for each, end in pending.items()}
