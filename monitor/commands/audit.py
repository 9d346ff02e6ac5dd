"""`prevmon audit`: export events for people to label, and import their labels."""

from pathlib import Path
from typing import BinaryIO

import polars as pl

from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.audit_export import audited_monitor, export_new, export_pending
from monitor.engine.audit_import import ImportResult, import_labels
from monitor.labels.audit_file import audit_csv, save_audit
from monitor.progress import Progress
from monitor.store.database import open_for_reading, open_for_writing


def export_audit(
    config: Config,
    monitor_name: str | None,
    budget: int | None,
    span: tuple[int | None, int | None],
    target: Path | BinaryIO,
    with_scores: bool,
    now: int,
    class_name: str | None = None,
) -> str:
    """Write a CSV of up to `budget` new events, and return a line for the user.

    With no budget, write the events that were exported before and still have no label.
    """
    monitor = audited_monitor(config, monitor_name)
    written: list[dict[str, str]] = []

    def write(events: pl.DataFrame) -> None:
        written.extend(events["fields"])
        content = audit_csv(events, monitor.classes, with_scores)
        if isinstance(target, Path):
            save_audit(target, content)
        else:
            target.write(content)
            target.flush()

    # Opening to read comes first in any case: it refuses to create or upgrade a database.
    with open_for_reading(config.database) as database:
        if budget is None:
            count = export_pending(database, monitor, span, write, now, class_name)
            return (
                f"{count:,} exported events have no label yet.{_without_fields(monitor, written)}"
            )
    with open_for_writing(config.database) as database:
        count = export_new(database, monitor, budget, span, write, now, class_name)
    short = f", all that the sample has left of the {budget:,} asked for" if count < budget else ""
    file = target if isinstance(target, Path) else "FILE"
    choices = (
        "yes or no, for the row's `class`" if monitor.multi_label else ", ".join(monitor.classes)
    )
    return (
        f"Exported {count:,} events{short}. Fill in `label` ({choices}) from "
        f"the top, as far as you get, then run `prevmon audit import {file}`."
        f"{_without_fields(monitor, written)}"
    )


def _without_fields(monitor: MonitorConfig, written: list[dict[str, str]]) -> str:
    if not (monitor.labels.show and (count := sum(not fields for fields in written))):
        return ""
    return (
        f" {count:,} have none of the fields in labels.show: their records lacked them, or they "
        "were not kept, or have been deleted."
    )


def import_audit(
    config: Config, monitor_name: str | None, file: Path, now: int, progress: Progress
) -> ImportResult:
    """Store the labels of a file, and amend the windows that they bear on."""
    chosen = config.select(monitor_name)  # A label with its own time and scores needs no id.
    monitor = chosen[0] if len(chosen) == 1 else audited_monitor(config, monitor_name)
    open_for_reading(config.database).close()  # refuses to create or upgrade a database
    with open_for_writing(config.database) as database:
        return import_labels(database, monitor, file, now, progress)
