"""The route that thins a series for a chart. Names and docstrings are part of /openapi.json."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from monitor.quantifiers.sample import Basis
from monitor.reports.series import thinned_series
from monitor.serve.api.answers import api_router, format_times
from monitor.serve.api.models import HistoryRow
from monitor.serve.api.parameters import RangeParameters
from monitor.serve.api.slow_answers import MAX_AGE, SlowAnswers
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.store.filter import Filter
from monitor.times import Clock
from monitor.windows.segments import ALL


class SeriesParameters(RangeParameters):
    monitor: str
    segment: str = ALL
    quantifier: str
    class_name: str = Field(alias="class")
    buckets: int = Field(500, ge=1, le=2_500, description="How finely the range is cut.")
    max_age: int = Field(
        0, ge=0, le=MAX_AGE, description="Accept an earlier answer up to this many seconds old."
    )


class SeriesRow(HistoryRow):
    gap_before: bool = Field(
        description="A window between the previous row and this is missing or has no estimate."
    )


class Stretch(BaseModel):
    """A run of windows. Two of one kind that meet in a bucket are given as one."""

    kind: Basis | Literal["gap", "alert"]
    first: datetime
    last: datetime


class Series(BaseModel):
    rows: list[SeriesRow]
    stretches: list[Stretch]
    windows: int = Field(description="How many the range holds, of which `rows` are some or all.")
    bucket_seconds: int | None = Field(description="Null if nothing is stored.")
    computed_at: datetime


def create_series_api(snapshots: SnapshotCache, clock: Clock) -> APIRouter:
    api = api_router()
    slow = SlowAnswers(snapshots, clock)  # Its own, so that a chart never waits for a comparison.

    @api.get("/series", operation_id="series", response_model=Series)
    async def series(request: Request, query: Annotated[SeriesParameters, Query()]) -> Response:
        """One series for a chart: the extremes of each bucket of time, gaps, bases and alerts."""

        def body() -> dict[str, Any]:
            wanted = Filter.parse(dict(query), clock())
            found = thinned_series(snapshots.reader(), wanted, query.buckets)
            return {
                "rows": format_times(found.rows, "window_start", "window_end"),
                "stretches": format_times(found.stretches, "first", "last"),
                "windows": found.windows,
                "bucket_seconds": found.bucket_seconds,
            }

        return await slow.answer(request, body, query.monitor, query.max_age)

    return api
