"""A base for rules that fire while a condition on windows lasts, as `threshold` and `misfit` do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum

from monitor.alerts import wording
from monitor.alerts.inputs import FinalSpan, FinalWindow
from monitor.alerts.records import Details, Notice
from monitor.alerts.rules.base import Rule
from monitor.alerts.sensitivity import NO_ESTIMATE, Sensitivity
from monitor.windows.segments import ALL

# An alert resolves after this many window sizes just inside its level, or it could fire for ever.
_UNBREACHED_SIZES = 6

Windows = Mapping[str, FinalWindow]  # The windows that end at one time, by segment.
Report = tuple[str, Details]


class Verdict(Enum):
    """How a window stands. `NEAR` neither fires nor clears, which keeps an alert from flapping."""

    ABOVE = "above"
    BELOW = "below"
    NEAR = "near"
    CLEAR = "clear"


_BREACHES = (Verdict.ABOVE, Verdict.BELOW)


@dataclass(slots=True)
class Breach:
    """A series' stay on one side of its limit. `since` and `seen_at` are ends of windows."""

    side: Verdict
    since: int
    seen_at: int = 0
    windows: int = 0
    firing: bool = False
    clear_windows: int = 0
    unbreached_windows: int = 0


@dataclass(slots=True)
class ConditionState:
    breaches: dict[int, Breach] = field(default_factory=dict)


class ConditionRule(Rule[ConditionState], ABC):
    """A kind judges one window at a time, and words the messages. `index` is a watched class's."""

    state_type = ConditionState

    @abstractmethod
    def judge(self, window: FinalWindow, index: int) -> Verdict | None:
        """None if the window cannot tell. Like a missing window, it then counts neither way."""

    @abstractmethod
    def fired(self, segment: str, index: int, breach: Breach, windows: Windows) -> Report:
        """The alert's message and details."""

    @abstractmethod
    def resolved(self, segment: str, index: int, breach: Breach, window: FinalWindow) -> str:
        """The resolution's message."""

    def fire_after(self) -> int:
        """The seconds for which a breach must last before it fires."""
        return 0

    def clear_after(self) -> int:
        """The seconds for which windows must be clear before the alert resolves."""
        return self.context.step

    def smallest_move(self, window: FinalWindow, index: int) -> float | None:
        """How far the rate is from firing the rule, if it watches a rate."""
        return None

    def why_blind(self, window: FinalWindow) -> str:
        """For a window that `judge` cannot tell."""
        return wording.fit(self.context, window)

    def sensitivities(self, latest: Windows) -> list[Sensitivity]:
        found = []
        for segment in sorted(filter(self.config.covers, {ALL, *latest})):
            for index, name in self.watched.items():
                if (window := latest.get(segment)) is None:
                    found.append(Sensitivity(segment, name, blind=NO_ESTIMATE))
                elif self.judge(window, index) is None:
                    found.append(Sensitivity(segment, name, blind=self.why_blind(window)))
                else:
                    found.append(Sensitivity(segment, name, self.smallest_move(window, index)))
        return found

    def replay_span(self) -> int:
        return self.fire_after() + self.context.gone_after

    def advance(self, span: FinalSpan) -> list[Notice]:
        notices: list[Notice] = []
        for end, windows in span.windows.items():
            for segment in filter(self.config.covers, windows):
                if segment in self.states:
                    notices += self._expire(segment, end - self.context.step)
                for index in self.watched:
                    verdict = self.judge(windows[segment], index)
                    breached = segment in self.states and index in self.states[segment].breaches
                    if verdict and (breached or verdict in _BREACHES):
                        notices += self._update(segment, index, end, verdict, windows)
        for segment in self.states:
            notices += self._expire(segment, span.end)
        return notices

    def _update(
        self, segment: str, index: int, end: int, verdict: Verdict, windows: Windows
    ) -> Iterator[Notice]:
        breaches, series = self.edit(segment).breaches, (segment, self.watched[index])
        breach = breaches.get(index)
        if breach is not None and self._ends(breach, verdict):
            del breaches[index]
            if breach.firing:
                message = self.resolved(segment, index, breach, windows[segment])
                yield Notice(series, end, False, message)
        if verdict in _BREACHES:
            breach = breaches.setdefault(index, Breach(verdict, since=end))
            breach.windows += 1
            if not breach.firing and self._lasts(breach.windows, self.fire_after()):
                breach.firing = True
                yield Notice(series, end, True, *self.fired(segment, index, breach, windows))
        if breach is not None:
            breach.seen_at = end

    def _ends(self, breach: Breach, verdict: Verdict) -> bool:
        """Count the window against the breach, and tell whether that ends it."""
        if verdict is breach.side:
            breach.clear_windows = breach.unbreached_windows = 0
            return False
        if not breach.firing or verdict in _BREACHES:
            return True
        breach.unbreached_windows += 1
        breach.clear_windows = breach.clear_windows + 1 if verdict is Verdict.CLEAR else 0
        faded = self._lasts(breach.unbreached_windows, _UNBREACHED_SIZES * self.context.size)
        return faded or self._lasts(breach.clear_windows, self.clear_after())

    def _lasts(self, windows: int, duration: int) -> bool:
        return (windows - 1) * self.context.step >= duration

    def _expire(self, segment: str, now: int) -> Iterator[Notice]:
        """End the breaches of a segment that has had no estimate for too long."""
        for index, breach in list(self.states[segment].breaches.items()):
            deadline = breach.seen_at + self.context.gone_after
            if now >= deadline:
                del self.edit(segment).breaches[index]
                if breach.firing:
                    series = (segment, self.watched[index])
                    yield Notice(series, deadline, False, wording.gone(breach.seen_at))
