"""One monitor's evaluation on its schedule, and whether it is keeping to it."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable

from monitor.daemon.timetable import Timetable
from monitor.engine.pipeline import MonitorStages
from monitor.errors import UnavailableError, UserError
from monitor.logs import Throttle
from monitor.serve.health import MonitorHealth, SourceHealth
from monitor.store.database import DatabaseUnavailableError
from monitor.store.monitors import ReplacedError
from monitor.times import Clock

log = logging.getLogger(__name__)

_REST_SECONDS = 1.0  # The least pause before a run that was asked for, so that posts share one.
# A failed run is repeated whatever the schedule, after a pause that doubles between these.
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 300
# It keeps failing after so many runs in a row, over so long. One deadlock is no cause for alarm.
_FAILED_RUNS, _FAILING_SECONDS = 3, 15


class ScheduledEvaluation:
    """Runs one monitor's evaluation and keeps its health."""

    def __init__(
        self,
        stages: MonitorStages,
        publish: Callable[[], None],
        clock: Clock,
        database_up: Callable[[], bool] = lambda: True,
    ) -> None:
        self.stages = stages
        self.name = stages.monitor.config.name
        self._publish, self._clock, self._database_up = publish, clock, database_up
        self._timetable = Timetable(stages.monitor.config.schedule, clock)
        self._throttle = Throttle()
        self._seconds: float | None = None
        self._last_success: float | None = None
        self._failures = self._failures_in_a_row = 0
        self._requested = self.keeps_failing = False
        # These are by `time.monotonic`. The first is infinite during a run.
        self._rests_until = self._began = self._failing_since = 0.0
        self._retry_at = math.inf

    def request(self) -> None:
        """Ask for a run that begins after now, and before the schedule's next. From any thread."""
        self._requested = True

    def is_due(self, now: float) -> bool:
        """Whether a run should begin.

        Each run is followed by a rest at least as long, so requests take at most half the time.
        """
        if self._rests_until == math.inf:
            return False
        if self._timetable.seconds_late() >= 0 or now >= self._retry_at:
            return True
        return self._requested and now >= self._rests_until

    def seconds_overdue(self) -> float:
        """For how long a scheduled run has waited to begin."""
        return 0.0 if self._rests_until == math.inf else max(self._timetable.seconds_late(), 0.0)

    def run(self) -> None:
        self._began = began = time.monotonic()
        self._rests_until = math.inf
        try:
            self._evaluate()
        finally:
            if self._timetable.seconds_late() >= 0:
                self._timetable.advance()
            ended = time.monotonic()
            self._rests_until = ended + max(_REST_SECONDS, ended - began)

    def _evaluate(self) -> None:
        began = time.perf_counter()
        requested, self._requested = self._requested, False
        try:
            windows = self.stages.evaluation.run()
            if windows is None and requested:  # The other worker may have begun too early.
                self.request()
            self._publish()
        except BaseException as error:  # Polars panics with one that is no Exception.
            self._note_failure(error)
            return
        self._seconds, self._last_success = time.perf_counter() - began, self._clock()
        if windows is not None:  # Finding another worker at it says nothing of the fault.
            self._failures_in_a_row, self.keeps_failing, self._retry_at = 0, False, math.inf
        elif self._retry_at < math.inf:
            self._retry_at = time.monotonic() + _FIRST_RETRY_SECONDS
        log.debug("%s: estimated %s windows in %.3f s", self.name, windows or 0, self._seconds)

    def _note_failure(self, error: BaseException) -> None:
        now = time.monotonic()
        self._failures += 1
        if isinstance(error, DatabaseUnavailableError) and not self._database_up():
            self._failures_in_a_row = 0  # An outage has its own signals, and no restart mends it.
        else:
            self._failing_since = self._failing_since if self._failures_in_a_row else now
            self._failures_in_a_row += 1
        self.keeps_failing = isinstance(error, ReplacedError) or (
            self._failures_in_a_row >= _FAILED_RUNS
            and now - self._failing_since >= _FAILING_SECONDS
        )
        pause = _FIRST_RETRY_SECONDS * 2 ** max(self._failures_in_a_row - 1, 0)
        self._retry_at = now + min(pause, _LAST_RETRY_SECONDS)
        if self._throttle.allows(type(error).__name__):
            log.error(
                "%s: evaluation failed, and the next run will catch up: %s",
                self.name,
                error,
                exc_info=None if isinstance(error, UnavailableError | UserError) else error,
            )

    def health(self) -> MonitorHealth:
        monitor = self.stages.monitor
        failures = sum((each.reference.failures.counts for each in monitor.by_class), Counter())
        return MonitorHealth(
            name=self.name,
            sources=[
                SourceHealth(
                    label=ingest.label,
                    kind=ingest.config.kind,
                    up=ingest.report.up,
                    backlog=ingest.report.backlog,
                    unit=ingest.source.backlog_unit,
                    error=ingest.report.error,
                    missing=ingest.report.missing,
                    late_events=ingest.report.late_events,
                    early_events=ingest.report.early_events,
                )
                for ingest in self.stages.ingests
            ],
            evaluation_seconds=self._seconds,
            last_success=self._last_success,
            evaluation_failures=self._failures,
            quantifier_failures={name: failures[name] for name in monitor.reference.names},
            progress=self.stages.evaluation.progress,
            keeps_failing=self.keeps_failing,
            seconds_without_progress=self._seconds_without_progress(),
        )

    def _seconds_without_progress(self) -> float:
        evaluation, now = self.stages.evaluation, time.monotonic()
        waits = [now - ingest.report.last_progress for ingest in self.stages.ingests]
        if self._rests_until == math.inf:  # Also while it waits for a connection or its turn.
            waits.append(now - max(self._began, evaluation.last_progress))
        return max([self.seconds_overdue(), *waits])
