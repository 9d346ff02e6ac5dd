"""What the routes that read have in common, whichever file they are in."""

import gzip
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache
from typing import Any

import anyio
import orjson
from fastapi import APIRouter, Request, Response

from monitor.errors import UserError
from monitor.serve.api.models import Problem
from monitor.store.history import Row
from monitor.times import format_time

CONCURRENT_QUERIES = 2  # so that clients cannot take the connections that ingest needs
_CLIENT_CLOSED = 499  # nginx's status for it. Nobody receives this one.
_GZIP_LEVEL = 1  # the fastest, since a scrape is compressed on the thread that answers all others


def api_router() -> APIRouter:
    """An empty router under /api/v1."""
    return APIRouter(
        prefix="/api/v1", responses={"4XX": {"model": Problem}, "503": {"model": Problem}}
    )


def refuse_repeats(request: Request) -> None:
    """Raise UserError for a parameter that is given twice, since only the last would count."""
    for name in request.query_params:
        if len(request.query_params.getlist(name)) > 1:
            raise UserError(f"{name} is given more than once: make one request for each value")


async def answer(
    request: Request, body: Callable[[], dict[str, Any] | Response], uses_database: bool = True
) -> Response:
    """Build the whole body on a worker thread, so that scrapes do not wait for it.

    A dict is sent as JSON, and a Response as it is. Only a body that uses the database queues
    behind other queries, so the rest still answer while the database hangs.
    """
    refuse_repeats(request)

    def respond() -> Response:
        content = body()
        if isinstance(content, Response):
            return content
        return compressed(request, orjson.dumps(content), "application/json")

    async with request.app.state.query_limiter if uses_database else nullcontext():
        if await request.is_disconnected():  # as when someone clicks through many choices
            return Response(status_code=_CLIENT_CLOSED)
        return await anyio.to_thread.run_sync(respond)


def compressed(request: Request, body: bytes, content_type: str) -> Response:
    """An answer in gzip, if the client takes that."""
    headers = {"Content-Type": content_type, "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", "").replace(" ", "").split(","):
        body, headers["Content-Encoding"] = gzip.compress(body, _GZIP_LEVEL, mtime=0), "gzip"
    return Response(body, headers=headers)


def format_times(rows: Iterable[Row], *columns: str) -> list[Row]:
    """Copies of the rows with these columns in RFC 3339. Many rows share each time."""
    text = cache(lambda seconds: None if seconds is None else format_time(seconds))
    return [row | {name: text(row[name]) for name in columns} for row in rows]
