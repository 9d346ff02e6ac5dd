"""The routes of the overview. Names and docstrings here are part of /openapi.json."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from monitor.reports.rules import RuleState, watched_series
from monitor.reports.series import ThinnedSeries, thinned_together
from monitor.reports.thinning import ALERT
from monitor.serve.api.answers import answer, api_router, format_times
from monitor.serve.api.models import HistoryRow
from monitor.serve.api.parameters import NoParameters
from monitor.serve.api.slow_answers import SlowAnswers
from monitor.serve.snapshot import MonitorSnapshot, Snapshot
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.store.filter import Filter
from monitor.store.history import Row, segment_order
from monitor.windows.segments import ALL

_CHARTS_MAX_AGE = 120  # seconds, by which a chart may lag its figure
_BUCKETS = 60  # about five pixels each
_CHART_SECONDS, _CHART_WINDOWS = 7 * 86_400, 48  # A chart shows the longer of the two,
_MOST_STEPS = 2_500  # unless that takes more rows than this.


class FiringRule(BaseModel):
    alert: str
    kind: str
    segment: str = Field(description="`all` if it fires there, or else where it fired first.")
    fired_at: datetime = Field(description="In that segment.")
    segments: int = Field(description="In how many it fires.")


class OverviewEntry(BaseModel):
    """A monitor, or one class of a multi-label monitor."""

    monitor: str
    class_name: str = Field(
        alias="class", description="Of many that exclude each other: one with an alert, if any."
    )
    row: HistoryRow | None = Field(
        description="The first quantifier's, of `all` in the newest final window."
    )
    firing: list[FiringRule]
    blind: list[str] = Field(description="The rules that cannot fire for `all` now.")


class Overview(BaseModel):
    entries: list[OverviewEntry]


class SmallChart(BaseModel):
    """An entry's recent final windows, thinned as `series` does. Times are epoch seconds."""

    monitor: str
    class_name: str = Field(alias="class")
    points: list[tuple[int, float | None, float | None, float | None, bool]] = Field(
        description="`window_end`, `prevalence`, `lower`, `upper` and `gap_before`."
    )
    alerts: list[tuple[int, int]] = Field(description="From when to when one fired for `all`.")


class SmallCharts(BaseModel):
    charts: list[SmallChart]
    computed_at: datetime


def create_overview_api(snapshots: SnapshotCache, slow: SlowAnswers) -> APIRouter:
    api = api_router()

    @api.get("/overview", operation_id="overview", response_model=Overview)
    async def overview(request: Request, _: Annotated[NoParameters, Query()]) -> Response:
        """Each monitor's or label's newest estimate and firing rules. It needs no database."""

        def body() -> dict[str, Any]:
            return {"entries": [entry.described() for entry in _entries(snapshots.current)]}

        return await answer(request, body, uses_database=False)

    @api.get("/overview/charts", operation_id="overview_charts", response_model=SmallCharts)
    async def charts(request: Request, _: Annotated[NoParameters, Query()]) -> Response:
        """A small chart for each entry of `overview`. It may be two minutes old."""

        def body() -> dict[str, Any]:
            entries = list(_entries(snapshots.current))
            found = thinned_together(snapshots.reader(), [e.charted() for e in entries], _BUCKETS)
            return {"charts": list(map(_Entry.chart, entries, found))}

        return await slow.answer(request, body, None, _CHARTS_MAX_AGE)

    return api


@dataclass(frozen=True, slots=True)
class _Entry:
    monitor: MonitorSnapshot  # With `multi_label`, the class's part.
    class_name: str
    firing: list[Row]

    @property
    def names(self) -> Row:
        return {"monitor": self.monitor.config.name, "class": self.class_name}

    @property
    def quantifier(self) -> str:
        return self.monitor.config.quantifiers[0].label

    def described(self) -> Row:
        monitor, wanted = self.monitor, (ALL, self.quantifier, self.class_name)
        rows = (r for r in monitor.current if (r["segment"], r["quantifier"], r["class"]) == wanted)
        row = next(rows, None)
        watched = watched_series(monitor.config, monitor.sensitivities, {ALL})
        blind = (s.rule for s in watched if s.state is RuleState.BLIND and s.seen.segment == ALL)
        unchecked = monitor.registered.reference.no_fit_check  # No fault, and it never passes.
        return self.names | {
            "row": row and format_times([row], "window_start", "window_end")[0],
            "firing": format_times(_by_rule(self.firing), "fired_at"),
            "blind": sorted({r.label for r in blind if not (unchecked and r.kind == "misfit")}),
        }

    def charted(self) -> Filter:
        """It matches nothing until a window is final."""
        window, until = self.monitor.config.window, self.monitor.final_window_end or 0
        length = min(max(_CHART_SECONDS, _CHART_WINDOWS * window.size), _MOST_STEPS * window.step)
        return Filter(
            monitor=self.monitor.config.name,
            segment=ALL,
            quantifier=self.quantifier,
            class_name=self.class_name,
            since=until - length,
            until=until,
        )

    def chart(self, found: ThinnedSeries) -> Row:
        columns = "window_end", "prevalence", "lower", "upper", "gap_before"
        return self.names | {
            "points": [[row[name] for name in columns] for row in found.rows],
            "alerts": [(s["first"], s["last"]) for s in found.stretches if s["kind"] == ALERT],
        }


def _entries(snapshot: Snapshot) -> Iterator[_Entry]:
    for monitor in snapshot.monitors:
        classes = monitor.config.classes
        firing = sorted(monitor.firing, key=_precedence)
        if monitor.parts:
            for name, part in zip(classes, monitor.parts, strict=True):
                yield _Entry(part, name, [each for each in firing if each["class"] in ("", name)])
        elif len(classes) == 2:
            yield _Entry(monitor, classes[1], firing)
        else:
            alerted = (each["class"] for each in firing if each["class"] in classes)
            yield _Entry(monitor, next(alerted, classes[0]), firing)


def _precedence(alert: Row) -> tuple[Any, ...]:
    return alert["segment"] != ALL, alert["fired_at"], segment_order(alert["segment"])


def _by_rule(firing: list[Row]) -> Iterator[Row]:
    by_rule = defaultdict(list)
    for alert in firing:
        by_rule[alert["alert"]].append(alert)
    for alerts in by_rule.values():
        first = {name: alerts[0][name] for name in ("alert", "kind", "segment", "fired_at")}
        yield first | {"segments": len({alert["segment"] for alert in alerts})}
