"""The `threshold` rule: the rate is above or below a level."""

import math
from collections.abc import Mapping, Sequence

from monitor.alerts import wording
from monitor.alerts.memory import Piece
from monitor.alerts.records import WHOLE, Subject, Window
from monitor.alerts.settings import ThresholdConfig
from monitor.alerts.window_rule import Breach, Verdict, WindowRule
from monitor.times import format_time


class ThresholdRule(WindowRule):
    def __init__(self, config: ThresholdConfig, subject: Subject, stored: Sequence[Piece]) -> None:
        watched = {index: subject.classes[index] for index in config.watched(subject.classes)}
        super().__init__(subject, config.covers, watched, config.duration, subject.step, stored)
        self._by_interval = config.by == "interval"
        self._above = math.inf if config.above is None else config.above
        self._below = -math.inf if config.below is None else config.below

    def _judge(self, window: Window, index: int) -> Verdict:
        # Whichever of the estimate and the interval does not fire the alert must clear it.
        prevalence, lower, upper = window.estimates[index]
        point, interval = (prevalence, prevalence), (lower, upper)
        fires, clears = (interval, point) if self._by_interval else (point, interval)
        if fires[0] > self._above:
            return Verdict.ABOVE
        if fires[1] < self._below:
            return Verdict.BELOW
        inside = self._below <= clears[0] and clears[1] <= self._above
        return Verdict.CLEAR if inside else Verdict.NEAR

    def _level(self, breach: Breach) -> float:
        return self._above if breach.side is Verdict.ABOVE else self._below

    def _limit(self, breach: Breach) -> str:
        return f"{breach.side.value} {self._level(breach) * 100:g}%"

    def _fired(
        self, segment: str, index: int, breach: Breach, windows: Mapping[str, Window]
    ) -> tuple[str, dict[str, float]]:
        window = windows[segment]
        message = wording.sentences(
            f"{wording.rate_of(self._watched[index], segment)} has been {self._limit(breach)} "
            f"since {format_time(breach.since)}.",
            wording.latest_window(self._subject, window, index),
            wording.most_in(self._furthest(index, breach, windows)) if segment == WHOLE else "",
            wording.fit(self._subject, window),
        )
        details = dict(zip(("prevalence", "lower", "upper"), window.estimates[index], strict=True))
        return message, details | {"level": self._level(breach), "since": breach.since}

    def _furthest(self, index: int, breach: Breach, windows: Mapping[str, Window]) -> list[str]:
        """Ranked by the near end of the interval, so that a small segment's noise does not lead."""
        ranked = []
        for segment, window in windows.items():
            if segment != WHOLE and self._judge(window, index) is breach.side:
                prevalence, lower, upper = window.estimates[index]
                rank = -lower if breach.side is Verdict.ABOVE else upper
                ranked.append((rank, f"{segment} ({wording.percent(prevalence)})"))
        return [description for _, description in sorted(ranked)]

    def _resolved(self, segment: str, index: int, breach: Breach, window: Window) -> str:
        return wording.sentences(
            f"{wording.rate_of(self._watched[index], segment)} is no longer {self._limit(breach)}.",
            wording.latest_window(self._subject, window, index),
        )
