import os
import shlex
import time
from pathlib import Path

from typer import Argument, Option

from monitor.cli import form_options, options
from monitor.cli.output import remark


def init(
    reference: Path = Option(
        ..., metavar="FILE", help="Labelled, out-of-sample scores of the classifier."
    ),
    paths: list[str] | None = Argument(None, metavar="[EVENTS]...", help="The same as --events."),
    events: list[str] | None = Option(
        None, metavar="GLOB", help="A file, a folder or a quoted glob of scored events."
    ),
    config: Path = Option(
        options.DEFAULT_CONFIG,
        "--config",
        "-c",
        "--output",
        "-o",
        envvar=options.CONFIG_VARIABLE,
        help="The file to write.",
    ),
    name: str | None = Option(None, help="The monitor's name."),
    time_field: str | None = Option(
        None, "--time", metavar="FIELD", help="The events' time field."
    ),
    score: str | None = Option(
        None,
        metavar="FIELD",
        help="The field of the score or predicted class, or a pattern such as prob_{class}.",
    ),
    label: str | None = Option(
        None, metavar="COLUMN", help="The reference's column of true classes."
    ),
    time_format: str | None = Option(
        None, help='Where day and month could be swapped: "%d/%m/%Y %H:%M".'
    ),
    timezone: str | None = Option(None, help="Of times that name no zone."),
    reference_weight: str | None = Option(
        None, metavar="COLUMN", help="One over each reference row's chance of being sampled."
    ),
    classes: str | None = Option(
        None, help="In the order of the scores, as in ham,spam. Of two, 1 stands for the second."
    ),
    score_class: form_options.ScoreClassField = None,
    reference_score: form_options.ReferenceScore = None,
    each: form_options.Each = None,
    where: form_options.Where = None,
) -> None:
    """Write a configuration for a reference and some events. It overwrites nothing."""
    from monitor.commands.init.layout import Hints
    from monitor.commands.init.writing import write_configuration

    hints = Hints(
        time_field,
        score,
        label,
        time_format,
        timezone,
        reference_weight,
        classes,
        score_class,
        reference_score,
        each,
        form_options.conditions(where),
    )
    named = [*(events or ()), *(paths or ())]
    text, remarks = write_configuration(config, reference, named, name, hints, time.time())
    print(text, flush=True)
    for line in remarks:
        remark(line)
    unnamed = Path(os.environ.get(options.CONFIG_VARIABLE) or options.DEFAULT_CONFIG)
    option = "" if config == unnamed else f" -c {shlex.quote(str(config))}"
    remark(f"Wrote {config}. Next: `prevmon check{option}`, then `prevmon run{option}`.")
