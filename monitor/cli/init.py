import shlex
import time
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import remark


def init(
    reference: Annotated[
        Path, typer.Option(metavar="FILE", help="Labelled, out-of-sample scores of the classifier.")
    ],
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="[EVENTS]...", help="The same as --events.")
    ] = None,
    events: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="A file, a folder or a quoted glob of scored events."),
    ] = None,
    config: Annotated[
        Path, typer.Option("--config", "-c", "--output", "-o", help="The file to write.")
    ] = options.DEFAULT_CONFIG,
    name: Annotated[str | None, typer.Option(help="The monitor's name.")] = None,
    time_field: Annotated[
        str | None, typer.Option("--time", metavar="FIELD", help="The events' time field.")
    ] = None,
    score: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The field of the score or predicted class.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The reference's column of true classes.")
    ] = None,
    time_format: Annotated[
        str | None, typer.Option(help='Where day and month could be swapped: "%d/%m/%Y %H:%M".')
    ] = None,
    timezone: Annotated[str | None, typer.Option(help="Of times that name no zone.")] = None,
) -> None:
    """Write a configuration for a reference and some events. It overwrites nothing."""
    from monitor.commands.init.proposal import Hints
    from monitor.commands.init.writing import write_configuration

    hints = Hints(time_field, score, label, time_format, timezone)
    named = [*(events or ()), *(paths or ())]
    text, warnings = write_configuration(config, reference, named, name, hints, time.time())
    print(text, flush=True)
    for warning in warnings:
        remark(f"Warning: {warning}")
    option = "" if config == options.DEFAULT_CONFIG else f" -c {shlex.quote(str(config))}"
    remark(f"Wrote {config}. Next: `prevmon check{option}`, then `prevmon run{option}`.")
