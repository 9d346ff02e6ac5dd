"""The daemon's main thread: start, serve, reload on request, feed the watchdog, stop."""

import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path

from monitor.clock import GuardedClock
from monitor.config.loading import load_config
from monitor.config.root import ServerConfig
from monitor.daemon import systemd
from monitor.daemon.service import Service
from monitor.daemon.signals import SignalRequests
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.engine.registration import RegisteredMonitor, refuse_contradiction
from monitor.engine.timekeeping import start_clock
from monitor.errors import UnavailableError, UserError
from monitor.logs import Throttle
from monitor.serve.health import Health
from monitor.serve.server import start_server
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.sources.http.inbox import Inbox
from monitor.store.database import Database, open_for_writing
from monitor.times import Clock

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5  # How soon a reload request or a stall is noticed.
# Without systemd's watchdog, a stage is stuck after the first. With it, never before the second,
# since a source's read may take a second or more.
_STALL_SECONDS, _SHORTEST_STALL_SECONDS = 300, 5
_RESUME_SECONDS = 5  # Between attempts to start afresh after a failover.


def run_forever(
    path: Path,
    requests: SignalRequests,
    clock: Clock = time.time,
    server: ServerConfig | None = None,
) -> None:
    """Run the daemon on the configuration at `path`, until asked to stop.

    `server` takes the place of the file's `[server]` table.
    """
    prepared = PreparedConfig.of(load_config(path), clock)
    requests.wait_for_work()
    with open_for_writing(prepared.config.database, daemon=True) as database:
        Daemon(path, prepared, database, clock).run(requests, server or prepared.config.server)


class Daemon:
    """Holds the server and the running service, and replaces that service on a reload."""

    def __init__(
        self, path: Path, prepared: PreparedConfig, database: Database, clock: Clock
    ) -> None:
        self._path = path
        self._prepared = prepared
        self._database = database
        self._clock = GuardedClock(clock)
        self._snapshots = SnapshotCache(database, self._clock)
        self._service: Service | None = None
        self._monitors: Sequence[RegisteredMonitor] = ()
        self._inboxes: Mapping[str, Inbox] = {}
        self._stopping: list[Service] = []
        self._ready = False
        self._reload_error: str | None = None
        self._watchdog = systemd.watchdog_seconds()
        self._tick_seconds = min(_TICK_SECONDS, (self._watchdog or 60) / 4)
        self._throttle = Throttle()
        self._failovers, self._resume_at = database.failovers, 0.0

    def run(self, requests: SignalRequests, serving: ServerConfig) -> None:
        config = self._prepared.config
        with ExitStack() as running:
            server = start_server(
                serving,
                self._snapshots,
                self._health,
                self._clock,
                self._on_labels,
                self._open_inboxes,
            )
            running.callback(server.stop)
            start_clock(self._clock, self._database, once=False)
            pipeline = self._pipeline(self._prepared)
            self._snapshots.refresh(pipeline.monitors)
            self._start(pipeline)
            running.callback(self._shut_down)
            log.info(
                "monitoring %s into %s; status page and /metrics at %s",
                ", ".join(monitor.name for monitor in config.monitors),
                self._database.description,
                server.url,
            )
            self._ready = True
            systemd.notify("READY=1", "STATUS=Running")
            while not requests.stop.wait(self._tick_seconds):
                if requests.reload.is_set():
                    requests.reload.clear()
                    self._reload()
                if self._failovers != self._database.failovers:
                    self._resume_after_failover()
                self._tick()
            self._ready = False
            systemd.notify("STOPPING=1")
        log.info("stopped")

    def _pipeline(
        self, prepared: PreparedConfig, registered: Sequence[RegisteredMonitor] = ()
    ) -> Pipeline:
        return Pipeline(prepared, self._database, self._clock, False, threading.Event(), registered)

    def _start(self, pipeline: Pipeline) -> None:
        self._snapshots.delivery = pipeline.delivery
        self._service = Service(pipeline, self._snapshots.refresh, self._clock)
        self._monitors = pipeline.monitors
        self._inboxes = pipeline.inboxes

    def _stop(self) -> None:
        """A stage that is slow to end is left to it: positions and locks keep it from harm."""
        service, self._service = self._service, None
        if service is not None:
            service.stop()
            self._stopping = [each for each in (*self._stopping, service) if not each.ended]

    def _shut_down(self) -> None:
        self._stop()
        if not all(service.ended for service in self._stopping):
            # Nothing uncommitted was acknowledged, so ending here is as safe as any crash.
            log.warning("a source or the database does not answer: exiting without it")
            os._exit(1 if self._ready else 0)

    def _on_labels(self, monitor: str) -> None:
        if service := self._service:  # Amid a reload there is none, and the next begins with a run.
            service.request_evaluation(monitor)

    def _open_inboxes(self) -> Mapping[str, Inbox] | None:
        """Amid a reload they are the closed ones, so that requests wait for the next."""
        return self._inboxes if self._ready else None

    def _tick(self) -> None:
        if self._service is None:
            return
        self._service.start_due_evaluations()
        if (doubt := self._clock.read().doubt) and self._throttle.allows("clock"):
            log.warning("%s", doubt)
        if stalled := self._stalled():
            if self._throttle.allows("stalled"):
                log.error("%s", stalled)
        elif self._watchdog:
            systemd.notify("WATCHDOG=1")

    def _resume_after_failover(self) -> None:
        """The new server may lack the last commits, so trust no position or cache in memory."""
        if time.monotonic() < self._resume_at:
            return
        failovers = self._database.failovers
        try:
            self._replace(self._prepared)
        except (UserError, UnavailableError) as error:
            self._resume_at = time.monotonic() + _RESUME_SECONDS
            if self._throttle.allows("failover"):
                log.error("cannot resume after a failover, and will try again: %s", error)
        else:
            self._failovers = failovers
            where = self._database.description
            log.warning("%s has failed over or restarted: resumed from what it holds", where)

    def _reload(self) -> None:
        systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            self._replace(self._load_while_ticking())
        except (UserError, UnavailableError) as error:
            self._reload_error = str(error)
            for line in self._reload_error.splitlines():
                log.error("reload refused, the old configuration stays in force: %s", line)
        except Exception as error:
            if self._service is None:
                raise  # better to be restarted than to serve with nothing running
            self._reload_error = f"{type(error).__name__}: see the log"
            log.exception("reload failed, the old configuration stays in force")
        else:
            self._reload_error = None
            log.info("reloaded %s", self._path)
        status = f"Reload refused: {self._reload_error}" if self._reload_error else "Running"
        systemd.notify("READY=1", f"STATUS={status}")

    def _load_while_ticking(self) -> PreparedConfig:
        """Fitting can take longer than the watchdog waits, and the old service runs meanwhile."""
        with ThreadPoolExecutor(1, thread_name_prefix="reload") as thread:
            loading = thread.submit(self._load_reloadable)
            while not wait([loading], self._tick_seconds).done:
                self._tick()
        return loading.result()

    def _load_reloadable(self) -> PreparedConfig:
        prepared = PreparedConfig.of(load_config(self._path), self._clock)
        for table in ("database", "server", "log"):
            if getattr(prepared.config, table) != getattr(self._prepared.config, table):
                raise UserError(f"{self._path}: a change of [{table}] needs a restart")
        with self._database.read() as connection:
            for each in prepared.config.monitors:
                refuse_contradiction(connection, each)
        return prepared

    def _replace(self, prepared: PreparedConfig) -> None:
        self._stop()
        try:
            pipeline = self._pipeline(prepared)
        except Exception:
            # The database may be what failed, so the way back must not need it.
            self._start(self._pipeline(self._prepared, self._monitors))
            raise
        self._prepared = prepared
        self._start(pipeline)
        with suppress(UnavailableError):  # the service publishes again by itself
            self._snapshots.refresh(pipeline.monitors)

    def _stalled(self) -> str | None:
        seconds = max(self._watchdog or _STALL_SECONDS, _SHORTEST_STALL_SECONDS)
        services = filter(None, (self._service, *self._stopping))
        return next(filter(None, (service.stalled(seconds) for service in services)), None)

    def _health(self) -> Health:
        service = self._service
        return Health(
            ready=self._ready,
            database_up=service is None or service.database_up,
            monitors=() if service is None else service.health(),
            stalled=self._stalled(),
            reload_error=self._reload_error,
            failing=None if service is None else service.failing(),
            clock_doubt=self._clock.read().doubt,
        )
