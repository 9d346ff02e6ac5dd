"""The answer of /api/v1/monitors: the database's snapshot, joined with this process's health."""

from dataclasses import asdict

from monitor.serve.api import models
from monitor.serve.condition.diagnosis import daemon_problems, monitor_problems
from monitor.serve.condition.problems import Problem
from monitor.serve.health import Health, MonitorHealth, SourceHealth
from monitor.serve.metrics import version
from monitor.serve.snapshot import MonitorSnapshot, Snapshot
from monitor.store.counts import SourceCounts


def status(snapshot: Snapshot, health: Health, now: float) -> models.Status:
    """The daemon and every monitor at the time `now`."""
    return models.Status(
        version=version(),
        ready=health.ready and health.database_up,
        database_up=health.database_up,
        stalled=health.stalled,
        failing=health.failing,
        clock_doubt=health.clock_doubt,
        reload_error=health.reload_error,
        notifications_waiting=dict(snapshot.waiting),
        monitors=[
            _monitor(
                monitor,
                health.of(monitor.config.name),
                monitor_problems(snapshot, monitor, health, now),
                now,
            )
            for monitor in snapshot.monitors
        ],
        now=int(now),
        problems=described(daemon_problems(snapshot, health, now)),
    )


def _monitor(
    monitor: MonitorSnapshot, health: MonitorHealth, problems: list[Problem], now: float
) -> models.Monitor:
    healths = {source.label: source for source in health.sources}
    config = monitor.config
    return models.Monitor(
        name=config.name,
        classes=config.classes,
        multi_label=config.multi_label,
        by_class={
            name: models.ClassStatus(
                no_fit_check=part.registered.reference.no_fit_check,
                labels=models.Labels(**asdict(part.labels)),
            )
            for name, part in zip(config.classes, monitor.parts, strict=False)
        },
        quantifiers=[quantifier.label for quantifier in config.quantifiers],
        size_seconds=config.window.size,
        step_seconds=config.window.step,
        min_events=config.window.min_events,
        confidence=config.confidence,
        no_fit_check=None if monitor.parts else monitor.registered.reference.no_fit_check,
        watermark=monitor.watermark,
        first_window_end=monitor.first_window_end,
        final_window_end=monitor.final_window_end,
        last_window_end=monitor.last_window_end,
        firing_alerts=len(monitor.firing),
        last_evaluation=health.last_success and int(health.last_success),
        evaluation_progress=health.progress,
        sources=[
            _source(name, own, healths.get(name), monitor.is_quiet(name, now))
            for name, own in monitor.sources.items()
        ],
        label_sources=[
            _source(name, own, healths.get(name), False)
            for name, own in monitor.label_sources.items()
        ],
        has_ids=config.fields.id is not None,
        labels=models.Labels(**asdict(monitor.labels)),
        live=not problems,
        problems=described(problems),
    )


def _source(
    name: str, counts: SourceCounts, health: SourceHealth | None, quiet: bool
) -> models.Source:
    """A source has no health while the daemon starts or reloads."""
    return models.Source(
        name=name,
        kind=health and health.kind,
        up=health and health.up,
        error=health and health.error,
        backlog=health and health.backlog,
        backlog_unit=health and health.unit,
        missing=health and health.missing,
        quiet=quiet,
        **asdict(counts),
    )


def described(problems: list[Problem]) -> list[models.MonitorProblem]:
    """The problems as the API gives them."""
    return [
        models.MonitorProblem(
            kind=each.kind.key,
            severity=each.kind.severity,
            label=each.kind.label,
            title=each.title,
            detail=each.detail,
            source=each.source,
            outdates=each.kind.outdates,
        )
        for each in problems
    ]
