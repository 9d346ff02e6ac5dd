"""What the routes that read have in common, whichever file they are in."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import anyio
import orjson
from fastapi import APIRouter, Request, Response

from monitor.errors import UserError
from monitor.serve.models import Problem
from monitor.store.history import Row
from monitor.times import format_time

CONCURRENT_QUERIES = 2  # so that clients cannot take the connections that ingest needs


def api_router() -> APIRouter:
    """An empty router under /api/v1."""
    return APIRouter(
        prefix="/api/v1", responses={"4XX": {"model": Problem}, "503": {"model": Problem}}
    )


async def answer(request: Request, body: Callable[[], dict[str, Any] | Response]) -> Response:
    """Build the whole body on a worker thread, so that scrapes do not wait for it.

    A dict is sent as JSON, and a Response as it is.
    """
    for name in request.query_params:
        if len(request.query_params.getlist(name)) > 1:
            raise UserError(f"{name} is given more than once: make one request for each value")

    def respond() -> Response:
        content = body()
        if isinstance(content, Response):
            return content
        return Response(orjson.dumps(content), media_type="application/json")

    return await anyio.to_thread.run_sync(respond, limiter=request.app.state.query_limiter)


def format_times(rows: Iterable[Row], start: str, end: str) -> list[Row]:
    """Copies of the rows with these two columns in RFC 3339. Many rows share each time."""
    text = cache(lambda seconds: None if seconds is None else format_time(seconds))
    return [{**row, start: text(row[start]), end: text(row[end])} for row in rows]
