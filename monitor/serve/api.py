"""The routes of the read-only JSON API. Their docstrings are part of /openapi.json."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Annotated, Any

import anyio
import orjson
from fastapi import APIRouter, HTTPException, Query, Request, Response

from monitor.clock import Clock
from monitor.errors import UserError
from monitor.reports.alerts import newest_alerts
from monitor.reports.history import history_page
from monitor.reports.names import check_known
from monitor.reports.scores import window_scores
from monitor.serve import models
from monitor.serve.health import Health
from monitor.serve.parameters import (
    AlertParameters,
    HistoryParameters,
    ScoreParameters,
    SeriesParameters,
    decode_cursor,
    encode_cursor,
)
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.serve.status import describe_status
from monitor.store.filter import Filter
from monitor.store.history import Row
from monitor.times import format_time, parse_time

_CONCURRENT_QUERIES = 2  # so that clients cannot take the connections that ingest needs


def create_api(snapshots: SnapshotCache, health: Callable[[], Health], clock: Clock) -> APIRouter:
    """The routes under /api/v1. Each builds its body in a function that `answer` runs."""
    problem = {"model": models.Problem}
    api = APIRouter(prefix="/api/v1", responses=dict.fromkeys(("4XX", "503"), problem))
    limiter = anyio.CapacityLimiter(_CONCURRENT_QUERIES)

    async def answer(request: Request, body: Callable[[], dict[str, Any]]) -> Response:
        """Build the whole body on a worker thread, so that scrapes do not wait for it."""
        for name in request.query_params:
            if len(request.query_params.getlist(name)) > 1:
                raise UserError(f"{name} is given more than once: make one request for each value")
        content = await anyio.to_thread.run_sync(lambda: orjson.dumps(body()), limiter=limiter)
        return Response(content, media_type="application/json")

    @api.get("/monitors", operation_id="monitors")
    async def monitors() -> models.Status:
        """The daemon's health, and each monitor's settings, progress and sources."""
        return describe_status(snapshots.current, health())

    @api.get("/current", operation_id="current", response_model=models.Rows)
    async def current(request: Request, query: Annotated[SeriesParameters, Query()]) -> Response:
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
            return {"rows": _format_times(rows, "window_start", "window_end")}

        return await answer(request, body)

    @api.get("/history", operation_id="history", response_model=models.HistoryPage)
    async def history(request: Request, query: Annotated[HistoryParameters, Query()]) -> Response:
        """Estimates, ordered by monitor, segment, window end, quantifier and class."""

        def body() -> dict[str, Any]:
            wanted = Filter.parse(dict(query), clock())
            after = decode_cursor(query.cursor) if query.cursor else None
            rows, last = history_page(snapshots.reader(), wanted, query.limit, after)
            cursor = None if last is None else encode_cursor(last)
            return {"rows": _format_times(rows, "window_start", "window_end"), "next": cursor}

        return await answer(request, body)

    @api.get("/alerts", operation_id="alerts", response_model=models.Alerts)
    async def alerts(request: Request, query: Annotated[AlertParameters, Query()]) -> Response:
        """The alerts that were firing at some time in the range, newest first."""

        def body() -> dict[str, Any]:
            wanted, reader = Filter.parse(dict(query), clock()), snapshots.reader()
            rows, more = newest_alerts(reader, wanted, query.limit, removed_monitors=True)
            return {"alerts": _format_times(rows, "fired_at", "resolved_at"), "truncated": more}

        return await answer(request, body)

    @api.get("/scores", operation_id="scores", response_model=models.Scores)
    async def scores(request: Request, query: Annotated[ScoreParameters, Query()]) -> Response:
        """A window's scores against the nearest mixture of the reference's classes."""

        def body() -> dict[str, Any]:
            (monitor,) = snapshots.current.select(query.monitor)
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


def _format_times(rows: Iterable[Row], start: str, end: str) -> list[Row]:
    """Copies of the rows with these two columns in RFC 3339. Many rows share each time."""
    text = cache(lambda seconds: None if seconds is None else format_time(seconds))
    return [{**row, start: text(row[start]), end: text(row[end])} for row in rows]
