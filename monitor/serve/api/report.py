"""`GET /api/v1/report`. Docstrings and descriptions here are part of /openapi.json."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from monitor.quantifiers.sample import Basis
from monitor.reports.calendar import PeriodKind
from monitor.reports.period_report.document import document
from monitor.reports.period_report.reading import Limits, ReportReader
from monitor.reports.period_report.rendering import CONTENT_SECURITY_POLICY, as_html, as_markdown
from monitor.reports.period_report.rows import COLUMNS
from monitor.reports.period_report.selection import ReportRequest
from monitor.serve.api.answers import api_router, format_times
from monitor.serve.api.models import HistoryRow
from monitor.serve.api.parameters import CurrentParameters
from monitor.serve.api.slow_answers import SlowAnswers
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.times import Clock

# An answer is built in memory, and holds one of the few threads that run queries.
_LIMITS = Limits(rows=20_000, panes=2_000_000)
_TIME = "A date or time in `timezone`, an RFC 3339 time, or a duration before now such as `30d`."


class ReportParameters(CurrentParameters):
    period: PeriodKind = Field(PeriodKind.WEEK, description="Weeks are ISO weeks.")
    timezone: str = Field("UTC", description="An IANA zone, such as `Europe/Berlin`.")
    since: str | None = Field(None, description=f"Periods that end after this. {_TIME}")
    until: str | None = Field(None, description=f"Periods that start before this. {_TIME}")
    final_only: bool = Field(False, alias="final", description="Only periods that are over.")
    limit: int | None = Field(
        None,
        ge=1,
        le=_LIMITS.rows,
        description="Only the newest rows of JSON, or the newest periods of a document.",
    )
    format: Literal["json", "markdown", "html"] = "json"


class ReportRow(HistoryRow):
    """One class's estimate by one quantifier, in one period of one segment."""

    events: int | None = Field(description="Null if all are pruned.")  # type: ignore[assignment]
    labels: int | None = Field(description="The period's labelled events.")  # type: ignore[assignment]
    period: str = Field(description="`2026-03-30`, `2026-W14`, `2026-03` or `2026-Q1`.")
    count: float | None = Field(description="`prevalence` times `volume`.")
    count_lower: float | None
    count_upper: float | None
    change: float | None = Field(description="From the period before: 0.02 is two points up.")
    change_lower: float | None
    change_upper: float | None
    change_basis: Basis | None = Field(
        description="`label_shift` assumes that the classifier errs alike in both periods."
    )
    change_note: str | None = Field(description="Why no change is given, or what to know of it.")
    incomplete: bool = Field(description="It is not over, or the events begin within it.")
    pruned: bool = Field(description="Some or all of its events are no longer stored.")
    cut: bool = Field(description="Its start or end was moved to the nearest edge of a pane.")


class Report(BaseModel):
    period: PeriodKind
    timezone: str
    rows: list[ReportRow]
    remarks: list[str] = Field(description="On periods that have no rows.")


def create_report_api(snapshots: SnapshotCache, slow: SlowAnswers, clock: Clock) -> APIRouter:
    api = api_router()
    documents: dict[str, Any] = {"content": {"text/markdown": {}, "text/html": {}}}

    @api.get("/report", operation_id="report", response_model=Report, responses={200: documents})
    async def report(request: Request, query: Annotated[ReportParameters, Query()]) -> Response:
        """Estimates by day, week, month or quarter, in the order of the history."""

        def body() -> dict[str, Any] | Response:
            asked = ReportRequest.parse(dict(query), clock())
            monitors = snapshots.current.monitors
            fitted = [part.reference for each in monitors for part in each.registered.by_class]
            reading = ReportReader(snapshots.reader(), asked, _LIMITS, fitted)
            if query.format == "markdown":
                return Response(as_markdown(document(reading)), media_type="text/markdown")
            if query.format == "html":
                policy = f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'"
                headers = {"Content-Security-Policy": policy}
                return Response(as_html(document(reading)), headers=headers, media_type="text/html")
            rows = ({name: row[name] for name in COLUMNS} for row in reading.rows())
            return {
                "period": asked.calendar.kind,
                "timezone": asked.calendar.zone.key,
                "rows": format_times(rows, "window_start", "window_end"),
                "remarks": reading.remarks,
            }

        return await slow.in_turn(request, body)

    return api
