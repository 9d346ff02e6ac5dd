"""The problems of a monitor's sources. Each is judged alone, so that a sound one hides nothing."""

from collections.abc import Iterator

from monitor.serve.condition.problems import Kind, Problem, moment, roughly, sentence
from monitor.serve.health import MonitorHealth
from monitor.serve.snapshot import MonitorSnapshot

_REFUSED_IN_A_ROW = 10  # As the `rejects` rule's default: a stray bad record is no outage.
_LOST_SECONDS = 1_800  # For as long as PrevmonEventsLost fires.
_SEE_REJECTS = "`prevmon rejects` shows why, with the likely fix."


def source_problems(monitor: MonitorSnapshot, own: MonitorHealth, now: float) -> list[Problem]:
    """Which sources cannot be read, and which lose what they have."""
    found = [*_unreadable(monitor, own), *_losses(monitor, now)]
    is_alerted = any(alert["kind"] == "rejects" for alert in monitor.firing)
    if is_alerted and all(problem.kind is not Kind.ALL_REFUSED for problem in found):
        detail = f"The estimates leave them out. {_SEE_REJECTS}"
        found.append(Problem(Kind.MANY_REFUSED, "Many records are refused.", detail))
    return found


def quiet_sources(monitor: MonitorSnapshot, found: list[Problem], now: float) -> Iterator[Problem]:
    """Those that have fallen silent for no known cause. Files may be an archive, which ends."""
    explained = {problem.source for problem in found}
    for source in monitor.config.sources:
        name = source.label
        arrival = monitor.sources[name].last_arrival
        is_stream = source.kind != "file" or monitor.source_rhythms[name].has_been_live
        if is_stream and arrival and monitor.is_quiet(name, now) and name not in explained:
            title = f"Source {name} has given no event for {roughly(now - arrival)}."
            detail = (
                "The estimates are of the other sources alone. Check its producer, or take it out "
                'of the configuration. If such pauses are usual, set "for" in the stale rule.'
            )
            yield Problem(Kind.SOURCE_QUIET, title, detail, name)


def _unreadable(monitor: MonitorSnapshot, own: MonitorHealth) -> Iterator[Problem]:
    for source in own.sources:
        name, gives_events = source.label, source.label in monitor.sources
        if not source.up and source.error:
            kind = Kind.SOURCE_DOWN if gives_events else Kind.LABEL_SOURCE_DOWN
            yield Problem(kind, f"Source {name} is down.", source.error, name)
        elif source.missing and gives_events:  # Labels may well have no file yet.
            title = f"Source {name} has nothing to read."
            yield Problem(Kind.NO_FILE, title, sentence(source.missing), name)


def _losses(monitor: MonitorSnapshot, now: float) -> Iterator[Problem]:
    for name, counts in monitor.sources.items():
        arrival, refused = counts.last_arrival, monitor.refused_in_a_row.get(name, 0)
        if refused >= _REFUSED_IN_A_ROW or (counts.rejects and arrival is None):
            since = "so far" if arrival is None else f"since {moment(arrival)}"
            title = f"Every record from {name} {since} was refused."
            yield Problem(Kind.ALL_REFUSED, title, _SEE_REJECTS, name)
        if counts.last_gap is not None and now - counts.last_gap < _LOST_SECONDS:
            title = f"Source {name} dropped entries before they were read."
            detail = "The estimates lack them. `prevmon rejects --reason gap` says more."
            yield Problem(Kind.EVENTS_LOST, title, detail, name)
