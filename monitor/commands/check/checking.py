"""`prevmon check`: everything that a run needs, looked at without changing anything."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from monitor.clock import Clock
from monitor.commands.check.outlook import describe_reference, describe_windows
from monitor.config.loading import load_config
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.recipes import fit_reference
from monitor.errors import UnavailableError, UserError
from monitor.events.batch import Batch
from monitor.events.decoder import Decoder
from monitor.events.rejects import describe_reject
from monitor.sources.registry import create_source
from monitor.sources.settings import SourceConfig
from monitor.store import migrate, monitors
from monitor.store.database import Database
from monitor.times import MICROSECONDS, format_time

Status = Literal["ok", "warning", "error"]


@dataclass(frozen=True, slots=True)
class Finding:
    monitor: str | None
    subject: str
    status: Status
    message: str


def check_configuration(path: Path, only: str | None, clock: Clock) -> Iterator[Finding]:
    """A configuration that cannot be loaded is a UserError. Any other fault is a finding."""
    config = load_config(path)
    chosen = config.select(only)
    yield Finding(None, "configuration", "ok", f"{path} is valid")
    try:
        yield Finding(None, "database", "ok", _describe_database(config, chosen))
    except (UserError, UnavailableError) as error:
        yield Finding(None, "database", "error", str(error))
    for monitor in chosen:
        for subject, status, message in _check_monitor(monitor, clock):
            yield Finding(monitor.name, subject, status, message)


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


def _check_monitor(monitor: MonitorConfig, clock: Clock) -> Iterator[tuple[str, Status, str]]:
    recipe = None
    try:
        recipe = fit_reference(monitor)
    except UserError as error:
        yield "reference", "error", str(error)
    else:
        for line in describe_reference(recipe):
            yield "reference", "ok", line
        for warning in recipe.warnings:
            yield "reference", "warning", warning
        if recipe.no_fit_check:
            yield "reference", "warning", f"no fit check is possible: {recipe.no_fit_check}"

    sampled: list[Batch] = []
    for source in monitor.sources:
        try:
            description, batches = _sample(monitor, source, clock)
        except (UserError, UnavailableError) as error:
            yield "source", "error", f"{source.label}: {error}"
            continue
        yield "source", "ok", f"{source.label}: {description}"
        for status, message in _judge_sample(monitor, batches):
            yield "events", status, message
        sampled += [batch for batch in batches if len(batch)]
    if recipe:
        for subject, is_doubt, message in describe_windows(monitor, recipe, sampled):
            yield subject, "warning" if is_doubt else "ok", message


def _sample(monitor: MonitorConfig, config: SourceConfig, clock: Clock) -> tuple[str, list[Batch]]:
    with closing(create_source(config, monitor, monitor.name, clock)) as source:
        probe = source.probe()
    decoder = Decoder(monitor)
    return probe.description, [decoder.decode(chunk, clock()) for chunk in probe.chunks]


def _judge_sample(monitor: MonitorConfig, batches: Sequence[Batch]) -> Iterator[tuple[Status, str]]:
    accepted = sum(map(len, batches))
    reasons = sum((batch.rejects.counts for batch in batches), Counter())
    if accepted:
        times = np.concatenate([batch.times for batch in batches]) // MICROSECONDS
        span = f"from {format_time(times.min())} to {format_time(times.max())}"
        yield "ok", f"a sample of {accepted:,} decodes, {span}"
        for field in monitor.segments:
            if not any(batch.segments[field].values for batch in batches if len(batch)):
                yield "warning", f"no sampled event has the segment field {field!r}"
    elif not reasons:
        yield "warning", "there is none to sample yet"
    examples = [reject for batch in batches for reject in batch.rejects.examples]
    for reason, count in reasons.most_common():
        first = next((describe_reject(one) for one in examples if one.reason == reason), "")
        share = f"{count:,} of {accepted + reasons.total():,}"
        yield "warning" if accepted else "error", f"{share} refused as {reason}, such as {first}"
