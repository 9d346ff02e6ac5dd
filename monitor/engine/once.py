"""A single run: read every source to its present end, evaluate, and return."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

from monitor.clock import Clock
from monitor.engine.ingest import Ingest
from monitor.engine.ingest_report import describe_reject
from monitor.engine.pipeline import Pipeline, Prepared, Stages
from monitor.errors import UserError
from monitor.progress import progress_bar
from monitor.store import counts
from monitor.store.database import open_for_writing

log = logging.getLogger(__name__)

_MANY_REJECTS = 20


def run_once(path: Path, clock: Clock = time.time, stop: threading.Event | None = None) -> None:
    """Raises UserError, after storing what it read, if a source's every event was refused."""
    stop = stop or threading.Event()
    prepared = Prepared.load(path, clock)
    with (
        open_for_writing(prepared.config.database, daemon=True) as database,
        closing(Pipeline(prepared, database, clock, once=True, stop=stop)) as pipeline,
    ):
        _read_to_the_end(pipeline)
        for stages in pipeline.stages:
            if not stop.is_set():
                _evaluate(stages)
        if not stop.is_set():
            pipeline.delivery.deliver_due()
        if stop.is_set():
            log.info("stopped early: the next run goes on from here")
        elif problems := [p for ingest in pipeline.ingests if (p := _all_refused(ingest))]:
            raise UserError("\n".join(problems))


def _read_to_the_end(pipeline: Pipeline) -> None:
    ingests = pipeline.ingests
    with (
        progress_bar("Reading", _reading_progress(ingests)),
        ThreadPoolExecutor(len(ingests)) as threads,
    ):
        runs = [threads.submit(ingest.run) for ingest in ingests]
        done, _ = wait(runs, return_when=FIRST_EXCEPTION)
        for run in done:
            if run.exception() is not None:
                pipeline.stop.set()
                run.result()
    if not pipeline.stop.is_set():
        for ingest in ingests:
            ingest.finish()


def _evaluate(stages: Stages) -> None:
    name, evaluation = stages.monitor.config.name, stages.evaluation
    with progress_bar(f"Estimating {name}", lambda: (evaluation.progress, "")):
        windows = evaluation.run(wait=True) or 0
    log.info(
        "%s: read %s events, refused %s, estimated %s windows",
        name,
        f"{sum(ingest.report.events for ingest in stages.ingests):,}",
        f"{sum(ingest.report.rejects.total() for ingest in stages.ingests):,}",
        f"{windows:,}",
    )


def _reading_progress(ingests: list[Ingest]) -> Callable[[], tuple[float | None, str]]:
    largest = [0] * len(ingests)

    def measure() -> tuple[float | None, str]:
        shares = []
        for index, ingest in enumerate(ingests):
            backlog = ingest.report.backlog or 0
            largest[index] = max(largest[index], backlog)
            shares.append(1 - backlog / largest[index] if largest[index] else min(ingest.rounds, 1))
        events = sum(ingest.report.events for ingest in ingests)
        return sum(shares) / len(shares), f"{events:,} events"

    return measure


def _all_refused(ingest: Ingest) -> str | None:
    """The message, if the source has only ever given rejects, or gave many and nothing else now."""
    report, monitor, label = ingest.report, ingest.monitor, ingest.config.label
    if report.events:
        return None
    reject = report.first_reject
    if report.rejects.total() - report.rejects["too_late"] < _MANY_REJECTS:
        with monitor.database.read() as connection:
            kinds = {c.kind for c in counts.totals(connection, monitor.id) if c.source == label}
            if counts.EVENT in kinds or counts.REJECT not in kinds:
                return None
            reject = reject or counts.first_reject(connection, monitor.id, label)
    first = "" if reject is None else f" The first: {describe_reject(reject)}"
    return f"{report.where}: every event was refused.{first}"
