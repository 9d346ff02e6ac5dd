"""The read-only JSON API."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Annotated, Any

import anyio
import orjson
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from monitor.clock import Clock
from monitor.errors import UserError
from monitor.reports.names import check_known
from monitor.serve import models
from monitor.serve.queries import Queries
from monitor.serve.snapshot import Health, MonitorSnapshot, Row, Snapshot
from monitor.serve.status import describe
from monitor.times import format_time, parse_duration, parse_time

DEFAULT_PAGE = 5_000
MAX_PAGE = 20_000
_CONCURRENT_QUERIES = 2  # so that clients cannot take the connections that ingest needs
_TIME = "A date, an RFC 3339 time, or a duration before now such as `7d`."


class _Parameters(BaseModel):
    """A misspelt filter is refused, since ignoring it would give rows that were not asked for."""

    model_config = ConfigDict(extra="forbid", str_max_length=4_000)


class SeriesParameters(_Parameters):
    monitor: str | None = None
    segment: str | None = Field(None, description="`all`, or a name such as `region=eu`.")
    quantifier: str | None = None
    class_name: str | None = Field(None, alias="class")


class HistoryParameters(SeriesParameters):
    since: str | None = Field(None, description=f"Windows that end at or after this. {_TIME}")
    until: str | None = Field(None, description=f"Windows that end at or before this. {_TIME}")
    final: bool = Field(False, description="Only final windows.")
    every: str | None = Field(
        None, description="Only windows that end on a multiple of, say, `1h`."
    )
    limit: int = Field(DEFAULT_PAGE, ge=1, le=MAX_PAGE)
    cursor: str | None = Field(None, description="The previous page's `next`.")


class AlertParameters(_Parameters):
    monitor: str | None = None
    segment: str | None = None
    firing: bool = Field(False, description="Only alerts that have not resolved.")
    since: str | None = Field(None, description=_TIME)
    until: str | None = Field(None, description=_TIME)
    limit: int = Field(1_000, ge=1, le=MAX_PAGE)


class ScoreParameters(_Parameters):
    monitor: str
    segment: str = "all"
    window_end: str | None = Field(None, description="By default, the newest final window's.")


def create_api(
    snapshot: Callable[[], Snapshot], health: Callable[[], Health], queries: Queries, clock: Clock
) -> APIRouter:
    problem = {"model": models.Problem}
    api = APIRouter(prefix="/api/v1", responses=dict.fromkeys(("4XX", "503"), problem))
    limiter = anyio.CapacityLimiter(_CONCURRENT_QUERIES)

    async def answer(request: Request, work: Callable[[], Any]) -> Response:
        """Works off the thread that answers scrapes, and is done before the client reads."""
        for name in request.query_params:
            if len(request.query_params.getlist(name)) > 1:
                raise UserError(f"{name} is given more than once: make one request for each value")
        body = await anyio.to_thread.run_sync(lambda: orjson.dumps(work()), limiter=limiter)
        return Response(body, media_type="application/json")

    def time(text: str | None) -> int | None:
        return None if text is None else parse_time(text, clock())

    def named(name: str | None) -> list[MonitorSnapshot]:
        monitors = snapshot().monitors
        check_known("monitor", name, [monitor.name for monitor in monitors])
        return [monitor for monitor in monitors if name in (None, monitor.name)]

    @api.get("/monitors", operation_id="monitors")
    async def monitors() -> models.Status:
        """The daemon's health, and each monitor's settings, progress and sources."""
        return describe(snapshot(), health())

    @api.get("/current", operation_id="current", response_model=models.Rows)
    async def current(request: Request, wanted: Annotated[SeriesParameters, Query()]) -> Response:
        """The newest final window, as the metrics show it. It needs no database."""

        def work() -> dict[str, Any]:
            monitors = named(wanted.monitor)
            quantifiers = [name for monitor in monitors for name in monitor.quantifiers]
            check_known("quantifier", wanted.quantifier, quantifiers)
            check_known("class", wanted.class_name, [c for m in monitors for c in m.classes])
            rows = (
                row
                for monitor in monitors
                for row in monitor.current
                if wanted.segment in (None, row["segment"])
                and wanted.quantifier in (None, row["quantifier"])
                and wanted.class_name in (None, row["class"])
            )
            return {"rows": _with_times(rows, "window_start", "window_end")}

        return await answer(request, work)

    @api.get("/history", operation_id="history", response_model=models.HistoryPage)
    async def history(request: Request, wanted: Annotated[HistoryParameters, Query()]) -> Response:
        """Estimates, ordered by monitor, segment, window end, quantifier and class."""

        def work() -> dict[str, Any]:
            rows, cursor = queries.history(
                monitor=wanted.monitor,
                segment=wanted.segment,
                quantifier=wanted.quantifier,
                class_name=wanted.class_name,
                since=time(wanted.since),
                until=time(wanted.until),
                final_only=wanted.final,
                every=None if wanted.every is None else parse_duration(wanted.every),
                limit=wanted.limit,
                cursor=wanted.cursor,
            )
            return {"rows": _with_times(rows, "window_start", "window_end"), "next": cursor}

        return await answer(request, work)

    @api.get("/alerts", operation_id="alerts", response_model=models.Alerts)
    async def alerts(request: Request, wanted: Annotated[AlertParameters, Query()]) -> Response:
        """The alerts that were firing at some time in the range, newest first."""

        def work() -> dict[str, Any]:
            rows = queries.alerts(
                monitor=wanted.monitor,
                segment=wanted.segment,
                firing_only=wanted.firing,
                since=time(wanted.since),
                until=time(wanted.until),
                limit=wanted.limit + 1,
            )
            listed = _with_times(rows[: wanted.limit], "fired_at", "resolved_at")
            return {"alerts": listed, "truncated": len(rows) > wanted.limit}

        return await answer(request, work)

    @api.get("/scores", operation_id="scores", response_model=models.Scores)
    async def scores(request: Request, wanted: Annotated[ScoreParameters, Query()]) -> Response:
        """A window's scores against the nearest mixture of the reference's classes."""

        def work() -> dict[str, Any]:
            (monitor,) = named(wanted.monitor)
            end = time(wanted.window_end)
            if end is None and monitor.current:
                end = monitor.current[0]["window_end"]
            found = None if end is None else queries.mixture(monitor.name, wanted.segment, end)
            if found is None:
                raise HTTPException(404, "that window has no estimate, or its panes are pruned")
            return {
                "window_end": format_time(found.window_end),
                "part": found.part,
                "bins": found.bins,
                "observed": found.observed,
                "by_class": found.by_class,
            }

        return await answer(request, work)

    return api


def _with_times(rows: Iterable[Row], first: str, second: str) -> list[dict[str, Any]]:
    spell = cache(lambda seconds: None if seconds is None else format_time(seconds))
    return [{**row, first: spell(row[first]), second: spell(row[second])} for row in rows]
