"""The route that advises on one estimate. Names and docstrings here are part of /openapi.json."""

from dataclasses import asdict
from functools import lru_cache
from typing import Annotated, Any
from weakref import ref

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.widths import narrowest_widths
from monitor.quantifiers.sample import Array
from monitor.reports.history import PAGE_ROWS, history_page
from monitor.reports.next_step import Action, Situation, next_step
from monitor.serve.api.answers import answer, api_router
from monitor.serve.api.parameters import ScoreParameters
from monitor.serve.snapshot import MonitorSnapshot, check_segment
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.spelling import check_known
from monitor.store.filter import Filter
from monitor.store.history import Row
from monitor.times import Clock, parse_time


class NextStepParameters(ScoreParameters):
    class_name: str = Field(alias="class")
    quantifier: str


class NextStep(BaseModel):
    action: Action = Field(description="Releases may add some.")
    title: str
    detail: str
    quantifier: str | None = Field(description="A configured one to look at instead.")


def create_next_step_api(snapshots: SnapshotCache, clock: Clock) -> APIRouter:
    api = api_router()

    def rows_of(monitor: MonitorSnapshot, query: NextStepParameters, end: int | None) -> list[Row]:
        """Those of every class."""
        series = query.segment, query.quantifier
        if end == monitor.final_window_end:
            return [row for row in monitor.current if (row["segment"], row["quantifier"]) == series]
        wanted = Filter(
            monitor=query.monitor,
            segment=query.segment,
            quantifier=query.quantifier,
            class_name=monitor.config.only_class and query.class_name,
            since=end,
            until=end,
        )
        return history_page(snapshots.reader(), wanted, PAGE_ROWS, None)[0]

    @api.get("/next-step", operation_id="next_step", response_model=NextStep)
    async def step(request: Request, query: Annotated[NextStepParameters, Query()]) -> Response:
        """What would most improve an estimate. That of the newest window needs no database."""
        (whole,) = snapshots.current.select(query.monitor)
        monitor = whole.of_class(query.class_name)
        reference, classes = monitor.registered.reference, monitor.config.classes
        check_segment(query.segment, [whole])
        check_known("quantifier", query.quantifier, reference.names)
        newest = monitor.final_window_end
        end = newest if query.window_end is None else parse_time(query.window_end, clock())

        def body() -> dict[str, Any]:
            rows = {row["class"]: row for row in rows_of(monitor, query, end)}
            if query.class_name not in rows:
                raise HTTPException(404, "that segment has no such window")

            def narrowest() -> float:
                rest = 1 - rows[query.class_name]["prevalence"]  # A label's absence has no row.
                rates = (rows[name]["prevalence"] if name in rows else rest for name in classes)
                rounded = tuple(float(f"{rate:.2g}") for rate in rates)
                widths = _narrowest(ref(reference), query.quantifier, rounded)
                return float(widths[classes.index(query.class_name)])

            row = rows[query.class_name]
            return asdict(
                next_step(Situation(row, monitor.config, reference, monitor.labels, narrowest))
            )

        return await answer(request, body, uses_database=end != newest)

    return api


@lru_cache(maxsize=1_000)
def _narrowest(weak: ref[FittedReference], quantifier: str, rates: tuple[float, ...]) -> Array:
    """It takes a pass over the reference. A weak key lets a reload free the old one."""
    reference = weak()
    assert reference is not None  # The caller holds it.
    return narrowest_widths(reference, quantifier, np.array(rates))
