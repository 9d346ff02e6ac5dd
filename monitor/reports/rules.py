"""What each of a monitor's rules could see, for the metrics, the API and `check` alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from monitor.alerts.rules.base import RuleConfig
from monitor.alerts.sensitivity import Sensitivity
from monitor.config.monitor import MonitorConfig
from monitor.windows.segments import ALL

Sensitivities = Mapping[str, Sequence[Sensitivity]]
"""By rule's label. A rule that has not been evaluated is missing."""


class RuleState(StrEnum):
    WATCHING = "watching"
    WARMING_UP = "warming_up"
    BLIND = "blind"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class WatchedSeries:
    """One rule's view of one segment and class."""

    rule: RuleConfig
    state: RuleState
    seen: Sensitivity


def watched_series(
    config: MonitorConfig, found: Sensitivities, segment: str | None = None
) -> Iterator[WatchedSeries]:
    """Of one segment, or of all. A rule that has nothing to say of it, or of `all`, is unknown."""
    for rule in config.alerts:
        known = [each for each in found.get(rule.label, ()) if segment in (None, each.segment)]
        yield from (WatchedSeries(rule, _state(each), each) for each in known)
        if not known and rule.covers(segment or ALL):
            for name in rule.watched(config.classes).values():
                yield WatchedSeries(rule, RuleState.UNKNOWN, Sensitivity(segment or ALL, name))


def is_singled_out(series: WatchedSeries) -> bool:
    """Whether its segment is `all`, or one that the rule lists. Any other may be one of many."""
    return series.seen.segment in (ALL, *(getattr(series.rule, "segments", None) or ()))


def _state(seen: Sensitivity) -> RuleState:
    if seen.warming_up:
        return RuleState.WARMING_UP
    return RuleState.BLIND if seen.blind else RuleState.WATCHING
