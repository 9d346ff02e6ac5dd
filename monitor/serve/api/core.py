"""The routes of the read-only JSON API. Their docstrings are part of /openapi.json."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response

from monitor.reports.alerts import newest_alerts
from monitor.reports.history import history_page
from monitor.reports.rules import RuleState, WatchedSeries, watched_series
from monitor.reports.scores import window_scores
from monitor.serve.api import models
from monitor.serve.api.answers import answer, api_router, format_times, refuse_repeats
from monitor.serve.api.parameters import (
    AlertParameters,
    CurrentParameters,
    HistoryParameters,
    NoParameters,
    ProblemParameters,
    RuleParameters,
    ScoreParameters,
    decode_cursor,
    encode_cursor,
)
from monitor.serve.api.status import described, status
from monitor.serve.condition.diagnosis import monitor_problems
from monitor.serve.health import Health
from monitor.serve.snapshot import by_class, check_segment
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.spelling import check_known
from monitor.store.filter import Filter
from monitor.store.history import Row
from monitor.times import Clock, format_time, parse_time
from monitor.windows.segments import ALL, Segment


def create_api(snapshots: SnapshotCache, health: Callable[[], Health], clock: Clock) -> APIRouter:
    """The routes under /api/v1. Each builds its body in a function that `answer` runs."""
    api = api_router()

    @api.get("/monitors", operation_id="monitors")
    async def monitors(_: Annotated[NoParameters, Query()]) -> models.Status:
        """The daemon's health, and each monitor's problems, settings, sources and labels."""
        return status(snapshots.current, health(), clock())

    @api.get("/problems", operation_id="problems")
    async def problems(
        request: Request, query: Annotated[ProblemParameters, Query()]
    ) -> models.MonitorProblems:
        """A monitor's problems, and those of one of its segments. It needs no database."""
        refuse_repeats(request)
        snapshot = snapshots.current
        (monitor,) = snapshot.select(query.monitor)
        check_segment(query.segment, [monitor])
        found = monitor_problems(snapshot, monitor, health(), clock(), query.segment)
        return models.MonitorProblems(problems=described(found))

    @api.get("/current", operation_id="current", response_model=models.Rows)
    async def current(request: Request, query: Annotated[CurrentParameters, Query()]) -> Response:
        """The newest final window, as the metrics show it. It needs no database."""

        def body() -> dict[str, Any]:
            chosen = snapshots.current.select(query.monitor)
            check_segment(query.segment, chosen)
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

        return await answer(request, body, uses_database=False)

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
            rows, chosen = [], snapshots.current.select(query.monitor)
            # A rule is blind to a value that has had no event yet, which is an answer too.
            fields = [field for monitor in chosen for field in monitor.config.segments]
            segment = Segment.parse(query.segment or ALL, fields)
            if not (segment.has_value and segment.field in fields):
                check_segment(query.segment, chosen)
            for monitor in by_class(chosen):
                segments = monitor.segments if query.segment is None else {query.segment}
                for series in watched_series(monitor.config, monitor.sensitivities, segments):
                    if query.segment in (None, series.seen.segment):
                        rows.append(_rule(monitor.config.name, series))
            return {"rules": rows}

        return await answer(request, body, uses_database=False)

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
