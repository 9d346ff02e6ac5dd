"""Try everything that a run needs, without changing anything."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from monitor.clock import Clock
from monitor.commands.check.finding import Finding
from monitor.commands.check.outlook import describe_reference, describe_windows
from monitor.commands.reading import ReadCounts
from monitor.commands.traffic import seconds_of
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.recipes import fit_reference
from monitor.errors import UnavailableError, UserError
from monitor.events.batch import Batch
from monitor.events.decoder import Decoder
from monitor.sources.registry import create_source
from monitor.store import migrate, monitors
from monitor.store.database import Database
from monitor.times import format_time


def check_configuration(config: Config, only: str | None, clock: Clock) -> Iterator[Finding]:
    """Check the monitor named `only`, or all. A fault is a finding, and the checks go on."""
    chosen = config.select(only)
    yield Finding("configuration", "ok", f"{config.origin} is valid")
    try:
        yield Finding("database", "ok", _describe_database(config, chosen))
    except (UserError, UnavailableError) as error:
        yield Finding("database", "error", str(error))
    for monitor in chosen:
        for finding in _check_monitor(monitor, clock):
            yield replace(finding, monitor=monitor.name)


def _describe_database(config: Config, chosen: Sequence[MonitorConfig]) -> str:
    with Database(config.database, writable=False) as database:
        where = database.description
        if file := database.path:
            if not file.parent.is_dir():
                raise UserError(f"database.url: the folder {file.parent} does not exist")
            for path in (file.parent, file):
                if path.exists() and not os.access(path, os.W_OK):
                    raise UserError(f"this user cannot write to {path}: check as the daemon's user")
            if not file.exists():
                return f"{where} does not exist yet: the first run creates it"
        revision = database.revision()
        if revision is None:
            return f"{where} has no tables yet: the first run creates them"
        if revision != migrate.known_revisions()[-1]:
            return f"{where} is from an older release: the next run upgrades it"
        with database.read() as connection:
            for monitor in chosen:
                step = monitor.window.step
                monitors.refuse_contradiction(connection, monitor.name, monitor.classes, step)
        return f"{where} is up to date, and its history agrees with the configuration"


def _check_monitor(monitor: MonitorConfig, clock: Clock) -> Iterator[Finding]:
    reference = None
    try:
        reference = fit_reference(monitor)
    except UserError as error:
        yield Finding("reference", "error", str(error))
    else:
        yield from describe_reference(reference)

    sampled: list[Batch] = []
    for config in monitor.sources:
        try:
            with closing(create_source(config, monitor, monitor.name, clock)) as source:
                probe = source.probe()
        except (UserError, UnavailableError) as error:
            yield Finding("source", "error", f"{config.label}: {error}")
            continue
        yield Finding("source", "ok", f"{config.label}: {probe.description}")
        decoder = Decoder(monitor)
        batches = [decoder.decode(chunk, clock()) for chunk in probe.chunks]
        yield from _describe_sample(monitor, batches)
        sampled += filter(len, batches)
    if reference:
        yield from describe_windows(monitor, reference, sampled)


def _describe_sample(monitor: MonitorConfig, batches: Sequence[Batch]) -> Iterator[Finding]:
    counts = ReadCounts(batches)
    if counts.events:
        seconds = seconds_of(batches)
        span = f"from {format_time(seconds.min())} to {format_time(seconds.max())}"
        yield Finding("events", "ok", f"a sample of {counts.events:,} decodes, {span}")
        for key in monitor.segments:
            if not any(batch.segments[key].values for batch in batches if len(batch)):
                message = f"no sampled event has the segment field {key!r}"
                yield Finding("events", "warning", message)
    elif not counts.rejects:
        yield Finding("events", "warning", "there is none to sample yet")
    for reason, count in counts.rejects.most_common():
        example = counts.examples.get(reason, "")
        message = f"{count:,} of {counts.records:,} refused as {reason}, such as {example}"
        yield Finding("events", "warning" if counts.events else "error", message)
