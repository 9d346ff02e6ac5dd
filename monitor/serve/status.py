"""The daemon's state as one document: the database's snapshot joined with this process's health."""

from monitor.serve import models
from monitor.serve.health import Health, MonitorHealth
from monitor.serve.metrics import version
from monitor.serve.snapshot import MonitorSnapshot, Snapshot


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
    sources = []
    for counts in monitor.sources:
        source = healths.get(counts.label)
        sources.append(
            models.Source(
                name=counts.label,
                kind=source.kind if source else None,
                up=source.up if source else None,
                error=source.error if source else None,
                backlog=source.backlog if source else None,
                backlog_unit=source.unit if source else None,
                events=counts.events,
                rejects={reason: count for reason, count in counts.rejects.items() if count},
                duplicates=counts.duplicates,
                gaps=counts.gaps,
                last_arrival=counts.last_arrival,
            )
        )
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
        sources=sources,
    )
