"""The daemon's state as one document: the database's snapshot joined with this process's health."""

from dataclasses import asdict

from monitor.serve import models
from monitor.serve.health import Health, MonitorHealth, SourceHealth
from monitor.serve.metrics import version
from monitor.serve.snapshot import MonitorSnapshot, Snapshot
from monitor.store.counts import SourceCounts


def describe_status(snapshot: Snapshot, health: Health) -> models.Status:
    """The answer of `/api/v1/monitors`."""
    healths = {monitor.name: monitor for monitor in health.monitors}
    return models.Status(
        version=version(),
        ready=health.ready and health.database_up,
        database_up=health.database_up,
        stalled=health.stalled,
        reload_error=health.reload_error,
        notifications_waiting=dict(snapshot.waiting),
        monitors=[
            _monitor(monitor, healths.get(monitor.config.name, MonitorHealth(monitor.config.name)))
            for monitor in snapshot.monitors
        ],
    )


def _monitor(monitor: MonitorSnapshot, health: MonitorHealth) -> models.Monitor:
    healths = {source.label: source for source in health.sources}
    config = monitor.config
    return models.Monitor(
        name=config.name,
        classes=config.classes,
        quantifiers=[quantifier.label for quantifier in config.quantifiers],
        size_seconds=config.window.size,
        step_seconds=config.window.step,
        min_events=config.window.min_events,
        confidence=config.confidence,
        no_fit_check=monitor.registered.reference.no_fit_check,
        watermark=monitor.watermark,
        first_window_end=monitor.first_window_end,
        final_window_end=monitor.final_window_end,
        last_window_end=monitor.last_window_end,
        firing_alerts=len(monitor.firing),
        last_evaluation=health.last_success and int(health.last_success),
        evaluation_progress=health.progress,
        sources=[_source(name, own, healths.get(name)) for name, own in monitor.sources.items()],
    )


def _source(name: str, counts: SourceCounts, health: SourceHealth | None) -> models.Source:
    """A source has no health while the daemon starts or reloads."""
    return models.Source(
        name=name,
        kind=health and health.kind,
        up=health and health.up,
        error=health and health.error,
        backlog=health and health.backlog,
        backlog_unit=health and health.unit,
        **asdict(counts),
    )
