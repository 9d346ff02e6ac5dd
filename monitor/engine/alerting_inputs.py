"""Reads from the store what a monitor's rules declare that they need."""

from collections.abc import Iterator
from functools import partial

import sqlalchemy as sa

from monitor.alerts.inputs import ACCEPTED, Arrivals, FinalSpan, FinalWindow, RuleContext
from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.assessment import read_rates
from monitor.store import alert_inputs, counts, history
from monitor.store.panes import end_within

# A span is held in memory whole, so both its number of panes and their stored size are bounded.
_SPAN_PANES = 3000
_SPAN_BYTES = 16 << 20


def rule_context(monitor: RegisteredMonitor) -> RuleContext:
    config, window, reference = monitor.config, monitor.config.window, monitor.reference
    return RuleContext(
        config.classes,
        window.size,
        window.step,
        window.min_events,
        config.confidence,
        partial(read_rates, reference),
        reference.no_fit_check,
        reference=reference,
    )


def read_arrivals(
    connection: sa.Connection, monitor: RegisteredMonitor, now: int, watching_since: int | None
) -> Arrivals:
    """The totals of the sources that are configured now. The caller holds a transaction."""
    stored = counts.totals(connection, monitor.id)
    sources = {s.label: stored[s.label] for s in monitor.config.sources if s.label in stored}
    totals = {
        label: ({ACCEPTED: source.events} if source.events else {}) | source.rejects
        for label, source in sources.items()
        if source.events or source.rejects
    }
    arrived = [each.last_arrival for each in sources.values() if each.last_arrival is not None]
    by_segment = any(rule.reads_newest_panes for rule in monitor.config.alerts)
    newest = alert_inputs.newest_panes(connection, monitor.id) if by_segment else {}
    amended = partial(_read_windows, connection, monitor)
    return Arrivals(now, watching_since, totals, max(arrived, default=None), newest, amended)


def _read_windows(
    connection: sa.Connection, monitor: RegisteredMonitor, end: int
) -> dict[str, FinalWindow]:
    with connection.begin():
        names = {n: name for name, n in history.segment_ids(connection, monitor.id).items()}
        span = range(end - monitor.config.window.step, end)
        found = alert_inputs.final_windows(connection, names, monitor.reference.names[0], span)
    return found.get(end, {})


def read_spans(
    connection: sa.Connection, monitor: RegisteredMonitor, start: int | None, stop: int
) -> Iterator[FinalSpan]:
    """[start, stop) in spans, each read in its own transaction. A gap joins the next span."""
    rules, window = monitor.config.alerts, monitor.config.window
    first_quantifier = monitor.reference.names[0]
    if start is not None and start >= stop:
        return
    if not any(rule.by_event_time for rule in rules):
        yield FinalSpan(stop, {}, {})
        return
    with connection.begin():
        names = {n: name for name, n in history.segment_ids(connection, monitor.id).items()}
    length = window.step * max(_SPAN_PANES // max(len(names), 1), 1)
    while start is None or start < stop:
        with connection.begin():
            if start is None or stop - start > length:
                # Windows go on for their size after the last pane.
                reach = None if start is None else start + window.step - window.size
                first = alert_inputs.next_pane(connection, monitor.id, reach)
                first = stop if first is None else min(first, stop)
                start = first if start is None else max(start, first)
            span, panes = range(start, min(start + length, stop)), {}
            if any(rule.reads_panes for rule in rules):
                span = range(start, end_within(connection, monitor.id, span, _SPAN_BYTES))
                panes = alert_inputs.final_panes(connection, monitor.id, names, window.step, span)
            windows = alert_inputs.final_windows(connection, names, first_quantifier, span)
        yield FinalSpan(span.stop, panes, windows)
        start = span.stop
