"""The `rejects` rule: too large a share of what arrives is refused."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from monitor.alerts import wording
from monitor.alerts.inputs import ACCEPTED, Arrivals
from monitor.alerts.records import Notice
from monitor.alerts.rules.base import Rule, RuleConfig, Share
from monitor.rates import percent
from monitor.settings import PositiveDuration
from monitor.windows.segments import ALL

_BUCKETS = 30  # `over` is counted in this many parts, so the state does not grow with traffic.
_MAX_BUCKETS = 4 * _BUCKETS  # The same bound for a slow source, which looks back beyond `over`.


@dataclass(slots=True)
class _Intake:
    """What one source has delivered lately."""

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
class _RejectsState:
    sources: dict[str, _Intake] = field(default_factory=dict)

    @property
    def failing(self) -> dict[str, _Intake]:
        return {name: source for name, source in self.sources.items() if source.failing}


class RejectsRule(Rule[_RejectsState]):
    """Judges each source by itself, so that a large healthy one cannot hide a broken one."""

    config: "RejectsConfig"
    state_type = _RejectsState

    def start_from(self, arrivals: Arrivals) -> None:
        sources = {name: _Intake(dict(totals)) for name, totals in arrivals.totals.items()}
        self.edit(ALL).sources = sources

    def observe(self, arrivals: Arrivals) -> list[Notice]:
        known = self.states.get(ALL) or _RejectsState()
        totals = {name: source.totals for name, source in known.sources.items()}
        was_failing = bool(known.failing)
        if totals == arrivals.totals and not was_failing:
            return []
        state = self.edit(ALL)
        state.sources = {name: state.sources.get(name, _Intake()) for name in arrivals.totals}
        for name, source in state.sources.items():
            self._add(source, arrivals.totals[name], arrivals.now)
            source.failing = self._fails(source, arrivals.now)
        if bool(state.failing) == was_failing:
            return []
        if was_failing:
            return [Notice((ALL, ""), arrivals.now, False, "Few records are refused now.")]
        return [self._fired(state.failing, arrivals.now)]

    def _add(self, source: _Intake, totals: Mapping[str, int], now: int) -> None:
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
        if not source.recent or now - source.recent[-1][0] >= self.config.over / _BUCKETS:
            source.recent.append((now, {}))
        bucket = source.recent[-1][1]
        bucket.update({key: bucket.get(key, 0) + count for key, count in new.items()})
        # A slow source looks further back, until it has enough records to be judged.
        enough = 10 * self.config.min_rejects
        while source.recent[0][0] < now - self.config.over and (
            source.counted(skip=1).total() >= enough or len(source.recent) > _MAX_BUCKETS
        ):
            del source.recent[0]

    def _fails(self, source: _Intake, now: int) -> bool:
        counted = source.counted()
        rejects = counted.total() - counted[ACCEPTED]
        recovered = source.accepted_at > source.rejected_at
        if recovered and now - source.rejected_at > self.config.over:
            source.recent = [each for each in source.recent if each[0] > source.rejected_at]
            return False
        if source.failing:  # It resolves at half the limit, so that it does not flap.
            return rejects > self.config.above / 2 * counted.total()
        return rejects >= self.config.min_rejects and rejects > self.config.above * counted.total()

    def _fired(self, failing: Mapping[str, _Intake], now: int) -> Notice:
        parts, shares = [], []
        for name, source in sorted(failing.items()):
            counted = source.counted()
            records = counted.total()
            del counted[ACCEPTED]
            shares.append(counted.total() / records)
            reasons = ", ".join(f"{reason} {count:,}" for reason, count in counted.most_common(3))
            parts.append(
                f"{percent(shares[-1])} of the last {records:,} records from {name} "
                f"were refused ({reasons})."
            )
        parts.append("The estimates leave them out. `prevmon rejects` shows them.")
        return Notice((ALL, ""), now, True, wording.sentences(*parts), {"share": max(shares)})


class RejectsConfig(RuleConfig):
    rule_class = RejectsRule
    on_by_default = True
    always_in_digest = ("above", "over", "min_rejects")

    above: Annotated[Share, Field(lt=1)] = 0.05
    over: PositiveDuration = 900
    min_rejects: int = Field(10, ge=1, strict=True)
