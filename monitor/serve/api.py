"""The routes of the read-only JSON API. Their docstrings are part of /openapi.json."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from monitor.reports.alerts import newest_alerts
from monitor.reports.history import history_page
from monitor.reports.rules import RuleState, WatchedSeries, watched_series
from monitor.reports.scores import window_scores
from monitor.serve import models
from monitor.serve.answers import answer, api_router, format_times
from monitor.serve.health import Health, MonitorHealth, SourceHealth
from monitor.serve.metrics import version
from monitor.serve.parameters import (
    AlertParameters,
    CurrentParameters,
    HistoryParameters,
    RuleParameters,
    ScoreParameters,
    decode_cursor,
    encode_cursor,
)
from monitor.serve.snapshot import MonitorSnapshot, Snapshot, by_class
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.spelling import check_known
from monitor.store.counts import SourceCounts
from monitor.store.filter import Filter
from monitor.store.history import Row
from monitor.times import Clock, format_time, parse_time


def create_api(snapshots: SnapshotCache, health: Callable[[], Health], clock: Clock) -> APIRouter:
    """The routes under /api/v1. Each builds its body in a function that `answer` runs."""
    api = api_router()

    @api.get("/monitors", operation_id="monitors")
    async def monitors() -> models.Status:
        """The daemon's health, and each monitor's settings, progress, sources and labels."""
        return _status(snapshots.current, health())

    @api.get("/current", operation_id="current", response_model=models.Rows)
    async def current(request: Request, query: Annotated[CurrentParameters, Query()]) -> Response:
        """The newest final window, as the metrics show it. It needs no database."""

        def body() -> dict[str, Any]:
            chosen = snapshots.current.select(query.monitor)
            quantifiers = (each.label for m in chosen for each in m.config.quantifiers)
            check_known("quantifier", query.quantifier, quantifiers)
            check_known("class", query.class_name, (c for m in chosen for c in m.config.classes))
            rows = (
                row
                for monitor in chosen
                for row in monitor.current
                if query.segment in (None, row["segment"])
                and query.quantifier in (None, row["quantifier"])
                and query.class_name in (None, row["class"])
            )
            return {"rows": format_times(rows, "window_start", "window_end")}

        return await answer(request, body)

    @api.get("/history", operation_id="history", response_model=models.HistoryPage)
    async def history(request: Request, query: Annotated[HistoryParameters, Query()]) -> Response:
        """Estimates, ordered by monitor, segment, window end, quantifier and class."""

        def body() -> dict[str, Any]:
            wanted = Filter.parse(dict(query), clock())
            after = decode_cursor(query.cursor) if query.cursor else None
            rows, last = history_page(snapshots.reader(), wanted, query.limit, after)
            cursor = None if last is None else encode_cursor(last)
            return {"rows": format_times(rows, "window_start", "window_end"), "next": cursor}

        return await answer(request, body)

    @api.get("/alerts", operation_id="alerts", response_model=models.Alerts)
    async def alerts(request: Request, query: Annotated[AlertParameters, Query()]) -> Response:
        """The alerts that were firing at some time in the range, newest first."""

        def body() -> dict[str, Any]:
            wanted, reader = Filter.parse(dict(query), clock()), snapshots.reader()
            rows, more = newest_alerts(reader, wanted, query.limit, removed_monitors=True)
            return {"alerts": format_times(rows, "fired_at", "resolved_at"), "truncated": more}

        return await answer(request, body)

    @api.get("/rules", operation_id="rules", response_model=models.Rules)
    async def rules(request: Request, query: Annotated[RuleParameters, Query()]) -> Response:
        """The smallest move that each rule would see, or why it is blind. It needs no database."""

        def body() -> dict[str, Any]:
            rows = []
            for monitor in by_class(snapshots.current.select(query.monitor)):
                segments = monitor.segments if query.segment is None else {query.segment}
                for series in watched_series(monitor.config, monitor.sensitivities, segments):
                    if query.segment in (None, series.seen.segment):
                        rows.append(_rule(monitor.config.name, series))
            return {"rules": rows}

        return await answer(request, body)

    @api.get("/scores", operation_id="scores", response_model=models.Scores)
    async def scores(request: Request, query: Annotated[ScoreParameters, Query()]) -> Response:
        """A window's scores against the nearest mixture of the reference's classes."""

        def body() -> dict[str, Any]:
            (whole,) = snapshots.current.select(query.monitor)
            monitor = whole.of_class(query.class_name)
            asked, reader = query.window_end, snapshots.reader()
            end = monitor.final_window_end if asked is None else parse_time(asked, clock())
            if end is None or not (
                mixture := window_scores(reader, monitor.registered, query.segment, end)
            ):
                raise HTTPException(404, "that window has no estimate, or its panes are pruned")
            return {
                "window_end": format_time(end),
                "part": mixture.group,
                "bins": mixture.bins,
                "observed": mixture.observed.tolist(),
                "by_class": mixture.by_class.tolist(),
            }

        return await answer(request, body)

    return api


def _rule(monitor: str, series: WatchedSeries) -> Row:
    seen = series.seen
    return {
        "monitor": monitor,
        "segment": seen.segment,
        "alert": series.rule.label,
        "kind": series.rule.kind,
        "class": seen.class_name,
        "state": series.state,
        "smallest_move": seen.smallest_move,
        "warming_up": None if series.state is RuleState.UNKNOWN else seen.warming_up,
        "blind": seen.blind,
        "season_seconds": seen.season,
    }


def _status(snapshot: Snapshot, health: Health) -> models.Status:
    """The database's snapshot, joined with this process's health."""
    healths = {monitor.name: monitor for monitor in health.monitors}
    return models.Status(
        version=version(),
        ready=health.ready and health.database_up,
        database_up=health.database_up,
        stalled=health.stalled,
        failing=health.failing,
        clock_doubt=health.clock_doubt,
        reload_error=health.reload_error,
        notifications_waiting=dict(snapshot.waiting),
        monitors=[
            _monitor(monitor, healths.get(monitor.config.name, MonitorHealth(monitor.config.name)))
            for monitor in snapshot.monitors
        ],
    )


def _monitor(monitor: MonitorSnapshot, health: MonitorHealth) -> models.Monitor:
    healths = {source.label: source for source in health.sources}
    config = monitor.config
    return models.Monitor(
        name=config.name,
        classes=config.classes,
        multi_label=config.multi_label,
        by_class={
            name: models.ClassStatus(
                no_fit_check=part.registered.reference.no_fit_check,
                labels=models.Labels(**asdict(part.labels)),
            )
            for name, part in zip(config.classes, monitor.parts, strict=False)
        },
        quantifiers=[quantifier.label for quantifier in config.quantifiers],
        size_seconds=config.window.size,
        step_seconds=config.window.step,
        min_events=config.window.min_events,
        confidence=config.confidence,
        no_fit_check=None if monitor.parts else monitor.registered.reference.no_fit_check,
        watermark=monitor.watermark,
        first_window_end=monitor.first_window_end,
        final_window_end=monitor.final_window_end,
        last_window_end=monitor.last_window_end,
        firing_alerts=len(monitor.firing),
        last_evaluation=health.last_success and int(health.last_success),
        evaluation_progress=health.progress,
        sources=[_source(name, own, healths.get(name)) for name, own in monitor.sources.items()],
        label_sources=[
            _source(name, own, healths.get(name)) for name, own in monitor.label_sources.items()
        ],
        has_ids=config.fields.id is not None,
        labels=models.Labels(**asdict(monitor.labels)),
    )


def _source(name: str, counts: SourceCounts, health: SourceHealth | None) -> models.Source:
    """A source has no health while the daemon starts or reloads."""
    return models.Source(
        name=name,
        kind=health and health.kind,
        up=health and health.up,
        error=health and health.error,
        backlog=health and health.backlog,
        backlog_unit=health and health.unit,
        **asdict(counts),
    )
