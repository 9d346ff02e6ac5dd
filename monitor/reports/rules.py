"""What each of a monitor's rules could see, for the metrics, the API and `check` alike."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from monitor.alerts.rules.base import RuleConfig, SegmentRuleConfig
from monitor.alerts.sensitivity import Sensitivity
from monitor.config.monitor import MonitorConfig
from monitor.windows.segments import ALL, Segment

_NOT_WATCHED = "The segment has too few events, or none."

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
    config: MonitorConfig, found: Sensitivities, segments: Collection[str] = ()
) -> Iterator[WatchedSeries]:
    """Every series that a rule reports, and those that it should.

    These are of `all`, of the segments that it lists, and of `segments`, as far as it covers them.
    """
    for rule in config.alerts:
        reported = found.get(rule.label, ())
        yield from (WatchedSeries(rule, _state(each), each) for each in reported)
        missing = {ALL, *listed_segments(rule), *segments} - {each.segment for each in reported}
        # A rule that goes by the clock needs no estimate, so nothing says that it is blind.
        is_blind = rule.by_event_time and rule.label in found
        state, why = (RuleState.BLIND, _NOT_WATCHED) if is_blind else (RuleState.UNKNOWN, None)
        for segment in sorted(filter(rule.covers, missing)):
            for name in rule.watched(config.classes).values():
                yield WatchedSeries(rule, state, Sensitivity(segment, name, blind=why))


def listed_segments(rule: RuleConfig) -> list[str]:
    """Those that its settings name by their value."""
    names = rule.segments or () if isinstance(rule, SegmentRuleConfig) else ()
    return [name for name in names if Segment.parse(name).has_value]


def is_singled_out(series: WatchedSeries) -> bool:
    """Whether its segment is `all`, or one that the rule lists. Any other may be one of many."""
    return series.seen.segment in (ALL, *listed_segments(series.rule))


def _state(seen: Sensitivity) -> RuleState:
    if seen.warming_up:
        return RuleState.WARMING_UP
    return RuleState.BLIND if seen.blind else RuleState.WATCHING
