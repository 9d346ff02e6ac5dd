"""The `stale` and `rejects` rules. They go by the wall clock, and wait for no final pane."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.alerts import wording
from monitor.alerts.memory import Memory, Piece
from monitor.alerts.records import WHOLE, Notice, Subject
from monitor.alerts.settings import RejectsConfig, StaleConfig
from monitor.times import format_duration, format_time

ACCEPTED = ""
"""Stands beside the reasons for rejects, for the events that were counted."""
_SHORTEST_DEFAULT_SILENCE = 300
_START_UP_GRACE = 60
_SEGMENT_GONE_AFTER = 7 * 86_400
_BUCKETS = 30


@dataclass(frozen=True, slots=True)
class Arrivals:
    """What has arrived so far."""

    now: int
    watching_since: int | None
    """When this process began to look. None in a run that reads to the end and exits."""
    totals: Mapping[str, Mapping[str, int]]
    """By source, then by `ACCEPTED` or the reason for a reject."""
    last_event_at: int | None
    newest_panes: Mapping[str, tuple[int, int]]
    """Only if a rule wants them: for each segment, something that every new event changes."""


@dataclass(slots=True)
class _Silence:
    mark: tuple[int, int] | None = None
    since: int = 0
    firing: bool = False
    given_up: bool = False


class StaleRule:
    def __init__(self, config: StaleConfig, subject: Subject, stored: Sequence[Piece]) -> None:
        self._config = config
        self._duration = config.duration or max(
            subject.size, 2 * subject.step, _SHORTEST_DEFAULT_SILENCE
        )
        self._memory = Memory(_Silence, stored)

    def observe(self, arrivals: Arrivals) -> list[Notice]:
        notices: list[Notice] = []
        if self._config.covers(WHOLE):
            events = sum(totals.get(ACCEPTED, 0) for totals in arrivals.totals.values())
            notices += self._watch(WHOLE, (0, events), arrivals.last_event_at, arrivals)
        if self._config.segments:
            for segment, mark in arrivals.newest_panes.items():
                if segment != WHOLE and self._config.covers(segment):
                    notices += self._watch(segment, mark, None, arrivals)
        return notices

    def changes(self) -> Iterator[Piece]:
        return self._memory.changes()

    def _watch(
        self, segment: str, mark: tuple[int, int], arrived_at: int | None, arrivals: Arrivals
    ) -> Iterator[Notice]:
        now, series, where = arrivals.now, (segment, ""), wording.in_segment(segment)
        silence = self._memory.states.get(segment)
        if silence is None or silence.mark != mark:
            silence = self._memory.edit(segment)
            if silence.firing:
                yield Notice(series, now, False, f"Events are arriving again{where}.")
            silence.mark, silence.since = mark, min(arrived_at or now, now)
            silence.firing = silence.given_up = False
        if silence.firing:
            if segment != WHOLE and now - silence.since >= self._duration + _SEGMENT_GONE_AFTER:
                self._memory.edit(segment)
                silence.firing, silence.given_up = False, True
                yield Notice(series, now, False, f"{segment} is taken to have gone for good.")
        elif not silence.given_up and self._is_overdue(silence, arrivals):
            self._memory.edit(segment).firing = True
            message = (
                f"No event has been counted{where} since {format_time(silence.since)}, which is "
                f"more than {format_duration(self._duration)}. Check the producer, "
                "`prevmon check` and `prevmon rejects`."
            )
            yield Notice(series, now, True, message, {"since": silence.since})

    def _is_overdue(self, silence: _Silence, arrivals: Arrivals) -> bool:
        if arrivals.watching_since is None:
            return False
        # After a restart, the sources need a moment to deliver what came meanwhile.
        ready = arrivals.watching_since + min(self._duration, _START_UP_GRACE)
        return arrivals.now >= ready and arrivals.now - silence.since > self._duration


@dataclass(slots=True)
class _Source:
    totals: dict[str, int] = field(default_factory=dict)
    recent: list[tuple[int, dict[str, int]]] = field(default_factory=list)
    """When a bucket was opened, and what arrived in it."""
    rejected_at: int = 0
    accepted_at: int = 0
    failing: bool = False

    def counted(self, skip: int = 0) -> Counter[str]:
        counted: Counter[str] = Counter()
        for _, bucket in self.recent[skip:]:
            counted.update(bucket)
        return counted


@dataclass(slots=True)
class _Sources:
    sources: dict[str, _Source] = field(default_factory=dict)

    @property
    def failing(self) -> dict[str, _Source]:
        return {name: source for name, source in self.sources.items() if source.failing}


class RejectsRule:
    """Judges each source by itself, so that a large healthy one cannot hide a broken one."""

    def __init__(self, config: RejectsConfig, stored: Sequence[Piece]) -> None:
        self._config = config
        self._memory = Memory(_Sources, stored)

    def ignore(self, totals: Mapping[str, Mapping[str, int]]) -> None:
        """Take these totals as history, which a new rule does not judge."""
        sources = {name: _Source(dict(counted)) for name, counted in totals.items()}
        self._memory.edit(WHOLE).sources = sources

    def observe(self, arrivals: Arrivals) -> list[Notice]:
        known = self._memory.states.get(WHOLE) or _Sources()
        totals = {name: source.totals for name, source in known.sources.items()}
        was_failing = bool(known.failing)
        if totals == arrivals.totals and not was_failing:
            return []
        state = self._memory.edit(WHOLE)
        state.sources = {name: state.sources.get(name) or _Source() for name in arrivals.totals}
        for name, source in state.sources.items():
            self._add(source, arrivals.totals[name], arrivals.now)
            source.failing = self._fails(source, arrivals.now)
        if bool(state.failing) == was_failing:
            return []
        if was_failing:
            return [Notice((WHOLE, ""), arrivals.now, False, "Few records are refused now.")]
        return [self._fired(state.failing, arrivals.now)]

    def changes(self) -> Iterator[Piece]:
        return self._memory.changes()

    def _add(self, source: _Source, totals: Mapping[str, int], now: int) -> None:
        if Counter(source.totals) - Counter(totals):  # The source is being read from its start.
            source.totals, source.recent = {}, []
        new = Counter(totals) - Counter(source.totals)
        source.totals = dict(totals)
        if not new:
            return
        if new[ACCEPTED]:
            source.accepted_at = now
        if new.total() > new[ACCEPTED]:
            source.rejected_at = now
        if not source.recent or now - source.recent[-1][0] >= self._config.over / _BUCKETS:
            source.recent.append((now, {}))
        bucket = source.recent[-1][1]
        bucket.update({key: bucket.get(key, 0) + count for key, count in new.items()})
        # A slow source looks further back, until it has enough records to be judged.
        enough = 10 * self._config.min_rejects
        while source.recent[0][0] < now - self._config.over and (
            source.counted(skip=1).total() >= enough or len(source.recent) > 4 * _BUCKETS
        ):
            del source.recent[0]

    def _fails(self, source: _Source, now: int) -> bool:
        counted = source.counted()
        rejects = counted.total() - counted[ACCEPTED]
        recovered = source.accepted_at > source.rejected_at
        if recovered and now - source.rejected_at > self._config.over:
            source.recent = [each for each in source.recent if each[0] > source.rejected_at]
            return False
        if source.failing:
            return rejects > self._config.above / 2 * counted.total()
        return (
            rejects >= self._config.min_rejects and rejects > self._config.above * counted.total()
        )

    def _fired(self, failing: Mapping[str, _Source], now: int) -> Notice:
        parts, shares = [], []
        for name, source in sorted(failing.items()):
            counted = source.counted()
            records = counted.total()
            del counted[ACCEPTED]
            shares.append(counted.total() / records)
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in counted.most_common(3))
            parts.append(
                f"{wording.percent(shares[-1])} of the last {records:,} records from {name} "
                f"were refused ({reasons})."
            )
        advice = "The estimates leave them out. `prevmon rejects` shows them."
        return Notice(
            (WHOLE, ""), now, True, wording.sentences(*parts, advice), {"share": max(shares)}
        )
