"""A pipeline in continuous operation: a thread for each source, and evaluation on a schedule."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from monitor.config.schedule import build_trigger
from monitor.engine.pipeline import MonitorStages, Pipeline
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UnavailableError, UserError
from monitor.logs import Throttle
from monitor.serve.health import MonitorHealth, SourceHealth
from monitor.times import Clock

log = logging.getLogger(__name__)

_STOP_SECONDS = 20  # Enough for a last commit, and well within the time systemd gives a stop.
_COUNTER_SECONDS = 15  # A usual interval between scrapes.
_REST_SECONDS = 1.0  # The least pause before a run that was asked for, so that posts share one.


class ScheduledEvaluation:
    """Runs one monitor's evaluation and keeps its health. A failure waits for the next run."""

    def __init__(self, stages: MonitorStages, publish: Callable[[], None], clock: Clock) -> None:
        self.stages = stages
        self._publish = publish
        self._clock = clock
        self._throttle = Throttle()
        self._seconds: float | None = None
        self._last_success: float | None = None
        self._failures = 0
        self._requested = False
        self._rests_until = 0.0  # By `time.monotonic`. Infinite during a run.

    def request(self) -> None:
        """Ask for a run that begins after now, and before the schedule's next. From any thread."""
        self._requested = True

    def is_due(self, now: float) -> bool:
        """Whether a requested run may begin.

        Each run is followed by a rest at least as long, so requests take at most half the time.
        """
        return self._requested and now >= self._rests_until

    def run(self) -> None:
        self._rests_until, began = math.inf, time.monotonic()
        try:
            self._evaluate()
        finally:
            ended = time.monotonic()
            self._rests_until = ended + max(_REST_SECONDS, ended - began)

    def _evaluate(self) -> None:
        name, began = self.stages.monitor.config.name, time.perf_counter()
        requested, self._requested = self._requested, False
        try:
            windows = self.stages.evaluation.run()
            if windows is None and requested:  # The other worker may have begun too early.
                self.request()
            self._publish()
        except Exception as error:
            self._failures += 1
            expected = isinstance(error, UnavailableError | UserError)
            if self._throttle.allows(type(error).__name__):
                log.error(
                    "%s: evaluation failed, and the next run will catch up: %s",
                    name,
                    error,
                    exc_info=None if expected else error,
                )
            return
        self._seconds, self._last_success = time.perf_counter() - began, self._clock()
        log.debug("%s: estimated %s windows in %.3f s", name, windows or 0, self._seconds)

    def health(self) -> MonitorHealth:
        monitor = self.stages.monitor
        failures = monitor.reference.failures.counts
        return MonitorHealth(
            name=monitor.config.name,
            sources=[
                SourceHealth(
                    label=ingest.label,
                    kind=ingest.config.kind,
                    up=ingest.report.up,
                    backlog=ingest.report.backlog,
                    unit=ingest.source.backlog_unit,
                    error=ingest.report.error,
                )
                for ingest in self.stages.ingests
            ],
            evaluation_seconds=self._seconds,
            last_success=self._last_success,
            evaluation_failures=self._failures,
            quantifier_failures={name: failures[name] for name in monitor.reference.names},
            progress=self.stages.evaluation.progress,
        )


class Service:
    """A running pipeline. It starts on creation, and calls `publish` after each evaluation."""

    def __init__(
        self,
        pipeline: Pipeline,
        publish: Callable[[Sequence[RegisteredMonitor]], None],
        clock: Clock,
    ) -> None:
        self._pipeline = pipeline
        self._publish_monitors = publish
        self._stopped_at: float | None = None
        self._ended = threading.Event()
        self._evaluations = [ScheduledEvaluation(s, self._publish, clock) for s in pipeline.stages]
        self._catching_up = list(self._evaluations)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(len(pipeline.stages) + 1)},
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 1},
        )
        for evaluation in self._evaluations:
            config = evaluation.stages.monitor.config
            self._scheduler.add_job(evaluation.run, build_trigger(config.schedule), id=config.name)
        self._scheduler.add_job(self._refresh_counters, "interval", seconds=_COUNTER_SECONDS)
        loops = [(ingest.run, ingest.report.where) for ingest in pipeline.ingests]
        loops.append((pipeline.delivery.run, "delivery"))
        self._threads = [threading.Thread(None, run, name, daemon=True) for run, name in loops]
        for thread in self._threads:
            thread.start()
        self._scheduler.start()

    def _publish(self) -> None:
        if not self._pipeline.stop.is_set():  # or it would replace its successor's monitors
            self._publish_monitors(self._pipeline.monitors)

    def _refresh_counters(self) -> None:
        """Keep the counters fresh, however rare evaluation is. Ingest reports an outage."""
        with suppress(UnavailableError):
            self._publish()

    def request_evaluation(self, name: str) -> None:
        """Have the monitor evaluated soon, as after new labels. From any thread."""
        for evaluation in self._evaluations:
            if evaluation.stages.monitor.config.name == name:
                evaluation.request()

    def evaluate_ahead_of_schedule(self) -> None:
        """Start the requested runs, and each monitor's first once its backlog is read."""
        for evaluation in list(self._catching_up):
            # The second round is the one that moves the watermark over the first one's events.
            if all(ingest.report.rounds >= 2 for ingest in evaluation.stages.ingests):
                self._catching_up.remove(evaluation)
                evaluation.request()
        for evaluation in self._evaluations:
            if evaluation.is_due(time.monotonic()):
                name = evaluation.stages.monitor.config.name
                self._scheduler.modify_job(name, next_run_time=datetime.now(UTC))

    def health(self) -> list[MonitorHealth]:
        return [evaluation.health() for evaluation in self._evaluations]

    @property
    def database_up(self) -> bool:
        return all(ingest.report.database_error is None for ingest in self._pipeline.ingests)

    def stalled(self, seconds: float) -> str | None:
        """What has made no progress for that long. Waiting out an outage is progress."""
        limit = time.monotonic() - seconds
        if self._stopped_at is not None:
            overdue = not self.ended and self._stopped_at < limit
            return "a stage from before the reload has not stopped" if overdue else None
        for ingest, thread in zip(self._pipeline.ingests, self._threads, strict=False):
            if not thread.is_alive() and not self._pipeline.stop.is_set():
                return f"{ingest.report.where}: ingest has died"
            if ingest.report.last_progress < limit:
                return f"{ingest.report.where}: ingest is stuck"
        for stages in self._pipeline.stages:
            if stages.evaluation.progress is not None and stages.evaluation.last_progress < limit:
                return f"{stages.monitor.config.name}: evaluation is stuck"
        return None if self._scheduler.running else "the scheduler has stopped"

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def stop(self) -> None:
        """Commit what was read. Returns after a while even if a stage has not `ended`."""
        self._stopped_at = time.monotonic()
        self._pipeline.stop.set()
        self._pipeline.delivery.close()

        def wind_down() -> None:
            self._scheduler.shutdown()
            for thread in self._threads:
                thread.join()
            self._pipeline.close()
            self._ended.set()

        threading.Thread(target=wind_down, daemon=True).start()
        self._ended.wait(_STOP_SECONDS)
