"""The `stale` rule: events have stopped arriving."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import Field

from monitor.alerts import wording
from monitor.alerts.inputs import ACCEPTED, Arrivals
from monitor.alerts.records import Notice
from monitor.alerts.rules.base import Rule, SegmentRuleConfig
from monitor.settings import PositiveDuration
from monitor.times import format_duration, format_time
from monitor.windows.segments import ALL

_SHORTEST_DEFAULT_SILENCE = 300  # With a short window, a producer's restart would fire the rule.
_START_UP_GRACE = 60  # After our own restart, the sources need time to deliver what came meanwhile.
_SEGMENT_GONE_AFTER = 7 * 86_400  # A segment that was retired must not fire for ever.


def default_silence(size: int, step: int) -> int:
    """After how many seconds without an event a stream with such windows has stopped."""
    return max(size, 2 * step, _SHORTEST_DEFAULT_SILENCE)


@dataclass(slots=True)
class _Silence:
    mark: tuple[int, int] | None = None  # Every new event changes it, last at the time `since`.
    since: int = 0
    firing: bool = False
    given_up: bool = False


class StaleRule(Rule[_Silence]):
    """Goes by the wall clock, since no pane turns final in a stream that has stopped."""

    config: "StaleConfig"
    state_type = _Silence

    def observe(self, arrivals: Arrivals) -> list[Notice]:
        notices: list[Notice] = []
        if self.config.covers(ALL):
            events = sum(totals.get(ACCEPTED, 0) for totals in arrivals.totals.values())
            notices += self._watch(ALL, (0, events), arrivals.last_event_at, arrivals)
        if self.config.reads_newest_panes:
            for segment, mark in arrivals.newest_panes.items():
                if segment != ALL and self.config.covers(segment):
                    notices += self._watch(segment, mark, None, arrivals)
        return notices

    @property
    def _duration(self) -> int:
        return self.config.duration or default_silence(self.context.size, self.context.step)

    def _watch(
        self, segment: str, mark: tuple[int, int], arrived_at: int | None, arrivals: Arrivals
    ) -> Iterator[Notice]:
        now, series, where = arrivals.now, (segment, ""), wording.in_segment(segment)
        silence = self.states.get(segment)
        if silence is None or silence.mark != mark:
            silence = self.edit(segment)
            if silence.firing:
                yield Notice(series, now, False, f"Events are arriving again{where}.")
            silence.mark, silence.since = mark, min(arrived_at or now, now)
            silence.firing = silence.given_up = False
        if silence.since > now:  # The clock was set back.
            self.edit(segment).since = now
        if silence.firing:
            if segment != ALL and now - silence.since >= self._duration + _SEGMENT_GONE_AFTER:
                self.edit(segment)
                silence.firing, silence.given_up = False, True
                yield Notice(series, now, False, f"{segment} is taken to have gone for good.")
        elif not silence.given_up and self._is_overdue(silence, arrivals):
            self.edit(segment).firing = True
            message = (
                f"No event has been counted{where} since {format_time(silence.since)}, which is "
                f"more than {format_duration(self._duration)}. Check the producer, "
                "`prevmon check` and `prevmon rejects`."
            )
            yield Notice(series, now, True, message, {"since": silence.since})

    def _is_overdue(self, silence: _Silence, arrivals: Arrivals) -> bool:
        if arrivals.watching_since is None:
            return False
        ready = arrivals.watching_since + min(self._duration, _START_UP_GRACE)
        return arrivals.now >= ready and arrivals.now - silence.since > self._duration


class StaleConfig(SegmentRuleConfig):
    """Without `segments`, only the whole stream is watched."""

    rule_class = StaleRule
    on_by_default = True
    always_in_digest = ("segments", "duration")

    duration: PositiveDuration | None = Field(None, alias="for")

    @property
    def reads_newest_panes(self) -> bool:
        return self.segments is not None

    def covers(self, segment: str) -> bool:
        return segment == ALL if self.segments is None else super().covers(segment)
