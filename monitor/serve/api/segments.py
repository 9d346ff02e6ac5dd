"""The route that lists segments. Names and docstrings here are part of /openapi.json."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from monitor.reports.segments import SegmentState, segments_page
from monitor.serve.api.answers import answer, api_router, format_times
from monitor.serve.api.models import HistoryRow
from monitor.serve.api.parameters import CurrentParameters, decode_cursor, encode_cursor
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.store.filter import Filter

_TIMES = "window_start", "window_end", "last_window_end", "last_events_by", "searched_since"


class SegmentParameters(CurrentParameters):
    limit: int = Field(2_000, ge=1, le=5_000, description="Segments, and not rows.")
    cursor: str | None = Field(None, description="The previous page's `next`.")


class SegmentRow(HistoryRow):
    """The row of a segment's last estimate, or else of its last window, or else nulls."""

    window_start: datetime | None  # type: ignore[assignment]
    window_end: datetime | None  # type: ignore[assignment]
    events: int | None  # type: ignore[assignment]
    labels: int | None  # type: ignore[assignment]
    final: bool | None  # type: ignore[assignment]
    state: SegmentState = Field(
        description="In the monitor's newest final window it has an estimate (`current`), events "
        "but no estimate (`no_estimate`), no events (`stopped`), or only later ones (`starting`)."
    )
    last_window_end: datetime | None = Field(
        description="Of its last window up to that one. Null if there is none, or all are pruned."
    )
    last_window_note: str | None = Field(description="That window's `note`.")
    last_events_by: datetime = Field(description="The end of the last step in which it had events.")
    searched_since: datetime | None = Field(
        description="Set if no estimate was found back to this time, and there are older windows. "
        "A request for this segment alone looks further."
    )


class Segments(BaseModel):
    segments: list[SegmentRow]
    next: str | None = Field(description="Pass it as `cursor`, with the same filters, to go on.")


def create_segments_api(snapshots: SnapshotCache) -> APIRouter:
    api = api_router()

    @api.get("/segments", operation_id="segments", response_model=Segments)
    async def segments(request: Request, query: Annotated[SegmentParameters, Query()]) -> Response:
        """Every stored segment with its last estimate, by monitor, segment, quantifier, class."""

        def body() -> dict[str, Any]:
            snapshots.current.select(query.monitor)
            wanted = Filter(**query.model_dump(exclude={"limit", "cursor"}))
            after = decode_cursor(query.cursor) if query.cursor else None
            rows, last = segments_page(snapshots.reader(), wanted, query.limit, after)
            cursor = None if last is None else encode_cursor(last)
            return {"segments": format_times(rows, *_TIMES), "next": cursor}

        return await answer(request, body)

    return api
