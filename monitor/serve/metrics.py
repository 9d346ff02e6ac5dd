"""Prometheus metrics. An unknown value has no sample: it is never 0."""

import math
import platform
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import metadata

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.serve.snapshot import Health, MonitorSnapshot, Row

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_SEGMENT = ("monitor", "segment")
_CLASS = (*_SEGMENT, "class")
_SERIES = (*_SEGMENT, "quantifier", "class")
_ALERT = (*_SEGMENT, "alert", "kind", "class")
_SOURCE = ("monitor", "source")
_MONITOR = ("monitor",)

# Name, the history column that it shows, labels, help.
_WINDOW_METRICS = (
    ("prevalence_ratio", "prevalence", _SERIES, "Estimated share of the class."),
    ("prevalence_lower_ratio", "lower", _SERIES, "Lower end of the estimate's interval."),
    ("prevalence_upper_ratio", "upper", _SERIES, "Upper end of the estimate's interval."),
    ("naive_ratio", "naive", _CLASS, "Share of events that the classifier put in the class."),
    ("window_events", "events", _SEGMENT, "Events in the newest final window."),
    ("window_labels", "labels", _SEGMENT, "Labelled events in the newest final window."),
    ("window_end_timestamp_seconds", "window_end", _SEGMENT, "End of the newest final window."),
    ("fit_pvalue", "fit_pvalue", _SEGMENT, "P-value of the scores' fit to the reference."),
    ("misfit_ratio", "misfit", _SEGMENT, "Share of the scores that the reference cannot explain."),
    ("fit_failed", "fit_failed", _SEGMENT, "1 if the fit check failed, else 0."),
)

_Samples = Iterable[tuple[Sequence[str | None], float | None]]


class _Families(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


@cache
def version() -> str:
    return metadata.version("prevalence-monitor")


def render_windows(monitors: Sequence[MonitorSnapshot]) -> bytes:
    """The newest final windows: most of a scrape, and the part that changes least often."""
    rows = [row for monitor in monitors for row in monitor.current]
    return _render(
        _family(name, text, labels, _distinct(rows, labels, column))
        for name, column, labels, text in _WINDOW_METRICS
    )


def render_counts(monitors: Sequence[MonitorSnapshot], waiting: Iterable[tuple[str, int]]) -> bytes:
    """The rest of what the database knows."""
    return _render(_count_families(monitors, waiting))


def render_health(health: Health) -> bytes:
    """What this process knows of itself."""
    return _render(_health_families(health))


def _count_families(
    monitors: Sequence[MonitorSnapshot], waiting: Iterable[tuple[str, int]]
) -> Iterator[Metric]:
    firing = {(m.name, *watched): 0 for m in monitors for watched in m.watched}
    firing |= {tuple(alert[label] for label in _ALERT): 1 for m in monitors for alert in m.firing}
    yield _family("alert_firing", "1 while the alert fires.", _ALERT, firing.items())
    for name, text, values in (
        ("firing_alerts", "Alerts that fire now.", [len(m.firing) for m in monitors]),
        ("window_size_seconds", "The window's size.", [m.size for m in monitors]),
        ("window_step_seconds", "The window's step.", [m.step for m in monitors]),
        ("watermark_timestamp_seconds", "The watermark.", [m.watermark for m in monitors]),
    ):
        yield _family(name, text, _MONITOR, zip(([m.name] for m in monitors), values, strict=True))

    sources = [((m.name, source.label), source) for m in monitors for source in m.sources]
    yield _family("events_total", "Events counted.", _SOURCE, ((k, s.events) for k, s in sources))
    yield _family(
        "events_rejected_total",
        "Records refused.",
        (*_SOURCE, "reason"),
        (((*k, reason), count) for k, s in sources for reason, count in s.rejects.items()),
    )
    yield _family(
        "events_duplicate_total",
        "Redeliveries that were dropped by their id.",
        _SOURCE,
        ((k, s.duplicates) for k, s in sources),
    )
    yield _family(
        "source_gaps_total",
        "Times that entries were dropped before they were read.",
        _SOURCE,
        ((k, s.gaps) for k, s in sources),
    )
    yield _family(
        "source_last_arrival_timestamp_seconds",
        "When the source last gave an event.",
        _SOURCE,
        ((k, s.last_arrival) for k, s in sources),
    )
    yield _family(
        "notifications_waiting",
        "Notifications not yet delivered.",
        ("receiver",),
        (([receiver], count) for receiver, count in waiting),
    )


def _health_families(health: Health) -> Iterator[Metric]:
    build = [((version(), platform.python_version()), 1)]
    yield _family("build_info", "Versions, as labels.", ("version", "python_version"), build)
    for name, text, value in (
        ("ready", "1 if /readyz succeeds.", health.ready and health.database_up),
        ("stalled", "1 if ingest or evaluation has stopped making progress.", bool(health.stalled)),
        ("database_up", "1 if the database answers.", health.database_up),
        ("reload_failed", "1 if the last reload was refused.", bool(health.reload_error)),
    ):
        yield _family(name, text, (), [((), value)])

    sources = [((m.name, source.label), source) for m in health.monitors for source in m.sources]
    yield _family(
        "source_up", "1 if the source can be read.", _SOURCE, ((k, s.up) for k, s in sources)
    )
    for unit in ("bytes", "messages"):
        backlogs = [(k, s.backlog) for k, s in sources if s.unit == unit]
        yield _family(f"source_backlog_{unit}", f"Unread {unit}.", _SOURCE, backlogs)

    monitors = [((monitor.name,), monitor) for monitor in health.monitors]
    yield _family(
        "evaluation_duration_seconds",
        "How long the last evaluation took.",
        _MONITOR,
        ((k, m.evaluation_seconds) for k, m in monitors),
    )
    yield _family(
        "evaluation_last_success_timestamp_seconds",
        "When an evaluation last ended well.",
        _MONITOR,
        ((k, m.last_success) for k, m in monitors),
    )
    yield _family(
        "evaluation_failures_total",
        "Evaluations that failed since the process started.",
        _MONITOR,
        ((k, m.evaluation_failures) for k, m in monitors),
    )
    yield _family(
        "quantifier_failures_total",
        "Estimates that failed since the process started.",
        ("monitor", "quantifier"),
        (((*k, name), count) for k, m in monitors for name, count in m.quantifier_failures.items()),
    )
    yield from ProcessCollector(registry=None).collect()


def _distinct(rows: Sequence[Row], labels: Sequence[str], column: str) -> _Samples:
    """History repeats a window's own values for each quantifier and class."""
    return {tuple([row[label] for label in labels]): row[column] for row in rows}.items()


def _family(name: str, text: str, labels: Sequence[str], samples: _Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"prevmon_{name}", text, labels=labels)
    for values, number in samples:
        if number is not None and math.isfinite(number):
            family.add_metric([_label(value) for value in values], number)
    return family


def _label(value: str | None) -> str:
    """A None or a lone surrogate would fail the whole scrape."""
    return (value or "").encode(errors="backslashreplace").decode()


def _render(families: Iterable[Metric]) -> bytes:
    return generate_latest(_Families(family for family in families if family.samples))
