"""The route that takes events. Its docstring is part of /openapi.json."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Annotated

import anyio
import orjson
from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field

from monitor.errors import UnavailableError, UserError
from monitor.events.rejects import listed, shown
from monitor.serve.api.bodies import read_body
from monitor.serve.api.models import Problem
from monitor.serve.guard import Access
from monitor.serve.refusal import RefusalError
from monitor.sources.http.inbox import FullError, Inbox, NotStoredError
from monitor.sources.http.posts import (
    MAX_BODY_BYTES,
    MAX_LISTED_REJECTS,
    KeyReusedError,
    Post,
    Receipt,
    TooManyRecordsError,
)

Inboxes = Callable[[], Mapping[str, Inbox] | None]
"""By monitor, those of the `http` sources. None while the daemon starts or stops."""

MAX_REQUESTS = 512  # In flight.
_BODIES_AT_ONCE = 32  # Others wait their turn, so that bodies take bounded memory.
WAIT_SECONDS = 10  # For each of a turn, the end of a reload, and the ingest loop.
COMMIT_SECONDS = 45  # More, once the loop has the request: a lock may hold a commit up for 30 s.
_RELOAD_POLL_SECONDS = 0.05
_INLINE_BYTES = 256_000  # Framing this much holds the server up less than a change of threads does.
_KEY = re.compile(r"[ -~]{1,255}")
_MAYBE = "The events may have been stored: a retry counts once by Idempotency-Key or by id"


class RejectedRecord(BaseModel):
    record: int = Field(description="The line, or the element of the array, from 1.")
    reason: str
    detail: str


class EventReceipt(BaseModel):
    """What became of the events. It is given after their commit."""

    monitor: str
    accepted: int
    duplicates: int = Field(description="Dropped, since their ids were counted before.")
    skipped: int = Field(description="Passed over by the monitor's `where`.")
    rejected: int
    rejects: list[RejectedRecord] = Field(description=f"Each, up to {MAX_LISTED_REJECTS:,}.")
    replayed: bool = Field(description="Whether this repeats the answer for an Idempotency-Key.")


_OPENAPI = {
    "parameters": [
        {"name": name, "in": place, "required": False, "schema": {"type": "string"}}
        for name, place in (("monitor", "query"), ("Idempotency-Key", "header"))
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/x-ndjson": {"example": '{"ts": "2026-01-01T12:00:00Z", "score": 0.93}\n'},
            "application/json": {"example": [{"ts": "2026-01-01T12:00:00Z", "score": 0.93}]},
        },
    },
}


def create_events_api(inboxes: Inboxes, access: Access) -> APIRouter:
    api = APIRouter(
        prefix="/api/v1", responses={"4XX": {"model": Problem}, 503: {"model": Problem}}
    )
    turns, in_flight = asyncio.Semaphore(_BODIES_AT_ONCE), 0

    @api.post(
        "/events",
        operation_id="events",
        response_model=EventReceipt,
        openapi_extra=_OPENAPI,
    )
    async def events(
        request: Request, _: Annotated[None, Depends(access.require_writer)]
    ) -> Response:
        """Count events for a monitor with an `http` source: JSON Lines, or a JSON array.

        A bad record is reported and the others count. After 429 or 503, wait as `Retry-After`
        says and send it again. It counts once by its `Idempotency-Key`, or by `fields.id`.
        """
        nonlocal in_flight
        key, (monitor, _inbox) = _idempotency_key(request), _choose(inboxes, _monitor(request))
        if in_flight >= MAX_REQUESTS:
            raise _busy(f"{MAX_REQUESTS} requests are in flight")
        in_flight += 1
        try:
            post = await _in_turn(turns, request, key, inboxes, monitor)
            receipt = await _receipt(post)
        finally:
            in_flight -= 1
        answer = orjson.dumps({"monitor": monitor, **asdict(receipt)})
        return Response(answer, media_type="application/json")

    return api


async def _in_turn(
    turns: asyncio.Semaphore, request: Request, key: str | None, inboxes: Inboxes, monitor: str
) -> Post:
    """Read the request, and leave it in the monitor's inbox."""
    try:
        await asyncio.wait_for(turns.acquire(), WAIT_SECONDS)
    except TimeoutError:
        raise _busy("other requests are still being received") from None
    try:
        body = await read_body(request, MAX_BODY_BYTES)
        if len(body) <= _INLINE_BYTES:
            post = Post.of(body, key)
        else:
            post = await anyio.to_thread.run_sync(Post.of, body, key)
        for _ in range(int(WAIT_SECONDS / _RELOAD_POLL_SECONDS)):
            if _choose(inboxes, monitor)[1].put(post):
                return post
            await asyncio.sleep(_RELOAD_POLL_SECONDS)
        raise _unavailable("ingest is not running")
    except TooManyRecordsError as error:
        raise RefusalError(413, str(error)) from None
    except FullError:
        raise _busy("events arrive faster than they can be stored") from None
    except NotStoredError as error:
        raise _unavailable(str(error)) from None
    finally:
        turns.release()


async def _receipt(post: Post) -> Receipt:
    answer = asyncio.wrap_future(post.answer)
    # One that comes too late has nobody left to read it, which asyncio would log.
    answer.add_done_callback(lambda late: late.cancelled() or late.exception())
    if not (await asyncio.wait([answer], timeout=WAIT_SECONDS))[0]:
        if post.answer.cancel():
            raise _busy(f"the request waited for {WAIT_SECONDS} s")
        if not (await asyncio.wait([answer], timeout=COMMIT_SECONDS))[0]:
            raise _unavailable("the database does not answer", stored=None)
    try:
        return answer.result()
    except KeyReusedError as error:
        raise RefusalError(422, str(error)) from None
    except NotStoredError as error:
        raise _unavailable(str(error)) from None
    except UnavailableError as error:
        raise _unavailable(str(error), stored=None) from None


def _busy(why: str) -> RefusalError:
    return RefusalError(429, f"{why}. Nothing was stored", {"Retry-After": "1"}, stored=False)


def _unavailable(why: str, stored: bool | None = False) -> RefusalError:
    detail = f"{why}. {_MAYBE if stored is None else 'Nothing was stored'}"
    return RefusalError(503, detail, {"Retry-After": "2"}, stored=stored)


def _idempotency_key(request: Request) -> str | None:
    keys = request.headers.getlist("idempotency-key")
    if len(keys) > 1 or not all(map(_KEY.fullmatch, keys)):
        raise UserError("send one Idempotency-Key, of 1 to 255 ASCII characters, such as a UUID")
    return keys[0] if keys else None


def _monitor(request: Request) -> str | None:

    query = request.query_params.multi_items()
    if unknown := [name for name, _ in query if name != "monitor"]:
        raise UserError(f"{listed(unknown)}: no such parameter (see /openapi.json)")
    if len(query) > 1:
        raise UserError("monitor is given more than once")
    return query[0][1] if query else None


def _choose(inboxes: Inboxes, name: str | None) -> tuple[str, Inbox]:
    """The named monitor, or else the only one that takes posts."""
    if (known := inboxes()) is None:
        raise _unavailable("the daemon is starting or stopping")
    if name is None and len(known) == 1:
        (name,) = known
    if name is not None and name in known:
        return name, known[name]
    if not known:
        detail = 'no monitor takes posts: give one a [[monitor.source]] with kind = "http"'
    elif name is None:
        detail = f"several monitors take posts ({listed(known)}): choose one with ?monitor=NAME"
    else:
        detail = f"there is no monitor {shown(name)} with an http source, only {listed(known)}"
    raise RefusalError(400, detail, monitors=list(known))
