"""`prevmon audit export` and `prevmon audit import`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.options import (
    DEFAULT_CONFIG,
    ConfigOption,
    MonitorOption,
    SinceOption,
    UntilOption,
)
from monitor.cli.progress import progress_bar

app = typer.Typer(
    help="Choose events for people to label, and learn from their labels.", no_args_is_help=True
)

_PROBLEMS_SHOWN = 200


@app.command()
def export(
    config: ConfigOption = DEFAULT_CONFIG,
    monitor: MonitorOption = None,
    budget: Annotated[
        int, typer.Option("--budget", "-n", min=1, max=100_000, help="How many events.")
    ] = 200,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A new CSV file, instead of standard output."),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    pending: Annotated[
        bool,
        typer.Option("--pending", help="Choose none: write the exported events that lack a label."),
    ] = False,
    scores: Annotated[
        bool, typer.Option("--scores", help="Show the classifier's answer, which sways reviewers.")
    ] = False,
) -> None:
    """Write a CSV of events to label. No event is chosen twice."""
    import polars as pl

    from monitor.cli.output import remark
    from monitor.config.loading import load_config
    from monitor.engine.audit_export import audited_monitor, export_new, export_pending
    from monitor.labels.audit_file import audit_csv, save_audit
    from monitor.store.database import open_for_reading, open_for_writing
    from monitor.times import check_range, parse_range

    now = int(time.time())
    first, last = parse_range(since, until, now)
    check_range(first, last)
    settings = load_config(config)
    chosen = audited_monitor(settings, monitor)

    def write(events: pl.DataFrame) -> None:
        content = audit_csv(events, chosen.classes, scores)
        if output is None:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        else:
            save_audit(output, content)

    with open_for_reading(settings.database) as database:
        if pending:
            count = export_pending(database, chosen, (first, last), write)
            remark(f"{count:,} exported events have no label yet.")
            return
    with open_for_writing(settings.database) as database:
        count = export_new(database, chosen, budget, (first, last), write, now)
    short = f", all that the sample has left of the {budget:,} asked for" if count < budget else ""
    remark(
        f"Exported {count:,} events{short}. Fill in `label` ({', '.join(chosen.classes)}) from "
        f"the top, as far as you get, then run `prevmon audit import {output or 'FILE'}`."
    )


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="The exported file, filled in: CSV or .xlsx.")],
    config: ConfigOption = DEFAULT_CONFIG,
    monitor: MonitorOption = None,
) -> None:
    """Store the labels of an exported file, and amend the windows that they bear on."""
    from monitor.cli.output import remark
    from monitor.config.loading import load_config
    from monitor.engine.audit_export import audited_monitor
    from monitor.engine.audit_import import import_labels
    from monitor.errors import UserError
    from monitor.store.database import open_for_reading, open_for_writing

    settings = load_config(config)
    chosen = audited_monitor(settings, monitor)
    open_for_reading(settings.database).close()  # Neither create nor upgrade a database here.
    with open_for_writing(settings.database) as database, progress_bar() as progress:
        done = import_labels(database, chosen, file, progress)
    print(
        f"{done.new:,} new labels, {done.corrected:,} corrected, {done.unchanged:,} unchanged; "
        f"{done.blank:,} rows left empty, {len(done.problems):,} refused."
    )
    for warning in done.warnings:
        remark(f"Warning: {warning}.")
    if done.problems:
        hidden = len(done.problems) - _PROBLEMS_SHOWN
        more = [f"and {hidden:,} more"] if hidden > 0 else []
        advice = "mend these rows and import the file again; the others are stored"
        raise UserError("\n".join([*done.problems[:_PROBLEMS_SHOWN], *more, advice]))
