"""Everything that one configuration runs: each monitor's ingest loops and its evaluation."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from monitor.clock import Clock
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.alerting import Alerting
from monitor.engine.evaluation import Evaluation
from monitor.engine.ingest import Ingest
from monitor.engine.recipes import fit_references
from monitor.engine.registration import RegisteredMonitor, log_warnings, register_monitors
from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.notify.delivery import Delivery
from monitor.sources.protocol import Source
from monitor.sources.registry import create_source
from monitor.store.database import Database

# Polars parses outside the interpreter's lock, so two threads keep the reading thread fed.
_DECODERS = 2


@dataclass(frozen=True, slots=True)
class PreparedConfig:
    """A configuration that has passed every check that needs no connection."""

    config: Config
    references: Sequence[FittedReference]
    sources: Sequence[Sequence[Source]]

    @classmethod
    def of(cls, config: Config, clock: Clock) -> "PreparedConfig":
        sources = []
        for index, monitor in enumerate(config.monitors):
            try:
                sources.append(_sources(monitor, clock))
            except UserError as error:
                raise UserError(f"{config.origin}: monitor[{index}].source: {error}") from None
        return cls(config, fit_references(config), sources)

    def with_new_sources(self, clock: Clock) -> "PreparedConfig":
        """For a second pipeline: a thread of the first may still hold its source."""
        sources = [_sources(monitor, clock) for monitor in self.config.monitors]
        return replace(self, sources=sources)


def _sources(monitor: MonitorConfig, clock: Clock) -> list[Source]:
    return [create_source(each, monitor, monitor.name, clock) for each in monitor.sources]


@dataclass(frozen=True, slots=True)
class MonitorStages:
    """The ingest loops and the evaluation of one monitor."""

    monitor: RegisteredMonitor
    ingests: Sequence[Ingest]
    evaluation: Evaluation


class Pipeline:
    """Builds the stages. Whoever holds it decides when they run, and sets `stop` to end them."""

    def __init__(
        self,
        prepared: PreparedConfig,
        database: Database,
        clock: Clock,
        once: bool,
        stop: threading.Event,
        registered: Sequence[RegisteredMonitor] = (),
    ) -> None:
        """Given monitors that are `registered` already, this does not need the database."""
        config = prepared.config
        self.stop = stop
        self.monitors = registered or register_monitors(
            database, config.monitors, prepared.references, clock
        )
        self._decoders = ThreadPoolExecutor(_DECODERS, thread_name_prefix="decode")
        self.stages = []
        for monitor, sources in zip(self.monitors, prepared.sources, strict=True):
            log_warnings(monitor)
            ingests = [
                Ingest(monitor, source_config, source, self._decoders, stop, clock, once)
                for source_config, source in zip(monitor.config.sources, sources, strict=True)
            ]
            alerting = Alerting(monitor, config.notify, once, clock, stop)
            self.stages.append(
                MonitorStages(monitor, ingests, Evaluation(monitor, stop, alerting.advance))
            )
        self.ingests = [ingest for stages in self.stages for ingest in stages.ingests]
        names = [monitor.name for monitor in config.monitors]
        self.delivery = Delivery(database, config.notify, clock, names, once)

    def close(self) -> None:
        self.delivery.close()
        self._decoders.shutdown(cancel_futures=True)
