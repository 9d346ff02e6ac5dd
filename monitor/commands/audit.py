"""`prevmon audit`: export events for people to label, and import their labels."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import polars as pl

from monitor.config.root import Config
from monitor.engine.audit_export import audited_monitor, export_new, export_pending
from monitor.labels.audit_file import audit_csv, read_audit, save_audit
from monitor.progress import Progress
from monitor.store.database import open_for_reading, open_for_writing

if TYPE_CHECKING:
    from monitor.engine.audit_import import ImportResult


def export_audit(
    config: Config,
    monitor_name: str | None,
    budget: int | None,
    span: tuple[int | None, int | None],
    target: Path | BinaryIO,
    with_scores: bool,
    now: int,
) -> str:
    """Write a CSV of up to `budget` new events, and return a line for the user.

    With no budget, write the events that were exported before and still have no label.
    """
    monitor = audited_monitor(config, monitor_name)

    def write(events: pl.DataFrame) -> None:
        content = audit_csv(events, monitor.classes, with_scores)
        if isinstance(target, Path):
            save_audit(target, content)
        else:
            target.write(content)
            target.flush()

    # Opening to read comes first in any case: it refuses to create or upgrade a database.
    with open_for_reading(config.database) as database:
        if budget is None:
            count = export_pending(database, monitor, span, write)
            return f"{count:,} exported events have no label yet."
    with open_for_writing(config.database) as database:
        count = export_new(database, monitor, budget, span, write, now)
    short = f", all that the sample has left of the {budget:,} asked for" if count < budget else ""
    file = target if isinstance(target, Path) else "FILE"
    return (
        f"Exported {count:,} events{short}. Fill in `label` ({', '.join(monitor.classes)}) from "
        f"the top, as far as you get, then run `prevmon audit import {file}`."
    )


def import_audit(
    config: Config, monitor_name: str | None, file: Path, progress: Progress
) -> "ImportResult":
    """Store the labels of an exported file, and amend the windows that they bear on."""
    from monitor.engine.audit_import import import_labels  # loads scikit-learn; an export need not

    monitor = audited_monitor(config, monitor_name)
    open_for_reading(config.database).close()  # refuses to create or upgrade a database
    with open_for_writing(config.database) as database:
        read = partial(read_audit, file, monitor.name, monitor.classes)
        return import_labels(database, monitor, read, progress)
