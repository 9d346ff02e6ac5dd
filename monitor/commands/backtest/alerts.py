"""`prevmon backtest --alerts`: what a monitor's rules would have made of some events.

It is a `run --once` into a database of its own, so the alerts are the daemon's by construction.
That run reads only files, since reading a queue would take its messages, and notifies nobody.
"""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from monitor.advice import Setting
from monitor.commands.backtest.survey import find_label_field
from monitor.commands.unused_labels import NEEDS_REPLAY
from monitor.config.monitor import MonitorConfig, RetentionConfig
from monitor.config.root import Config
from monitor.engine.once import run_once
from monitor.errors import UserError
from monitor.events.rejects import shown
from monitor.progress import Progress, no_progress
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.settings import SourceConfig
from monitor.store import alert_states, alerts, class_rows, counts, monitors
from monitor.store.database import open_for_reading
from monitor.store.filter import Filter
from monitor.store.settings import DatabaseConfig
from monitor.times import format_time
from monitor.windows.segments import ALL


@dataclass(frozen=True, slots=True)
class AlertBacktest:
    """The alerts as `prevmon alerts` lists them, oldest first, and what to know about them."""

    rows: list[dict[str, Any]]
    remarks: list[str]


def backtest_alerts(
    config: Config,
    monitor: MonitorConfig,
    events: Sequence[str] = (),
    label_field: str | None = None,
    progress: Progress = no_progress,
) -> AlertBacktest:
    """Over these files, or else the monitor's own."""
    tried = _on_files(monitor, events)
    if label_field:
        tried = tried.with_fields(label=label_field)
    patterns = [pattern for source in tried.sources if (pattern := source.file_pattern)]
    unused = None if tried.fields.label else find_label_field(patterns, tried, progress)
    with tempfile.TemporaryDirectory(prefix="prevmon-backtest-") as folder, _without_run_log():
        url = sa.URL.create("sqlite", database=str(Path(folder, "backtest.db")))
        scratch = DatabaseConfig.model_validate({"url": url.render_as_string()})
        own = {"database": scratch, "monitors": (tried,), "notify": ()}
        run_once(config.model_copy(update=own), progress=progress)
        with open_for_reading(scratch) as database, database.read() as connection:
            rows = alerts.list_alerts(connection, Filter())[::-1]
            remarks = list(_about_the_run(connection, tried, rows))
    remarks += _left_out(monitor, bool(events))
    if unused:
        remarks.append(
            f"The events' field {shown(unused)} was not used, since the monitor does not read it. "
            f"To see the alerts with those labels, pass --label-field {shown(unused)}; to use "
            f"them, {Setting.LABEL_FIELD.advise()}; {NEEDS_REPLAY}."
        )
    return AlertBacktest(rows, remarks)


def _on_files(monitor: MonitorConfig, events: Sequence[str]) -> MonitorConfig:
    context = {"folder": os.getcwd()}
    named = [FileSourceConfig.model_validate({"path": path}, context=context) for path in events]
    sources = tuple({each.key: each for each in named}.values()) or _files(monitor.sources)
    if not sources:
        raise UserError(
            f"{monitor.name} reads no files, and a backtest leaves queues alone: name some files "
            "of events, as in `prevmon backtest --alerts events.jsonl`"
        )
    rules = tuple(rule for rule in monitor.alerts if rule.by_event_time)
    if not rules:
        raise UserError(
            f"{monitor.name} has no rule that goes by the events' times, as `change`, `threshold` "
            "and `misfit` do, so there is nothing to try"
        )
    labels = monitor.labels.model_copy(update={"sources": _files(monitor.labels.sources)})
    kept = RetentionConfig()  # Everything, so that the run can be described afterwards.
    changes = {"sources": sources, "alerts": rules, "labels": labels, "retention": kept}
    return monitor.model_copy(update=changes)


def _files(sources: Sequence[SourceConfig]) -> tuple[SourceConfig, ...]:
    """The sources that are files, each from its first record."""
    return tuple(s.model_copy(update={"start": "earliest"}) for s in sources if s.file_pattern)


@contextmanager
def _without_run_log() -> Iterator[None]:
    """The daemon's log would speak of alerts that fire now, and of commands for its database."""
    logger = logging.getLogger("monitor")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _about_the_run(
    connection: sa.Connection, monitor: MonitorConfig, rows: Sequence[dict[str, Any]]
) -> Iterator[str]:
    state = monitors.find(connection, monitor.name)
    if state is None or (watermark := state.watermark) is None:
        paths = ", ".join(source.key for source in monitor.sources)
        raise UserError(f"there are no events in {paths}")
    totals = counts.totals(connection, state.id).values()
    through = format_time(watermark - watermark % monitor.window.step)
    yield f"The rules read {sum(each.events for each in totals):,} records, up to {through}."
    if refused := sum((Counter(each.rejects) for each in totals), Counter[str]()):
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in refused.most_common())
        yield f"Refused records: {reasons}. `prevmon check` says why."
    by_class = [
        alert_states.sensitivities(connection, row.id)
        for row in class_rows.rows_of(connection, monitor.name)
    ]
    for rule in monitor.alerts:
        segments = [row["segment"] for row in rows if row["alert"] == rule.label]
        fired = f"{len(segments):,} alert{'s' * (len(segments) > 1)}" if segments else "no alert"
        if set(segments) - {ALL}:
            fired += f", {segments.count(ALL):,} for `all`"
        views = (view for each in by_class for view in each.get(rule.label, ()))
        blind = next((view for view in views if view.segment == ALL and view.blind), None)
        whose = f" for {blind.class_name}" if blind and monitor.multi_label else ""
        yield f"{rule.label}: {fired}." + (
            f" At the end it could not fire{whose}. {blind.blind}" if blind else ""
        )


def _left_out(monitor: MonitorConfig, other_events: bool) -> Iterator[str]:
    if by_clock := [rule.label for rule in monitor.alerts if not rule.by_event_time]:
        yield f"Not tried, since they go by when records arrive: {', '.join(by_clock)}."
    sources = (*(() if other_events else monitor.sources), *monitor.labels.sources)
    if unread := [source.label for source in sources if not source.file_pattern]:
        yield f"Not read, since they are no files: {', '.join(unread)}."
