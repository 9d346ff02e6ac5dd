import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import progress_bar, remark
from monitor.errors import UserError
from monitor.times import parse_range

app = typer.Typer(
    help="Choose events for people to label, and learn from their labels.", no_args_is_help=True
)

_PROBLEMS_SHOWN = 200  # every row of an export of the default size


@app.command()
def export(
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    budget: Annotated[
        int, typer.Option("--budget", "-n", min=1, max=100_000, help="How many events.")
    ] = 200,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A new CSV file, instead of standard output."),
    ] = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    pending: Annotated[
        bool,
        typer.Option("--pending", help="Choose none: write the exported events that lack a label."),
    ] = False,
    scores: Annotated[
        bool, typer.Option("--scores", help="Show the classifier's answer, which sways reviewers.")
    ] = False,
) -> None:
    """Write a CSV of events to label. No event is chosen twice."""
    from monitor.commands.audit import export_audit
    from monitor.config.loading import load_config

    now = int(time.time())
    span = parse_range(since, until, now)
    target = output or sys.stdout.buffer
    new_events = None if pending else budget
    remark(export_audit(load_config(config), monitor, new_events, span, target, scores, now))


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="The exported file, filled in: CSV or .xlsx.")],
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
) -> None:
    """Store the labels of an exported file, and amend the windows that they bear on."""
    from monitor.commands.audit import import_audit
    from monitor.config.loading import load_config

    with progress_bar() as progress:
        done = import_audit(load_config(config), monitor, file, progress)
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
