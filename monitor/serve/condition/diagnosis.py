"""Decides what keeps each monitor from being live, for the API, the page and the metrics alike.

A monitor is live while it has no problem: events arrive, are accepted and are evaluated.
Where a shipped Prometheus rule watches the same thing, the limit here is that rule's.
"""

import math
from collections.abc import Iterator

from monitor.serve.condition.problems import Kind, Problem, in_order, moment, roughly, sentence
from monitor.serve.condition.sources import quiet_sources, source_problems
from monitor.serve.health import Health, MonitorHealth
from monitor.serve.snapshot import MonitorSnapshot, Snapshot
from monitor.windows.segments import ALL

_NO_PROGRESS_SECONDS = 35
_STUCK_SECONDS = 30
_AHEAD_SECONDS = 300
_HELD_SECONDS = 60  # A snapshot may well be taken between a round's events and its watermark.
_GAINING_SECONDS = 60  # A backfill that has paused for longer has ended.
_CAUSES_OF_SILENCE = {Kind.ALL_REFUSED, Kind.NO_FILE, Kind.SOURCE_DOWN}
_CHECK_THE_PRODUCER = 'Check the producer. If such pauses are usual, set "for" in the stale rule.'


def daemon_problems(snapshot: Snapshot, health: Health, now: float) -> list[Problem]:
    """Those that concern every monitor."""
    return in_order(list(_of_daemon(snapshot, health, now)))


def monitor_problems(
    snapshot: Snapshot, monitor: MonitorSnapshot, health: Health, now: float, segment: str = ALL
) -> list[Problem]:
    """The worst first. They include the daemon's, and those of one known segment."""
    own = health.of(monitor.config.name)
    found = [*_of_daemon(snapshot, health, now), *_of_evaluation(own, health)]
    found += [*source_problems(monitor, own, now), *_of_segment(monitor, segment)]
    if health.database_up:  # Or the snapshot is old, and says nothing of what has come since.
        found += [*_of_stream(monitor, own, found, now), *_of_estimates(monitor, now)]
    if not found and (own.last_success is None or not all(each.up for each in own.sources)):
        detail = "The sources have not all been read and evaluated yet."
        found.append(Problem(Kind.STARTING, "The monitor is starting.", detail))
    return in_order(found)


def _of_daemon(snapshot: Snapshot, health: Health, now: float) -> Iterator[Problem]:
    if not health.database_up:
        detail = "No event is stored and no estimate is made. Ingest waits, and resumes by itself."
        yield Problem(Kind.DATABASE_AWAY, "The database is away.", detail)
    if health.stalled:
        detail = sentence(health.stalled, may_begin_with_a_name=True)
        yield Problem(Kind.STALLED, "The daemon has stalled.", detail)
    if health.clock_doubt:
        yield Problem(Kind.CLOCK_IN_DOUBT, "The clock is in doubt.", sentence(health.clock_doubt))
    if health.reload_error:
        title = "The last reload was refused, so the old configuration is in force."
        yield Problem(Kind.RELOAD_REFUSED, title, health.reload_error)
    for receiver, since in snapshot.waiting_since.items():
        if health.database_up and now - since > _STUCK_SECONDS:
            title = f"Notifications for {receiver} are not being delivered."
            detail = f"Some have been waiting since {moment(since)}. The log says why."
            yield Problem(Kind.NOTIFICATIONS_STUCK, title, detail)
    if not health.ready:
        yield Problem(Kind.STARTING, "The daemon is starting or stopping.", "")


def _of_evaluation(own: MonitorHealth, health: Health) -> Iterator[Problem]:
    names_a_monitor = any(each.keeps_failing for each in health.monitors)
    if own.keeps_failing or (health.failing and not names_a_monitor):
        why = sentence(health.failing or "The log says why", may_begin_with_a_name=True)
        if own.last_success:
            why += f" The last good evaluation was on {moment(own.last_success)}."
        yield Problem(Kind.EVALUATION_FAILING, "The estimates are not being renewed.", why)
    elif own.seconds_without_progress > _NO_PROGRESS_SECONDS and not health.stalled:
        waited = roughly(own.seconds_without_progress)
        detail = f"A read, a commit or an evaluation has hung or been overdue for {waited}."
        yield Problem(Kind.NO_PROGRESS, "The work makes no progress.", detail)


def _of_stream(
    monitor: MonitorSnapshot, own: MonitorHealth, found: list[Problem], now: float
) -> list[Problem]:
    """Why the figures do not reach the present, beyond the problems that are `found`."""
    explained = {problem.kind for problem in found}
    backlog = None if Kind.EVALUATION_FAILING in explained else _backlog(monitor, own)
    if backlog and own.progress is not None:
        return [backlog]  # As with the stale alert, it comes first: its events all came at once.
    if silence := _silence(monitor, now, explained):
        if silence.kind.outdates and own.last_success is None and not found:
            detail = "The daemon has just started, and looks for what came meanwhile."
            return [Problem(Kind.CATCHING_UP, silence.title, detail)]
        return [silence]
    behind = backlog or _delay(monitor, own, now)
    return [*filter(None, [behind]), *quiet_sources(monitor, found, now)]


def _silence(monitor: MonitorSnapshot, now: float, explained: set[Kind]) -> Problem | None:
    """That no events are being counted."""
    arrival, has_cause = monitor.last_arrival, bool(explained & _CAUSES_OF_SILENCE)
    if arrival is None:
        detail = _passed_over(monitor) or "The monitor waits for its sources."
        return None if has_cause else Problem(Kind.WAITING, "No event is stored yet.", detail)
    silence = now - arrival
    title = f"No event has been counted for {roughly(silence)}."
    if silence > monitor.patience:
        said = [f"The last came on {moment(arrival)}."]
        if monitor.front is not None and arrival - monitor.front > monitor.patience:
            said.append(_reach(monitor.front, now))
        if not has_cause:
            said.append(_passed_over(monitor) or _CHECK_THE_PRODUCER)
        return Problem(Kind.STOPPED, title, " ".join(said))
    if has_cause:
        return None
    if silence > monitor.doubt_after:
        return Problem(Kind.QUIET, title, _passed_over(monitor) or _CHECK_THE_PRODUCER)
    if monitor.rhythm.is_unusual(silence):
        usual = roughly(monitor.rhythm.longest_pause)
        detail = _passed_over(monitor) or f"This process has seen pauses of {usual} at most."
        return Problem(Kind.QUIET, title, detail)
    return None


def _passed_over(monitor: MonitorSnapshot) -> str | None:
    """What has become of the records since the last event, if there were any."""
    arrival, sources = monitor.last_arrival or 0, monitor.sources.values()
    if any((source.last_skip or 0) > arrival for source in sources):
        return 'Records have arrived, but the monitor\'s "where" passes over them.'
    if any((source.last_reject or 0) > arrival for source in sources):
        return "Records have been refused since: `prevmon rejects` shows why."
    return None


def _backlog(monitor: MonitorSnapshot, own: MonitorHealth) -> Problem | None:
    """That more waits to be evaluated than usually does between two runs."""
    if monitor.first_window_end is None:
        is_behind = monitor.front is not None
    else:
        done = monitor.final_through or monitor.first_window_end
        is_behind = (monitor.watermark or done) - done > monitor.doubt_after
    if not is_behind:
        return None
    detail = f'Events wait for the next evaluation (schedule = "{monitor.config.schedule}").'
    if own.progress is not None:
        detail = f"{math.floor(100 * own.progress)}% of the windows that are due are estimated."
    return Problem(Kind.CATCHING_UP, "Catching up.", detail)


def _delay(monitor: MonitorSnapshot, own: MonitorHealth, now: float) -> Problem | None:
    """That the final windows do not reach the present, although events are being counted."""
    arrival, window = monitor.last_arrival, monitor.config.window
    front = monitor.front or monitor.watermark  # The first release stored no front.
    if arrival is None:
        return None
    if front is None:
        detail = "The first events are still being read, or are dated ahead of the clock."
        return Problem(Kind.CATCHING_UP, "No window is final yet.", detail)
    if now - front > monitor.doubt_after + window.lateness:
        detail = _reach(front, now)
        has_backlog = any(each.backlog for each in own.sources if each.label in monitor.sources)
        if now - arrival < _GAINING_SECONDS and (has_backlog or monitor.rhythm.gaining):
            return Problem(Kind.CATCHING_UP, "Catching up on earlier events.", detail)
        if monitor.events_ahead:
            detail += f" Another {monitor.events_ahead:,} are dated far ahead of the rest."
        return Problem(Kind.OLD_DATA, "These figures are old.", detail)
    if (held := monitor.watermark_delay or 0) > max(_HELD_SECONDS, window.step):
        detail = f"A source or partition is not read to its end, and is {roughly(held)} behind."
        return Problem(Kind.WATERMARK_HELD, "No window turns final.", detail)
    end = monitor.final_window_end
    if end is not None and front - end > monitor.doubt_after + window.lateness + window.step:
        detail = f"No window with them is final yet, so the figures are of {moment(end)}."
        return Problem(Kind.CATCHING_UP, "Events have resumed after a pause.", detail)
    return None


def _reach(front: int, now: float) -> str:
    return f"The events are dated up to {moment(front)}, {roughly(now - front)} ago."


def _of_estimates(monitor: MonitorSnapshot, now: float) -> Iterator[Problem]:
    if monitor.watermark is not None and monitor.watermark > now + _AHEAD_SECONDS:
        title = "The watermark is in the future, so rules on the rate see no new event."
        detail = "Check the clocks, then take it back with `prevmon monitors rewind`."
        yield Problem(Kind.WATERMARK_AHEAD, title, detail)
    first = monitor.config.quantifiers[0].label
    for row in monitor.current:
        if row["segment"] != ALL:  # Its rows come first.
            break
        if row["quantifier"] == first and row["prevalence"] is None:
            title = "The newest window of the whole stream has no estimate."
            yield Problem(Kind.NO_ESTIMATE, title, sentence(row["note"]) if row["note"] else "")
            break


def _of_segment(monitor: MonitorSnapshot, segment: str) -> Iterator[Problem]:
    """By event time, since arrivals are not counted by segment."""
    if segment == ALL:
        return
    end = monitor.last_panes[segment] + monitor.config.window.step
    # A long window keeps a segment's last events for months.
    longest_pause = min(monitor.config.window.size, monitor.doubt_after)
    has_ended = end <= (monitor.final_window_end or 0) - longest_pause
    if has_ended or (_is_stale(monitor, segment) and not _is_stale(monitor, ALL)):
        title = f"There has been no event in {segment} since {moment(end)}."
        yield Problem(Kind.SEGMENT_STOPPED, title, "The rest of the stream went on after that.")


def _is_stale(monitor: MonitorSnapshot, segment: str) -> bool:
    return any(each["kind"] == "stale" and each["segment"] == segment for each in monitor.firing)
