"""The steps of a replay, and the locks that it holds. docs/replay.md says what it promises."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from monitor.clock import GuardedClock
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.evaluation import Evaluation, evaluation_lock
from monitor.engine.pipeline import PreparedConfig
from monitor.engine.registration import RegisteredMonitor
from monitor.engine.replay.comparison import Comparison
from monitor.engine.replay.counting import StoredMonitor
from monitor.engine.replay.kept_history import keep_history
from monitor.engine.replay.kept_labels import keep_labels
from monitor.engine.replay.outlook import Outlook
from monitor.engine.replay.reading import Rereading, Shadows
from monitor.engine.replay.swap import refuse_if_written, swap
from monitor.engine.timekeeping import check_clock
from monitor.errors import StoppedError, UnavailableError, UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.progress import Progress, no_progress
from monitor.store import class_rows, monitors, recipes
from monitor.store import replay as shadow_rows
from monitor.store.database import Database, open_for_reading, open_for_writing
from monitor.store.locks import session_lock
from monitor.store.monitors import MonitorState
from monitor.store.presence import keep_alive, running_lock
from monitor.times import Clock

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.5  # Under the shortest `takeover_after`.
_STOP_THE_DAEMON = "Stop it, replay, and start it again. A --dry-run can go on beside it"


@dataclass(frozen=True, slots=True)
class ReplayOptions:
    since: int | None = None
    """Keep the history before this time, and replace the rest."""
    allow_loss: bool = False
    dry_run: bool = False


def replay(
    config: Config,
    name: str | None,
    options: ReplayOptions,
    stop: threading.Event,
    progress: Progress = no_progress,
    clock: Clock = time.time,
) -> None:
    """Replay each monitor, or the one of that name. One UserError names all that were refused."""
    chosen, clock = config.select(name), GuardedClock(clock)
    prepared = PreparedConfig.of(config.model_copy(update={"monitors": chosen}), clock)
    fitted = iter(prepared.references)
    open_for_reading(config.database).close()  # a mistyped URL must not make a new database
    with open_for_writing(config.database) as database, database.exclusive("replay") as writer:
        if writer is None:
            raise UserError(f"another `prevmon replay` is using {database.description}")
        if not options.dry_run:
            _claim(database)
        check_clock(clock, database, once=True)
        problems = []
        shared = database, writer, options, stop, progress, clock, config.database.takeover_after
        for monitor in chosen:
            references = [next(fitted) for _ in monitor.by_class()]
            try:
                _Replay(*shared).run(monitor, references)
            except UserError as error:
                problems.append(f"{monitor.name}: not replayed: {error}")
            except StoppedError:
                log.warning("%s: stopped, and nothing was changed", monitor.name)
                break
    if problems:
        raise UserError("\n".join(problems))


def _claim(database: Database) -> None:
    try:
        database.claim()
    except UserError:
        raise UserError(f"`prevmon run` is using {database.path}. {_STOP_THE_DAEMON}") from None


@dataclass(slots=True)
class _Replay:
    """Of one monitor. It writes through the connection of the lock, which ends with that lock."""

    database: Database
    writer: sa.Connection
    options: ReplayOptions
    stop: threading.Event
    progress: Progress
    clock: Clock
    takeover_after: int
    _watched: MonitorState | None = field(default=None, init=False)
    _watched_at: float = field(default=0.0, init=False)

    def run(self, config: MonitorConfig, references: Sequence[FittedReference]) -> None:
        with self.writer.begin():
            states = class_rows.rows_of(self.writer, config.name)
            if states:
                _check_classes(self.writer, config)
        if not states:
            log.info("%s: nothing is stored, so there is nothing to replay", config.name)
            return
        _check_sources(config)
        parts = config.by_class()
        with self._without_workers(config, states[0]), self._cleaning_up():
            with self.database.read() as reader:
                stored = [
                    StoredMonitor.read(reader, state.id, each, self._report)
                    for state, each in zip(states, parts, strict=True)
                ]
            if stored[0].has_labels and stored[0].classes != parts[0].classes:
                raise UserError(
                    f"its labels are for the classes {list(stored[0].classes)}. Restore that list, "
                    "or give the monitor a new name"
                )
            registered = [
                RegisteredMonitor(each, state.id, self.database, reference, recipe_id=0)
                for each, state, reference in zip(parts, states, references, strict=True)
            ]
            monitor = RegisteredMonitor.of(config, registered)
            shadows = Rereading(self.writer, monitor, stored, self.clock)
            comparison = shadows.compare(self.options.since, self._report)
            outlook = Outlook(parts[0], stored[0], comparison)
            log.info("%s: %s", config.name, outlook.summary())
            for line in filter(None, [*outlook.limits(), outlook.loss()]):
                log.warning("%s: %s", config.name, line)
            if refusal := outlook.refusal(self.options.allow_loss):
                raise UserError(refusal)
            if self.options.dry_run:
                log.info("%s: this was a dry run, and nothing was changed", config.name)
            else:
                self._replace(shadows, outlook)

    def _replace(self, shadows: Rereading, outlook: Outlook) -> None:
        with self.writer.begin():
            shadows.hold_watermark(self.writer)
        windows = max(self._build(each, outlook.comparison) for each in shadows.by_class)
        with self.database.exclusive(evaluation_lock(shadows.monitor), wait_unless=self.stop):
            if self.stop.is_set():
                raise StoppedError
            swap(self.writer, shadows, outlook)
        done = f"replayed {outlook.replayed_events:,} events into {windows:,} windows"
        log.info("%s: %s", shadows.monitor.config.name, done)

    def _build(self, shadows: Shadows, comparison: Comparison) -> int:
        """Give the shadow what is kept, and estimate its windows. Returns how many."""
        monitor, new = shadows.monitor, shadows.replayed_id
        outlook = Outlook(monitor.config, shadows.stored, comparison)

        def tick() -> None:
            self._report("Copying what is kept", None, "")

        with self.writer.begin():
            monitors.set_classes(self.writer, new, ())  # This hides its estimates from the view.
        keep_history(self.writer, shadows, outlook, tick)
        keep_labels(self.writer, shadows, outlook.comparison.cut, tick)
        with self.database.locked("register") as connection, connection.begin():
            recipe_id, _ = recipes.register(connection, new, monitor.reference, int(self.clock()))
        evaluation = Evaluation(replace(monitor, id=new, recipe_id=recipe_id), self.stop)
        return evaluation.run(wait=True, progress=self._report) or 0

    @contextmanager
    def _without_workers(self, config: MonitorConfig, state: MonitorState) -> Iterator[None]:
        self._watched = None if self.options.dry_run else state
        if self.options.dry_run or self.database.path:  # A SQLite file was claimed whole.
            yield
            return
        with session_lock(self.writer, running_lock(config.name), self.takeover_after) as is_free:
            if not is_free:
                raise UserError(f"a daemon is running this monitor. {_STOP_THE_DAEMON}")
            yield

    @contextmanager
    def _cleaning_up(self) -> Iterator[None]:
        """Before, for a replay that was killed; and after, however this one ends."""
        self._discard_leftovers()
        try:
            yield
        except Exception:
            # The first error says more, and the next replay cleans up.
            with suppress(UnavailableError, sa.exc.SQLAlchemyError):
                self._discard_leftovers()
            raise
        self._discard_leftovers()

    def _discard_leftovers(self) -> None:
        self.progress("Cleaning up", None, "")
        with self.writer.begin():
            leftovers = shadow_rows.leftovers(self.writer)
        for monitor_id in leftovers:
            shadow_rows.discard(self.writer, monitor_id)

    def _report(self, step: str, share: float | None, detail: str) -> None:
        """Each report of progress is a chance to stop, to keep the locks, and to see a writer."""
        if self.stop.is_set():
            raise StoppedError
        if time.monotonic() - self._watched_at < _WATCH_SECONDS:
            return
        self._watched_at = time.monotonic()
        self.progress(step, share, detail)
        if self.database.path is None:
            keep_alive(self.writer)
        if self._watched:
            with self.database.read() as reader:
                refuse_if_written(reader, self._watched)


def _check_classes(connection: sa.Connection, config: MonitorConfig) -> None:
    """Each class of a multi-label monitor takes the place of its own stored row."""
    class_rows.refuse_other_classes(connection, config.name, config.classes, config.multi_label)
    if class_rows.classes_of(connection, config.name) != config.classes * config.multi_label:
        raise UserError(
            "its classes have changed since it last ran: run `prevmon run --once`, and then replay"
        )


def _check_sources(config: MonitorConfig) -> None:
    once = [source.label for source in config.sources if not source.has_positions]
    why = f"{' and '.join(once)} cannot be read twice, since what is read there is consumed"
    if len(once) == len(config.sources):
        raise UserError(
            f"{why}. If the events were also kept elsewhere, add that as a source. Otherwise "
            "give the monitor a new name, which starts a new history"
        )
    if once:
        log.warning("%s: %s. It is left alone, and the replay lacks its events", config.name, why)
