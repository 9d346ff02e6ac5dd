"""A single run: read every source to its present end, evaluate, and return."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack

from monitor.clock import GuardedClock
from monitor.config.root import Config
from monitor.engine.ingest import Ingest
from monitor.engine.ingest_loop import IngestLoop
from monitor.engine.pipeline import MonitorStages, Pipeline, PreparedConfig
from monitor.engine.timekeeping import start_clock
from monitor.engine.untimely import report_untimely
from monitor.errors import UserError
from monitor.events.rejects import describe_reject, listed
from monitor.progress import Progress, no_progress
from monitor.store import counts, rejects
from monitor.store.database import open_for_writing
from monitor.store.label_totals import label_totals, summed
from monitor.times import Clock

log = logging.getLogger(__name__)

_MANY_REJECTS = 20  # With this many and no event, a run fails even if earlier runs had events.
_PROGRESS_SECONDS = 0.1  # Often enough for a bar to look smooth.


def run_once(
    config: Config,
    clock: Clock = time.time,
    stop: threading.Event | None = None,
    progress: Progress = no_progress,
    on_fitted: Callable[[], None] = lambda: None,
) -> None:
    """Read, evaluate and notify once. Raises UserError if a source's every event was refused."""
    stop = stop or threading.Event()
    clock = GuardedClock(clock)
    prepared = PreparedConfig.of(config, clock)
    on_fitted()
    with open_for_writing(config.database, daemon=True) as database, ExitStack() as running:
        start_clock(clock, database, once=True)
        pipeline = Pipeline(prepared, database, clock, once=True, stop=stop)
        running.callback(pipeline.close)
        read_to_the_end(pipeline.ingests, stop, progress)
        for stages in pipeline.stages:
            if not stop.is_set():
                _evaluate(stages, progress)
                report_untimely(stages, clock())
        if not stop.is_set():
            pipeline.delivery.deliver_due()
        if stop.is_set():
            log.info("stopped early: the next run goes on from here")
        elif problems := [p for ingest in pipeline.ingests if (p := _all_refused(ingest))]:
            raise UserError("\n".join(problems))


def read_to_the_end(
    ingests: Sequence[IngestLoop], stop: threading.Event, progress: Progress
) -> None:
    """Run these loops, which share `stop`, side by side. A failure sets it."""
    with ThreadPoolExecutor(len(ingests)) as threads:
        running = {threads.submit(ingest.run) for ingest in ingests}
        try:
            while running:
                share = sum(ingest.report.share_read for ingest in ingests) / len(ingests)
                events = sum(ingest.report.events for ingest in ingests)
                progress("Reading", share, f"{events:,} events")
                done, running = wait(running, _PROGRESS_SECONDS, FIRST_EXCEPTION)
                for run in done:
                    run.result()
        except BaseException:
            stop.set()
            raise
    if not stop.is_set():
        for ingest in ingests:
            ingest.finish()


def _evaluate(stages: MonitorStages, progress: Progress) -> None:
    windows = stages.evaluation.run(wait=True, progress=progress) or 0
    events = sum(ingest.report.events for ingest in stages.ingests)
    refused = sum(ingest.report.rejects.total() for ingest in stages.ingests)
    skipped = sum(ingest.report.skipped for ingest in stages.ingests)
    passed = f", skipped {skipped:,}" if skipped else ""
    done = f"read {events:,} events, refused {refused:,}{passed}, estimated {windows:,} windows"
    for ingest in stages.ingests:
        ingest.report.warn_if_all_skipped()
    log.info("%s: %s", stages.monitor.config.name, done)
    if stages.monitor.config.labels.expects_labels:
        _report_labels(stages)


def _report_labels(stages: MonitorStages) -> None:
    monitor, name = stages.monitor, stages.monitor.config.name
    if read := sum(ingest.report.labels for ingest in stages.ingests):
        log.info("%s: read %s labels", name, f"{read:,}")
    with monitor.database.read() as connection:
        totals = summed([label_totals(connection, each.id, 0) for each in monitor.by_class])
    if totals.unmatched:
        why = "They wait for their events"
        if not monitor.config.labels.join_for:
            why = "To label events that no audit drew, set labels.join_for"
        count, examples = f"{totals.unmatched:,}", listed(totals.unmatched_ids)
        log.warning("%s: %s labels match no event, such as %s. %s", name, count, examples, why)


def _all_refused(ingest: IngestLoop) -> str | None:
    """The message, if the source has only ever given rejects, or gave many and nothing else now."""
    report, monitor, label = ingest.report, ingest.monitor, ingest.label
    if report.events or report.labels:
        return None
    reject = report.first_reject
    if report.rejects.total() - report.rejects["too_late"] < _MANY_REJECTS:
        with monitor.database.read() as connection:
            stored = counts.totals(connection, monitor.id).get(label)
            if stored is None or stored.events or stored.labels or not stored.rejects:
                return None
            reject = reject or rejects.oldest(connection, monitor.id, label)
    first = "" if reject is None else f" The first: {describe_reject(reject)}"
    noun = "event" if isinstance(ingest, Ingest) else "label"
    return f"{report.where}: every {noun} was refused.{first}"
