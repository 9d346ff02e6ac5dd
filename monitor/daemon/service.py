"""A pipeline in continuous operation: a thread for each source, and evaluation on a schedule."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from monitor.clock import GuardedClock
from monitor.daemon.scheduled import ScheduledEvaluation
from monitor.daemon.upkeep import Upkeep
from monitor.engine.pipeline import Pipeline
from monitor.engine.registration import RegisteredMonitor
from monitor.serve.health import MonitorHealth

_STOP_SECONDS = 20  # Enough for a last commit, and well within the time systemd gives a stop.
_OVERDUE_SECONDS = 30  # A run that is due begins within a second, even on a busy machine.


class Service:
    """A running pipeline. It starts on creation, and calls `publish` after each evaluation."""

    def __init__(
        self,
        pipeline: Pipeline,
        publish: Callable[[Sequence[RegisteredMonitor]], None],
        clock: GuardedClock,
    ) -> None:
        self._pipeline = pipeline
        self._publish_monitors = publish
        self._stopped_at: float | None = None
        self._ended = threading.Event()
        self._upkeep = Upkeep(pipeline.monitors[0].database, clock, self._publish)
        self._evaluations = [
            ScheduledEvaluation(stages, self._publish, clock, lambda: self.database_up)
            for stages in pipeline.stages
        ]
        self._catching_up = list(self._evaluations)
        self._evaluators = ThreadPoolExecutor(len(pipeline.stages), thread_name_prefix="evaluate")
        self._runs: dict[str, Future[None]] = {}
        loops = [(ingest.run, ingest.report.where) for ingest in pipeline.ingests]
        loops.append((pipeline.delivery.run, "delivery"))
        loops.append((partial(self._upkeep.run, pipeline.stop), "upkeep"))
        self._threads = [threading.Thread(None, run, name, daemon=True) for run, name in loops]
        for thread in self._threads:
            thread.start()

    def _publish(self) -> None:
        if not self._pipeline.stop.is_set():  # or it would replace its successor's monitors
            self._publish_monitors(self._pipeline.monitors)

    def request_evaluation(self, name: str) -> None:
        """Have the monitor evaluated soon, as after new labels. From any thread."""
        for evaluation in self._evaluations:
            if evaluation.name == name:
                evaluation.request()

    def start_due_evaluations(self) -> None:
        """Call it often. A monitor's first run is due as soon as its backlog is read."""
        for evaluation in list(self._catching_up):
            # The second round is the one that moves the watermark over the first one's events.
            if all(ingest.report.rounds >= 2 for ingest in evaluation.stages.ingests):
                self._catching_up.remove(evaluation)
                evaluation.request()
        for evaluation in self._evaluations:
            if self._upkeep.replaced and not evaluation.keeps_failing:
                evaluation.request()  # It fails at once, and so shows in the monitor's metrics.
            run = self._runs.get(evaluation.name)
            if (run is None or run.done()) and evaluation.is_due(time.monotonic()):
                self._runs[evaluation.name] = self._evaluators.submit(evaluation.run)

    def health(self) -> list[MonitorHealth]:
        return [evaluation.health() for evaluation in self._evaluations]

    @property
    def database_up(self) -> bool:
        errors = (ingest.report.database_error for ingest in self._pipeline.ingests)
        return self._upkeep.database_up and all(error is None for error in errors)

    def failing(self) -> str | None:
        """The work that is tried in vain, other than for an outage."""
        if self._upkeep.replaced:
            return "a monitor was replayed, renamed or deleted under this process: reload it"
        names = [each.name for each in self._evaluations if each.keeps_failing]
        return f"{', '.join(names)}: evaluation keeps failing. The log says why" if names else None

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
        for evaluation in self._evaluations:
            if evaluation.seconds_overdue() > _OVERDUE_SECONDS:
                return f"{evaluation.name}: evaluation is overdue"
        return None

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def stop(self) -> None:
        """Commit what was read. Returns after a while even if a stage has not `ended`."""
        self._stopped_at = time.monotonic()
        self._pipeline.stop.set()
        self._pipeline.delivery.close()

        def wind_down() -> None:
            self._evaluators.shutdown(cancel_futures=True)
            for thread in self._threads:
                thread.join()
            self._pipeline.close()
            self._ended.set()

        threading.Thread(target=wind_down, daemon=True).start()
        self._ended.wait(_STOP_SECONDS)
