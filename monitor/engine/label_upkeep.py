"""What time does to labels: they start to count, stop waiting, and what was kept for them goes."""

import logging
import threading
from collections import defaultdict
from dataclasses import replace

import sqlalchemy as sa

from monitor.engine.registration import RegisteredMonitor
from monitor.events.batch import Reject
from monitor.events.reasons import Reason
from monitor.labels.given import CANNOT_TELL, WITHDRAWN
from monitor.store import (
    audit,
    counts,
    join,
    label_progress,
    labelled_panes,
    labels,
    monitors,
    rejects,
    shown,
)
from monitor.store.labels import StoredLabel
from monitor.times import format_duration

log = logging.getLogger(__name__)

_LABELS_AT_ONCE = 10_000  # Small transactions, so that ingest is not held up.


def admit_complete_labels(writer: sa.Connection, monitor: RegisteredMonitor) -> None:
    """With `complete_after`, move the time before which labels count, a window size at a time."""
    delay, size = monitor.config.labels.complete_after, monitor.config.window.size
    with monitor.database.read() as reader:
        old = label_progress.read(reader, monitor.id).complete_before
        watermark = monitors.state(reader, monitor.id).watermark or 0
    new = None if delay is None else max(watermark - delay, 0) // size * size
    if new == old:
        return
    since, *others = sorted(time for time in (old, new) if time is not None)
    with writer.begin():
        revision = monitors.begin_revision(writer, monitor.id).revision
        labelled_panes.mark_changed(writer, monitor.id, since, next(iter(others), None), revision)
        label_progress.update(writer, monitor.id, complete_before=new)


def expire(
    writer: sa.Connection, monitor: RegisteredMonitor, now: int, stop: threading.Event
) -> None:
    """Delete what has been kept for as long as the settings say. `now` is the earliest time."""
    settings = monitor.config.labels
    shown_since, waiting_since = now - settings.show_for, now - settings.unmatched_for
    with monitor.database.read() as reader:
        # Without `join_for` now, what an earlier setting stored goes as unmatched labels do.
        runs = join.read_before(reader, monitor.id, waiting_since)
        exports = audit.due_to_close(reader, monitor.id, now)
        has_shown = shown.any_stored_before(reader, monitor.id, shown_since)
        has_waited = bool(labels.waited_since_before(reader, monitor.id, waiting_since, 1))
    if exports or has_shown:
        with writer.begin():
            monitors.wait_for_writers(writer, monitor.id)
            shown.delete_stored_before(writer, monitor.id, shown_since)
            if exports:
                audit.close(writer, monitor.id, exports)
    while runs and not stop.is_set():
        with writer.begin():
            monitors.wait_for_writers(writer, monitor.id)
            join.delete(writer, monitor.id, [runs.pop(0)])
    while has_waited and not stop.is_set():
        with writer.begin():
            has_waited = _end_waiting(writer, monitor, waiting_since, now)


def _end_waiting(writer: sa.Connection, monitor: RegisteredMonitor, since: int, now: int) -> bool:
    """A label whose event never came becomes a reject. Returns whether there were any."""
    state = monitors.begin_revision(writer, monitor.id)
    before = labels.waited_since_before(writer, monitor.id, since, _LABELS_AT_ONCE)
    after = {
        key: replace(old, waiting_since=None) if old.given.event else None
        for key, old in before.items()
    }
    labels.write(writer, state, before, after)
    by_source = defaultdict(list)
    for old in before.values():
        if not old.given.event and old.given.label != WITHDRAWN:
            by_source[old.source].append(_as_reject(old, monitor))
    for source, own in by_source.items():
        counts.add(writer, monitor.id, source, {(counts.REJECT, own[0].reason): len(own)}, now)
        rejects.add(writer, monitor.id, source, own, now)
        log.warning(
            "%s: %s labels matched no event: see `prevmon rejects`",
            monitor.config.name,
            f"{len(own):,}",
        )
    return bool(before)


def _as_reject(label: StoredLabel, monitor: RegisteredMonitor) -> Reject:
    config, given = monitor.config, label.given
    name = "?" if given.label == CANNOT_TELL else config.classes[given.label]
    waited = format_duration(config.labels.unmatched_for)
    detail = f"no event with this id was read within {waited} of the label"
    if not config.labels.join_for:
        detail = f"it answered no audit within {waited}: to label any event, set labels.join_for"
    return Reject(Reason.UNMATCHED_LABEL.value, given.id, f"{given.id},{name}", detail)
