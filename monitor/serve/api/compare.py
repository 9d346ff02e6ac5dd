"""The route of `prevmon compare`. Docstrings and descriptions here are part of /openapi.json."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from monitor.quantifiers.sample import Basis
from monitor.reports.comparison.selection import within
from monitor.reports.comparison.stored import MonitorComparison, Question, compare_history
from monitor.reports.comparison.words import Direction, leading
from monitor.serve.api.answers import api_router, format_times
from monitor.serve.api.parameters import CurrentParameters
from monitor.serve.api.slow_answers import MAX_AGE, SlowAnswers
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.times import Clock, format_time

MOST_PANES = 1_000_000  # of one monitor; a request holds one of the few workers while it reads
_MAX_ROWS = 20_000  # as for a page of history


class CompareParameters(CurrentParameters):
    against: str | None = Field(None, description="Compare `segment` against this other segment.")
    period: str | None = Field(
        None,
        description="`day`, `week`, `month` or `quarter`: the last whole one against the one "
        "before. With no times and no `against`, it is `week`.",
    )
    since: str | None = Field(None, description="A date, an RFC 3339 time, or `7d` before now.")
    until: str | None = Field(None, description="The span's end, which is not in it.")
    against_since: str | None = Field(None, description="By default, the span before is taken.")
    against_until: str | None = None
    timezone: str = Field("UTC", description="That of periods and of dates: `Europe/Berlin`.")
    final_only: bool = Field(False, alias="final", description="Only events before the watermark.")
    limit: int | None = Field(
        None, ge=1, description="Only this many segments of each field and class, findings first."
    )
    max_age: int = Field(
        0, ge=0, le=MAX_AGE, description="Accept an earlier answer up to this many seconds old."
    )


class ComparisonRow(BaseModel):
    """One class's difference in one segment. Rates and differences are fractions."""

    monitor: str
    segment: str
    class_name: str = Field(alias="class")
    prevalence: float | None
    against: float | None = Field(description="The other side's prevalence.")
    difference: float | None = Field(description="Null if a side has no estimate: see `note`.")
    difference_lower: float | None
    difference_upper: float | None
    contribution: float | None = Field(description="A field's add up to the whole's difference.")
    from_rate: float | None = Field(description="The part of it from the segment's own rate.")
    from_mix: float | None = Field(description="The part from its share of the traffic.")
    finding: Literal["rate", "mix", "both"] | None = Field(description="Null if it may be chance.")
    field: str | None = Field(description="Null for the whole.")
    share: float | None
    against_share: float | None
    events: int
    against_events: int
    pvalue: float | None = Field(description="Of no difference, for this row alone.")
    basis: Basis | None
    assumes_alike: bool | None = Field(description="That the classifier errs alike on both sides.")
    quantifier: str
    against_segment: str
    note: str | None
    since: datetime
    until: datetime
    against_since: datetime
    against_until: datetime
    incomplete: bool = Field(description="A side lacks events that are pruned or still to come.")


class ClassComparison(BaseModel):
    class_name: str = Field(alias="class")
    direction: Direction = Field(description="`unclear` if the interval holds zero.")
    sentence: str


class MonitorSummary(BaseModel):
    monitor: str
    class_name: str | None = Field(alias="class", description="The one that `sentence` is about.")
    sentence: str
    remarks: list[str]
    classes: list[ClassComparison] = Field(description="Of two classes, only the second.")
    since: datetime
    until: datetime
    against_since: datetime
    against_until: datetime
    incomplete: bool


class Comparison(BaseModel):
    rows: list[ComparisonRow]
    truncated: bool = Field(description=f"Rows are left out, by `limit` or past {_MAX_ROWS:,}.")
    sentence: str = Field(description="With several monitors, one for each, after its name.")
    remarks: list[str]
    monitors: list[MonitorSummary]
    computed_at: datetime


def create_compare_api(snapshots: SnapshotCache, slow: SlowAnswers, clock: Clock) -> APIRouter:
    api = api_router()

    @api.get("/compare", operation_id="compare", response_model=Comparison)
    async def compare(request: Request, query: Annotated[CompareParameters, Query()]) -> Response:
        """Two spans or two segments: the whole first, then the segments by their contribution."""

        def body() -> dict[str, Any]:
            question = Question.parse(dict(query), clock())
            monitors = snapshots.current.monitors
            fitted = [part.reference for each in monitors for part in each.registered.by_class]
            found = compare_history(snapshots.reader(), question, fitted, MOST_PANES)
            every = [each.comparison.rows for each in found.monitors]
            room = _MAX_ROWS // max(len(every), 1)
            rows = [row for own in every for row in within(own, query.limit, room)]
            rows = format_times(rows, "since", "until")
            return {
                "rows": format_times(rows, "against_since", "against_until"),
                "truncated": len(rows) < sum(map(len, every)),
                "sentence": " ".join(found.sentences),
                "remarks": found.remarks,
                "monitors": list(map(_summary, found.monitors)),
            }

        return await slow.answer(request, body, query.monitor, query.max_age)

    return api


def _summary(found: MonitorComparison) -> dict[str, Any]:
    comparison, (own, other) = found.comparison, found.spans
    lead = leading(comparison.summaries)
    return {
        "monitor": found.monitor,
        "class": lead and lead.class_name,
        "sentence": comparison.sentence,
        "remarks": comparison.remarks,
        "classes": [
            {"class": each.class_name, "direction": each.direction, "sentence": each.sentence}
            for each in comparison.summaries
        ],
        "since": format_time(own.start),
        "until": format_time(own.end),
        "against_since": format_time(other.start),
        "against_until": format_time(other.end),
        "incomplete": found.incomplete,
    }
