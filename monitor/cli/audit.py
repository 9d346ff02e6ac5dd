import sys
import time
from pathlib import Path

from typer import Argument, Option, Typer

from monitor.cli import options
from monitor.cli.output import progress_bar, remark
from monitor.errors import UserError
from monitor.times import parse_range

app = Typer(
    help="Choose events for people to label, and learn from their labels.", no_args_is_help=True
)

_PROBLEMS_SHOWN = 200  # every row of an export of the default size


@app.command()
def export(
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    budget: int = Option(200, "--budget", "-n", min=1, max=100_000, help="How many events."),
    output: Path | None = Option(
        None, "--output", "-o", help="A new CSV file, instead of standard output."
    ),
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    pending: bool = Option(
        False, "--pending", help="Choose none: write the exported events that lack a label."
    ),
    scores: bool = Option(
        False, "--scores", help="Show the classifier's answer, which sways reviewers."
    ),
    class_name: str | None = Option(
        None, "--class", help="With multi_label: ask about this class only. Default: all in turn."
    ),
) -> None:
    """Write a CSV of events to label. No event is chosen twice."""
    from monitor.commands.audit import export_audit
    from monitor.config.loading import load_config

    now = int(time.time())
    span = parse_range(since, until, now)
    target = output or sys.stdout.buffer
    new_events = None if pending else budget
    loaded = load_config(config)
    remark(export_audit(loaded, monitor, new_events, span, target, scores, now, class_name))


@app.command("import")
def import_(
    file: Path = Argument(..., help="Ids and labels, such as an export: CSV or .xlsx."),
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
) -> None:
    """Store the labels of a file, and amend the windows that they bear on."""
    from monitor.commands.audit import import_audit
    from monitor.config.loading import load_config

    with progress_bar() as progress:
        done = import_audit(load_config(config), monitor, file, int(time.time()), progress)
    print(
        f"{done.new:,} new labels, {done.corrected:,} corrected, {done.unchanged:,} unchanged; "
        f"{done.blank:,} rows left empty, {len(done.problems):,} refused."
    )
    for warning in done.warnings:
        remark(f"Warning: {warning}.")
    if done.problems:
        hidden = len(done.problems) - _PROBLEMS_SHOWN
        more = [f"and {hidden:,} more"] if hidden > 0 else []
        advice = "mend these rows and import the file again; any others are stored"
        raise UserError("\n".join([*done.problems[:_PROBLEMS_SHOWN], *more, advice]))
