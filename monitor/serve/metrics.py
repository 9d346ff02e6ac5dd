"""Prometheus metrics. An unknown value has no sample: it is never 0."""

import math
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any, TypeVar

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor.serve.health import Health, MonitorHealth, SourceHealth
from monitor.serve.snapshot import MonitorSnapshot, SourceCounts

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

_Subject = TypeVar("_Subject")
_MetricTable = Mapping[str, tuple[str, Callable[[_Subject], float | None]]]
"""By name: the help, and how to read the value."""

_MONITOR_METRICS: _MetricTable[MonitorSnapshot] = {
    "firing_alerts": ("Alerts that fire now.", lambda m: len(m.firing)),
    "window_size_seconds": ("The window's size.", lambda m: m.config.window.size),
    "window_step_seconds": ("The window's step.", lambda m: m.config.window.step),
    "watermark_timestamp_seconds": ("The watermark.", lambda m: m.watermark),
}
_SOURCE_METRICS: _MetricTable[SourceCounts] = {
    "events_total": ("Events counted.", lambda s: s.events),
    "events_duplicate_total": (
        "Redeliveries that were dropped by their id.",
        lambda s: s.duplicates,
    ),
    "source_gaps_total": (
        "Times that entries were dropped before they were read.",
        lambda s: s.gaps,
    ),
    "source_last_arrival_timestamp_seconds": (
        "When the source last gave an event.",
        lambda s: s.last_arrival,
    ),
}
_PROCESS_METRICS: _MetricTable[Health] = {
    "ready": ("1 if /readyz succeeds.", lambda h: h.ready and h.database_up),
    "stalled": (
        "1 if ingest or evaluation has stopped making progress.",
        lambda h: bool(h.stalled),
    ),
    "database_up": ("1 if the database answers.", lambda h: h.database_up),
    "reload_failed": ("1 if the last reload was refused.", lambda h: bool(h.reload_error)),
}
_SOURCE_HEALTH_METRICS: _MetricTable[SourceHealth] = {
    "source_up": ("1 if the source can be read.", lambda s: s.up),
    "source_backlog_bytes": ("Unread bytes.", lambda s: s.backlog if s.unit == "bytes" else None),
    "source_backlog_messages": (
        "Unread messages.",
        lambda s: s.backlog if s.unit == "messages" else None,
    ),
}
_EVALUATION_METRICS: _MetricTable[MonitorHealth] = {
    "evaluation_duration_seconds": (
        "How long the last evaluation took.",
        lambda m: m.evaluation_seconds,
    ),
    "evaluation_last_success_timestamp_seconds": (
        "When an evaluation last ended well.",
        lambda m: m.last_success,
    ),
    "evaluation_failures_total": (
        "Evaluations that failed since the process started.",
        lambda m: m.evaluation_failures,
    ),
}


@dataclass
class _ReadyCollector(Collector):
    """Hands metrics that are already built to prometheus_client's formatter."""

    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@cache
def version() -> str:
    """The installed package's version."""
    return metadata.version("prevalence-monitor")


def render_windows(monitors: Sequence[MonitorSnapshot]) -> bytes:
    """The newest final windows: most of a scrape, and the part that changes least often."""
    rows = [row for monitor in monitors for row in monitor.current]
    families = []
    for name, column, labels, text in _WINDOW_METRICS:
        # History repeats a window's own values for each quantifier and class. The keys drop those.
        samples = {tuple([row[label] for label in labels]): row[column] for row in rows}
        families.append(_family(name, text, labels, samples))
    return _render(*families)


def render_counts(monitors: Sequence[MonitorSnapshot], waiting: Mapping[str, int]) -> bytes:
    """The rest of what the database knows. `waiting` counts notifications by receiver."""
    firing = {(m.config.name, *watched): 0 for m in monitors for watched in m.watched}
    firing |= {tuple(alert[label] for label in _ALERT): 1 for m in monitors for alert in m.firing}
    sources = {(m.config.name, source.label): source for m in monitors for source in m.sources}
    rejects = {(*key, why): n for key, s in sources.items() for why, n in s.rejects.items()}
    receivers = {(receiver,): count for receiver, count in waiting.items()}
    return _render(
        _family("alert_firing", "1 while the alert fires.", _ALERT, firing),
        *_families(_MONITOR_METRICS, _MONITOR, {(m.config.name,): m for m in monitors}),
        *_families(_SOURCE_METRICS, _SOURCE, sources),
        _family("events_rejected_total", "Records refused.", (*_SOURCE, "reason"), rejects),
        _family(
            "notifications_waiting", "Notifications not yet delivered.", ["receiver"], receivers
        ),
    )


def render_health(health: Health) -> bytes:
    """What this process knows of itself."""
    build = {(version(), platform.python_version()): 1}
    monitors = health.monitors
    sources = {(m.name, source.label): source for m in monitors for source in m.sources}
    failures = {(m.name, name): n for m in monitors for name, n in m.quantifier_failures.items()}
    return _render(
        _family("build_info", "Versions, as labels.", ("version", "python_version"), build),
        *_families(_PROCESS_METRICS, (), {(): health}),
        *_families(_SOURCE_HEALTH_METRICS, _SOURCE, sources),
        *_families(_EVALUATION_METRICS, _MONITOR, {(m.name,): m for m in monitors}),
        _family(
            "quantifier_failures_total",
            "Estimates that failed since the process started.",
            ("monitor", "quantifier"),
            failures,
        ),
        *ProcessCollector(registry=None).collect(),
    )


def _families(
    table: _MetricTable[_Subject], labels: Sequence[str], subjects: Mapping[Any, _Subject]
) -> Iterator[Metric]:
    """The table's metrics, each with a sample for every subject. The keys are label values."""
    for name, (text, read) in table.items():
        yield _family(name, text, labels, {key: read(each) for key, each in subjects.items()})


def _family(
    name: str, text: str, labels: Sequence[str], samples: Mapping[Any, float | None]
) -> Metric:
    """One metric. The keys of `samples` are tuples of label values."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"prevmon_{name}", text, labels=labels)
    for values, number in samples.items():
        if number is not None and math.isfinite(number):
            family.add_metric([_label(value) for value in values], number)
    return family


def _label(value: str | None) -> str:
    """A None or a lone surrogate would fail the whole scrape."""
    return (value or "").encode(errors="backslashreplace").decode()


def _render(*families: Metric) -> bytes:
    return generate_latest(_ReadyCollector([family for family in families if family.samples]))
