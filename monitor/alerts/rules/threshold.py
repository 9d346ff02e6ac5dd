"""The `threshold` rule: the rate is above or below a level."""

import math
from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from monitor.alerts import wording
from monitor.alerts.inputs import FinalWindow
from monitor.alerts.rules.base import RateRuleConfig, Share
from monitor.alerts.rules.condition import Breach, ConditionRule, Report, Verdict, Windows
from monitor.rates import exact_percent, percent
from monitor.settings import Duration
from monitor.times import format_time
from monitor.windows.segments import ALL


class ThresholdRule(ConditionRule):
    """One of the estimate and its interval fires the alert, and the other must clear it."""

    config: "ThresholdConfig"

    def fire_after(self) -> int:
        return self.config.duration

    def judge(self, window: FinalWindow, index: int) -> Verdict:
        prevalence, lower, upper = window.estimates[index]
        point, interval = (prevalence, prevalence), (lower, upper)
        fires, clears = (interval, point) if self.config.by == "interval" else (point, interval)
        above, below = self._level(Verdict.ABOVE), self._level(Verdict.BELOW)
        if fires[0] > above:
            return Verdict.ABOVE
        if fires[1] < below:
            return Verdict.BELOW
        return Verdict.CLEAR if below <= clears[0] and clears[1] <= above else Verdict.NEAR

    def smallest_move(self, window: FinalWindow, index: int) -> float:
        prevalence, lower, upper = window.estimates[index]
        low, high = (lower, upper) if self.config.by == "interval" else (prevalence, prevalence)
        return max(min(self._level(Verdict.ABOVE) - low, high - self._level(Verdict.BELOW)), 0.0)

    def fired(self, segment: str, index: int, breach: Breach, windows: Windows) -> Report:
        window = windows[segment]
        message = wording.sentences(
            f"{wording.rate_of(self.watched[index], segment)} has been {self._limit(breach)} "
            f"since {format_time(breach.since)}.",
            wording.latest_window(self.context, window, index),
            wording.most_in(self._furthest(index, breach, windows)) if segment == ALL else "",
            wording.fit(self.context, window),
        )
        details = dict(zip(("prevalence", "lower", "upper"), window.estimates[index], strict=True))
        details |= {"level": self._level(breach.side), "since": breach.since}
        return message, {**details, **window.basis_detail}

    def resolved(self, segment: str, index: int, breach: Breach, window: FinalWindow) -> str:
        return wording.sentences(
            f"{wording.rate_of(self.watched[index], segment)} is no longer {self._limit(breach)}.",
            wording.latest_window(self.context, window, index),
        )

    def _level(self, side: Verdict) -> float:
        if side is Verdict.ABOVE:
            return math.inf if self.config.above is None else self.config.above
        return -math.inf if self.config.below is None else self.config.below

    def _limit(self, breach: Breach) -> str:
        return f"{breach.side.value} {exact_percent(self._level(breach.side))}"

    def _furthest(self, index: int, breach: Breach, windows: Windows) -> Iterator[wording.Ranked]:
        """Ranked by the near end of the interval, so that a small segment's noise does not lead."""
        for segment, window in windows.items():
            if self.judge(window, index) is breach.side:
                prevalence, lower, upper = window.estimates[index]
                rank = -lower if breach.side is Verdict.ABOVE else upper
                yield rank, segment, percent(prevalence)


class ThresholdConfig(RateRuleConfig):
    rule_class = ThresholdRule
    by_event_time = True
    always_in_digest = ("segments", "classes", "above", "below", "by", "duration")

    above: Share | None = Field(None, examples=[0.2])
    below: Share | None = None
    by: Literal["estimate", "interval"] = "estimate"
    duration: Duration = Field(0, alias="for")

    @model_validator(mode="after")
    def _has_a_level(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("a threshold needs `above` or `below`, as in above = 0.05")
        if self.above == 1 or self.below == 0:
            raise ValueError("no rate is above 1 or below 0: write 0.01 for 1%")
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError("with both, the rule fires outside the band: make `below` the smaller")
        return self
