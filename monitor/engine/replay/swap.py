"""The one transaction in which a finished shadow takes its monitor's place."""

from collections import Counter

import sqlalchemy as sa

from monitor.alerts.rule_set import AlertProgress
from monitor.alerts.state import from_json, to_json
from monitor.engine.replay.outlook import Outlook
from monitor.engine.replay.reading import Rereading, Shadows
from monitor.errors import UserError
from monitor.events.reasons import Reason
from monitor.sources.rereading import positions_not_reread
from monitor.store import alert_states, class_rows, counts, monitors, positions, replay
from monitor.store.monitors import MonitorState

_SURVIVING_RULE = "stale"  # It remembers only when events last arrived, which stays true.


def refuse_if_written(connection: sa.Connection, before: MonitorState) -> None:
    """What was stored meanwhile, be it events or labels, is not in the shadow."""
    if monitors.state(connection, before.id).revision != before.revision:
        raise UserError(
            "another process has stored events or labels meanwhile. Stop every `prevmon run` of "
            "this monitor, let any audit command finish, and replay again"
        )


def swap(writer: sa.Connection, shadows: Rereading, outlook: Outlook) -> None:
    """The caller holds the monitor's evaluation lock."""
    new, config = shadows.replayed_id, shadows.monitor.config
    with writer.begin():
        for each in shadows.by_class:
            monitors.wait_for_writers(writer, each.monitor.id)
            refuse_if_written(writer, each.stored.state)
        earlier, reread = (positions.load(writer, each) for each in (shadows.unread_id, new))
        kept = positions_not_reread(earlier, reread, int(shadows.clock()))
        positions.advance(writer, new, {key: (None, text) for key, text in kept.items()})
        _count_events(writer, shadows, outlook)
        if outlook.keeps_history:
            _count_unrecovered(writer, shadows, outlook)
        replay.move_ids(writer, shadows.unread_id, new)  # They include the monitor's.
        for each in shadows.by_class:
            old, own = each.monitor.id, each.monitor.config
            _keep_other_totals(writer, each)
            if outlook.keeps_history:
                replay.move_join_runs(writer, old, each.replayed_id)
            monitors.set_classes(writer, each.replayed_id, own.classes)
            replay.take_place(writer, old, each.replayed_id, own.row_name)
            _restart_rules(writer, monitors.state(writer, each.replayed_id))
        ids = [each.replayed_id for each in shadows.by_class]
        class_rows.set_rows(writer, config.name, ids, config.multi_label)


def _count_events(writer: sa.Connection, shadows: Rereading, outlook: Outlook) -> None:
    """The total is exact. Panes do not say which source a kept event came from, so that is not."""
    census, stored = outlook.comparison.census, shadows.stored.totals
    replayed, unread = (counts.totals(writer, i) for i in (shadows.replayed_id, shadows.unread_id))
    events = Counter({name: own.events for name, own in replayed.items()})
    total = census.stored_events - outlook.stored_events + outlook.replayed_events
    total += outlook.late_events
    for name, missing in shadows.missing.items():
        events[name] += max(min(missing, stored[name].events, total - events.total()), 0)
    for name, count in events.most_common():
        events[name] = max(count + total - events.total(), 0)

    def arrived(name: str) -> int:
        """Reading an event again is no arrival."""
        times = (each[name].last_arrival for each in (unread, stored, replayed) if name in each)
        return next(filter(None, times), 0)

    by_source = {name: (count, arrived(name)) for name, count in events.items()}
    replay.set_events(writer, shadows.replayed_id, by_source)


def _count_unrecovered(writer: sa.Connection, shadows: Rereading, outlook: Outlook) -> None:
    """The records that were refused in the kept history stay counted as refused."""
    census, cut, new = outlook.comparison.census, outlook.comparison.cut or 0, shadows.replayed_id
    recovered = sum(max(census.gain(start), 0) for start in census.replayed if start >= cut)
    left = census.refused_before - census.refused_now - recovered
    replayed, whole = counts.totals(writer, new), _sources_not_reread(shadows.by_class[0])
    for source, stored in sorted(shadows.stored.totals.items()):
        again = Counter(replayed[source].rejects if source in replayed else {})
        for reason, total in sorted((Counter(stored.rejects) - again).items()):
            if left <= 0 or reason == Reason.UNREADABLE:
                continue
            if source not in whole and reason != Reason.TOO_LATE:  # Those are kept in full.
                increment = {(counts.REJECT, reason): min(total, left)}
                counts.add(writer, new, source, increment, int(shadows.clock()))
            left -= total


def _sources_not_reread(shadows: Shadows) -> list[str]:
    queues = [s.label for s in shadows.monitor.config.sources if not s.has_positions]
    return [*queues, *shadows.stored.label_sources]


def _keep_other_totals(writer: sa.Connection, shadows: Shadows) -> None:
    """Those of the sources that were not read again, and of what no second reading can tell."""
    sources, new = _sources_not_reread(shadows), shadows.replayed_id
    replay.drop_duplicate_totals(writer, new)  # Dropping a repeat again is no new repeat.
    for old in (shadows.monitor.id, shadows.unread_id):
        for row in replay.count_rows(writer, old):
            is_recounted = row.kind in (counts.REJECT, counts.SKIPPED)
            is_lasting = not is_recounted or row.reason == Reason.TOO_LATE
            if row.kind != counts.EVENT and (is_lasting or row.source in sources):
                increment = {(row.kind, row.reason): row.total}
                counts.add(writer, new, row.source, increment, row.updated_at)
        replay.move_rejects(writer, old, new, sources, [counts.GAP, Reason.TOO_LATE.value])


def _restart_rules(writer: sa.Connection, state: MonitorState) -> None:
    """Have the next run treat the rules as changed: they learn anew, and keep what still fires."""
    if (stored := alert_states.progress(writer, state.id)) is None:
        return
    progress = from_json(AlertProgress, stored)
    kinds = {label: rule.partition(" ")[0] for label, rule in progress.rules.items()}
    progress.restart(label for label, kind in kinds.items() if kind != _SURVIVING_RULE)
    if (through := progress.read_through) is not None:
        through = through if state.watermark is None else min(through, state.watermark)
        progress.read_through = through // state.step * state.step
    if progress.reference_since is not None:
        progress.reference_since = -(-progress.reference_since // state.step) * state.step
    alert_states.write_progress(writer, state.id, to_json(AlertProgress, progress))
