"""Answers that take seconds: made one at a time, and shared between those who ask."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import anyio
import orjson
from fastapi import Request, Response

from monitor.serve.api.answers import answer, compressed, refuse_repeats
from monitor.serve.snapshot import MonitorSnapshot, by_class
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.times import Clock, format_time

MAX_AGE = 3_600
_REST = 50  # times what an answer took, so that renewing it takes a fiftieth of a core at most
_KEPT_BYTES = 16_000_000


@dataclass(frozen=True, slots=True)
class _Kept:
    body: bytes
    made_at: float
    took: float
    recipes: Hashable
    history: Hashable


class SlowAnswers:
    """They hold at most one of the query slots. Only the server's event loop may call this."""

    def __init__(self, snapshots: SnapshotCache, clock: Clock) -> None:
        self._snapshots, self._clock = snapshots, clock
        self._turn = anyio.Lock()
        self._kept: dict[Hashable, _Kept] = {}  # the oldest first

    async def in_turn(
        self, request: Request, body: Callable[[], dict[str, Any] | Response]
    ) -> Response:
        """For an answer that is not kept."""
        async with self._turn:
            return await answer(request, body)

    async def answer(
        self,
        request: Request,
        body: Callable[[], dict[str, Any]],
        monitor: str | None,
        max_age: int,
    ) -> Response:
        """`body`, with `computed_at`. `monitor` is the one that it reads, or None for all.

        An answer to the same request that is under `max_age` seconds old is given again, if the
        history has not changed since or if it was slow to make.
        """
        refuse_repeats(request)
        key = request.url.path, *sorted(request.query_params.items())
        if found := self._reused(request, key, monitor, max_age):
            return found
        async with self._turn:
            if found := self._reused(request, key, monitor, max_age):
                return found
            made: list[_Kept] = []

            def make() -> Response:
                now, began, versions = self._clock(), time.perf_counter(), self._versions(monitor)
                content = orjson.dumps(body() | {"computed_at": format_time(int(now))})
                made.append(_Kept(content, now, time.perf_counter() - began, *versions))
                return compressed(request, content, "application/json")

            response = await answer(request, make)
            if max_age and made:
                self._keep(key, made[0])
            return response

    def _versions(self, name: str | None) -> tuple[Hashable, Hashable]:
        every = self._snapshots.current.monitors
        chosen: list[MonitorSnapshot] = by_class(
            [m for m in every if name in (None, m.config.name)]
        )
        return (
            tuple((each.registered.id, each.registered.recipe_id) for each in chosen),
            tuple((each.revision, each.history_version, len(each.firing)) for each in chosen),
        )

    def _reused(
        self, request: Request, key: Hashable, monitor: str | None, max_age: int
    ) -> Response | None:
        if (kept := self._kept.get(key)) is None:
            return None
        age, (recipes, history) = self._clock() - kept.made_at, self._versions(monitor)
        is_usable = history == kept.history or age < _REST * kept.took
        if is_usable and recipes == kept.recipes and 0 <= age < max_age:
            return compressed(request, kept.body, "application/json")
        return None

    def _keep(self, key: Hashable, kept: _Kept) -> None:
        self._kept.pop(key, None)
        self._kept[key] = kept
        size = sum(len(each.body) for each in self._kept.values())
        while size > _KEPT_BYTES:
            size -= len(self._kept.pop(next(iter(self._kept))).body)
