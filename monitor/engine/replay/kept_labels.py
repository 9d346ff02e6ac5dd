"""Gives a shadow the monitor's labels and audits, joined to their events as they are read now."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import orjson
import sqlalchemy as sa

from monitor.engine.replay.reading import Shadows
from monitor.labels.given import LabelledEvent
from monitor.store import (
    audit,
    candidates,
    join,
    label_progress,
    labelled_panes,
    labels,
    monitors,
    replay,
    shown,
    tables,
)
from monitor.store.panes import PaneKey

log = logging.getLogger(__name__)

_KEYS_AT_ONCE = 10_000  # Each turn reads most pages of what is remembered, so they are large.
_SCORE_TOLERANCE = 0.05  # Above the rounding of the scores that are remembered for a join.


def keep_labels(
    writer: sa.Connection, shadows: Shadows, cut: int | None, tick: Callable[[], None]
) -> None:
    """`tick` is called between transactions."""
    old, new = shadows.monitor.id, shadows.replayed_id
    with writer.begin():
        progress = label_progress.read(writer, old)
        label_progress.update(writer, new, complete_before=progress.complete_before)
        if audit.count_exports(writer, old):  # Otherwise it found no events to draw from.
            # The watermark goes back if the replay lacks misdated events, and the audit with it.
            through, watermark = progress.drawn_through, monitors.state(writer, new).watermark
            if through is not None and watermark is not None:
                through = min(through, watermark)
            label_progress.update(writer, new, drawn_through=through)
    _copy_labels(writer, shadows, cut, tick)
    _copy_audits(writer, shadows, cut, tick)
    with writer.begin():
        if cut is not None:
            _merge_candidates(writer, old, new, cut, int(shadows.clock()))
        replay.copy_shown(writer, old, new, cut)
        if not shadows.monitor.config.labels.join_for:  # They were only for finding these events.
            join.delete(writer, new, join.read_before(writer, new, int(shadows.clock()) + 1))


def _is_replayed(event: LabelledEvent, cut: int | None) -> bool:
    return cut is None or event.time >= cut


def _copy_labels(
    writer: sa.Connection, shadows: Shadows, cut: int | None, tick: Callable[[], None]
) -> None:
    old, new, config = shadows.stored.state, shadows.replayed_id, shadows.monitor.config
    with writer.begin():
        state = monitors.begin_revision(writer, new)
        changed: set[PaneKey] = set(
            labelled_panes.changed_since(writer, old.id, old.evaluated_revision)
        )
    for keys in replay.id_keys(writer, tables.labels, old.id, _KEYS_AT_ONCE):
        with writer.begin():
            stored = labels.by_keys(writer, old.id, keys)
            for key, event in join.find(writer, new, keys, 0).items():
                label = stored[key]
                waits = label.waiting_since is not None
                if config.labels.join_for if waits else _is_replayed(event, cut):
                    stored[key] = label.with_event(event)
                    # The windows from the cut on are all made anyway.
                    touched = (*label.panes, *stored[key].panes)
                    changed.update(each for each in touched if cut is not None and each[1] < cut)
            # At revision 0, since a label that is only copied amends nothing.
            labels.write(writer, replace(state, revision=0), {}, stored)
        tick()
    with writer.begin():
        starts = {(segment, time // state.step * state.step): 0 for segment, time in changed}
        labelled_panes.add(writer, new, starts, state.revision)


def _copy_audits(
    writer: sa.Connection, shadows: Shadows, cut: int | None, tick: Callable[[], None]
) -> None:
    """A drawn event keeps its time, weight and scores, from which its chance was worked out."""
    new, config, differing = shadows.replayed_id, shadows.monitor.config, 0
    with writer.begin():
        replay.copy_audits(writer, shadows.monitor.id, new)
    for keys in replay.id_keys(writer, tables.audit_events, new, _KEYS_AT_ONCE):
        with writer.begin():
            shown.mark_drawn(writer, new, keys)
            found, rows = join.find(writer, new, keys, 0), []
            for drawn in audit.by_keys(writer, new, len(config.classes), list(found)).to_dicts():
                if not _is_replayed(event := found[drawn["id_key"]], cut):
                    continue
                differing += (
                    event.time != drawn["time"]
                    or not np.isclose(event.weight, drawn["weight"])
                    or not np.allclose(event.scores, drawn["scores"], atol=_SCORE_TOLERANCE)
                )
                place = {"of_export": drawn["export"], "at_place": drawn["place"]}
                segments = orjson.dumps(event.segments).decode()
                rows.append(place | {"part": event.group, "segments": segments})
            audit.update_events(writer, new, rows)
        tick()
    if differing:
        log.warning(
            "%s: %s events that audits drew have another time, weight or score now. Their labels "
            "count with those that they were drawn with",
            config.name,
            f"{differing:,}",
        )


def _merge_candidates(writer: sa.Connection, old: int, new: int, cut: int, now: int) -> None:
    """A period's candidates must be a sample of all its events, of which the replay has a part."""
    kept = set()
    for stored in candidates.read(writer, old, 0, cut):
        period = stored["period"][0]
        for replayed in candidates.read(writer, new, period, period + 1):
            if replayed["period"][0] == period:
                stored = stored.join(replayed, "id", how="anti")
        if not stored.is_empty():
            candidates.add(writer, new, {period: stored}, now)
        kept.add(period)
    at_the_cut = next(candidates.read(writer, new, cut, cut + 1), None)
    first = cut if at_the_cut is None else at_the_cut["period"][0]
    replay.drop_candidates(writer, new, first, but=kept)
    shown.delete_undrawn(writer, new, 0, min(kept, default=first))
