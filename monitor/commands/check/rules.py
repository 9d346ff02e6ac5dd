"""The cycles in the rate, and what each rule could see: from its stored state, or a dry run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import filterfalse
from statistics import median

from monitor.alerts.sensitivity import Sensitivity
from monitor.alerts.wording import in_segment
from monitor.commands.check.database import StoredMonitor
from monitor.commands.check.dry_run import DryRun
from monitor.commands.check.finding import Finding
from monitor.commands.cycles import CYCLE_NAMES, look_for_cycles
from monitor.commands.recent_events import RecentEvents
from monitor.config.monitor import MonitorConfig
from monitor.estimation.fitted_reference import FittedReference
from monitor.rates import points
from monitor.reports.rules import (
    RuleState,
    Sensitivities,
    WatchedSeries,
    is_singled_out,
    watched_series,
)
from monitor.times import format_duration
from monitor.windows.segments import ALL

_SHOWN_SERIES = 5  # Of each rule. Those of `all` come first, and then the blindest.


def describe_cycles(
    monitor: MonitorConfig, reference: FittedReference, events: RecentEvents, stored: Sensitivities
) -> Iterator[Finding]:
    if not events:
        yield Finding("cycles", "ok", "too little to tell: there are no events to read")
        return
    quantifier = reference.quantifier(reference.names[0], next(iter(reference.groups)))
    cycles = look_for_cycles(events, quantifier, monitor.window.step)
    text = cycles.description
    if not events.whole and any(
        e.season for own in stored.values() for e in own if e.segment == ALL
    ):
        text += ". The daemon has seen more: see its rules"
    yield Finding("cycles", "ok", text)
    for rule in monitor.alerts if cycles.found else ():
        if getattr(rule, "season", None) == "none":
            text = f'{rule.label} has season = "none", so it takes a cycle for noise or for moves'
            yield Finding("cycles", "warning", text)


def describe_rules(
    monitor: MonitorConfig, reference: FittedReference, events: RecentEvents, stored: StoredMonitor
) -> Iterator[Finding]:
    """Those that go by the clock watch no rate, and are never blind."""
    dry_run = cache(partial(DryRun, monitor, reference, events))
    for rule in (rule for rule in monitor.alerts if rule.by_event_time):
        if rule.label in stored.sensitivities:
            seen, segments = stored.sensitivities[rule.label], stored.segments
            when, scope = "now", ""
        elif events:
            seen, segments = dry_run().sensitivities(rule), dry_run().segments
            when = "after the events read"
            scope = " (only a few of the segments)" if dry_run().left_out_segments else ""
        else:
            yield Finding("alert", "ok", f"{rule.label} is blind until there are events")
            continue
        every = watched_series(monitor, {rule.label: seen}, segments)
        series = [each for each in every if each.rule is rule]
        own = sorted(filter(is_singled_out, series), key=_priority, reverse=True)
        is_warming = any(each.seen.warming_up for each in own)
        warm = dry_run().once_warm(rule) if events and is_warming else []
        for each in own[:_SHOWN_SERIES]:
            yield _describe_series(each, when, warm)
        if others := [*own[_SHOWN_SERIES:], *filterfalse(is_singled_out, series)]:
            yield _summarise(others, when + scope, alone=not own)
        elif not own:
            yield Finding("alert", "warning", f"{rule.label}, {when}: blind in all its segments")


def _priority(series: WatchedSeries) -> tuple[bool, bool, float]:
    return series.seen.segment == ALL, bool(series.seen.blind), series.seen.smallest_move or 0.0


def _describe_series(series: WatchedSeries, when: str, warm: Sequence[Sensitivity]) -> Finding:
    seen = series.seen
    subject = f"{series.rule.label}{in_segment(seen.segment)}, {when}:"
    of_class = f" for {seen.class_name}" if seen.class_name else ""
    if series.state is RuleState.BLIND:
        return Finding("alert", "warning", f"{subject} blind{of_class}. {seen.blind}")
    if series.state is RuleState.WARMING_UP:
        key = seen.segment, seen.class_name
        move = next((e.smallest_move for e in warm if (e.segment, e.class_name) == key), None)
        later = "There is too little to tell what move it will see"
        if move is not None:
            later = (
                f"If the stream stays as it is, it will see a move of about {points(move)} points"
            )
        return Finding("alert", "ok", f"{subject} warming up{of_class}. {seen.blind} {later}")
    text = "watching"
    if seen.smallest_move == 0:
        text += f", and {seen.class_name} is already where it fires"
    elif seen.smallest_move is not None:
        size = points(seen.smallest_move)
        text += (
            f". The smallest lasting move of {seen.class_name} that it would see is {size} points"
        )
    if seen.season:
        cycle = CYCLE_NAMES.get(seen.season) or format_duration(seen.season)
        text += f", allowing for a {cycle} cycle"
    return Finding("alert", "ok", f"{subject} {text}")


def _summarise(many: Sequence[WatchedSeries], when: str, alone: bool) -> Finding:
    """`alone` if the rule watches nothing else."""
    noun = (
        "segments" if len({each.seen.class_name for each in many}) == 1 else "segments and classes"
    )
    states = Counter(each.state for each in many)
    counted = ", ".join(f"{states[s]:,} {s.replace('_', ' ')}" for s in RuleState if states[s])
    text = f"{many[0].rule.label} in {'its' if alone else 'other'} {noun}, {when}: {counted}"
    if moves := [each.seen.smallest_move for each in many if each.seen.smallest_move is not None]:
        text += f". Their median smallest move is {points(median(moves))} points"
    return Finding(
        "alert", "warning" if alone and states.keys() == {RuleState.BLIND} else "ok", text
    )
