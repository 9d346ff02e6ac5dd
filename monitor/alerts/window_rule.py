"""The life cycle that `threshold` and `misfit` share: a condition on windows that must last."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

from monitor.alerts import wording
from monitor.alerts.memory import Memory, Piece
from monitor.alerts.records import Notice, Stretch, Subject, Window

_UNBREACHED_SIZES = 6


class Verdict(Enum):
    """The gap between a breach and `CLEAR` keeps a rate near the level from flapping."""

    ABOVE = "above"
    BELOW = "below"
    NEAR = "near"
    CLEAR = "clear"


@dataclass(slots=True)
class Breach:
    side: Verdict
    since: int
    """The end of its first window."""
    seen_at: int = 0
    windows: int = 0
    firing: bool = False
    clear_windows: int = 0
    unbreached_windows: int = 0


@dataclass(slots=True)
class _Segment:
    breaches: dict[int, Breach] = field(default_factory=dict)


class WindowRule(ABC):
    """Windows without an estimate count neither for a breach nor against it."""

    def __init__(
        self,
        subject: Subject,
        covers: Callable[[str], bool],
        watched: Mapping[int, str],
        fire_after: int,
        clear_after: int,
        stored: Sequence[Piece],
    ) -> None:
        self._subject, self._covers, self._watched = subject, covers, watched
        self._fire_after, self._clear_after = fire_after, clear_after
        self._memory = Memory(_Segment, stored)

    @abstractmethod
    def _judge(self, window: Window, index: int) -> Verdict | None:
        """None if the window cannot tell."""

    @abstractmethod
    def _fired(
        self, segment: str, index: int, breach: Breach, windows: Mapping[str, Window]
    ) -> tuple[str, dict[str, float]]:
        """The message and the details."""

    @abstractmethod
    def _resolved(self, segment: str, index: int, breach: Breach, window: Window) -> str:
        """The message."""

    @property
    def replay_span(self) -> int:
        """How much history the rule needs in order to know what fires now."""
        return self._fire_after + self._subject.gone_after

    def advance(self, stretch: Stretch) -> list[Notice]:
        notices: list[Notice] = []
        for end, windows in stretch.windows.items():
            for segment in filter(self._covers, windows):
                if segment in self._memory.states:
                    notices += self._expire(segment, end - self._subject.step)
                for index in self._watched:
                    verdict = self._judge(windows[segment], index)
                    if verdict in (Verdict.ABOVE, Verdict.BELOW) or (
                        verdict and index in self._breaches(segment)
                    ):
                        notices += self._update(segment, index, end, verdict, windows)
        for segment in self._memory.states:
            notices += self._expire(segment, stretch.end)
        return notices

    def changes(self) -> Iterator[Piece]:
        return self._memory.changes()

    def _breaches(self, segment: str) -> Mapping[int, Breach]:
        state = self._memory.states.get(segment)
        return state.breaches if state else {}

    def _update(
        self, segment: str, index: int, end: int, verdict: Verdict, windows: Mapping[str, Window]
    ) -> Iterator[Notice]:
        breaches, series = self._memory.edit(segment).breaches, (segment, self._watched[index])
        breach = breaches.get(index)
        if breach is not None and self._ends(breach, verdict):
            del breaches[index]
            if breach.firing:
                message = self._resolved(segment, index, breach, windows[segment])
                yield Notice(series, end, False, message)
        if verdict in (Verdict.ABOVE, Verdict.BELOW):
            breach = breaches.setdefault(index, Breach(verdict, since=end))
            breach.windows += 1
            if not breach.firing and self._spans(breach.windows, self._fire_after):
                breach.firing = True
                yield Notice(series, end, True, *self._fired(segment, index, breach, windows))
        if breach is not None:
            breach.seen_at = end

    def _ends(self, breach: Breach, verdict: Verdict) -> bool:
        if verdict is breach.side:
            breach.clear_windows = breach.unbreached_windows = 0
            return False
        if not breach.firing or verdict in (Verdict.ABOVE, Verdict.BELOW):
            return True
        breach.unbreached_windows += 1
        breach.clear_windows = breach.clear_windows + 1 if verdict is Verdict.CLEAR else 0
        return self._spans(breach.clear_windows, self._clear_after) or self._spans(
            breach.unbreached_windows, _UNBREACHED_SIZES * self._subject.size
        )

    def _spans(self, windows: int, duration: int) -> bool:
        return (windows - 1) * self._subject.step >= duration

    def _expire(self, segment: str, now: int) -> Iterator[Notice]:
        for index, breach in list(self._breaches(segment).items()):
            deadline = breach.seen_at + self._subject.gone_after
            if now >= deadline:
                del self._memory.edit(segment).breaches[index]
                if breach.firing:
                    series = (segment, self._watched[index])
                    yield Notice(series, deadline, False, wording.gone(breach.seen_at))
