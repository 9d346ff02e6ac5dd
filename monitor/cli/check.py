import shutil
import sys
import textwrap
import time
from dataclasses import asdict

from typer import Option

from monitor.cli import options
from monitor.cli.output import Format, print_rows
from monitor.errors import UserError
from monitor.printable import printable

_COLUMNS = ("monitor", "subject", "status", "message")
_NARROWEST_TEXT = 40  # characters; a message is not wrapped into a column too thin to read


def check(
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    format: options.FormatOption = Format.TABLE,
    width: str | None = Option(
        None, help="Count the labels needed for an interval this wide: 5pt, or the share 0.05."
    ),
) -> None:
    """Try the configuration, database, references and sources, and say what precision to expect.

    Nothing is consumed or changed. The status is 2 if there is an error.
    """
    from monitor.commands.check import check_configuration
    from monitor.commands.check.label_budget import parse_width
    from monitor.config.loading import load_config

    wanted = None if width is None else parse_width(width)
    findings, heading = [], None
    for finding in check_configuration(load_config(config), monitor, time.time, wanted):
        findings.append(finding)
        if format is Format.TABLE:
            if finding.monitor != heading:
                heading = finding.monitor
                print(f"\nMonitor {printable(heading or '')}")
            _print_line(f"{finding.status:<8} {finding.subject:<14}", printable(finding.message))
    if format is not Format.TABLE:
        print_rows(map(asdict, findings), _COLUMNS, format)
    if errors := [finding.message for finding in findings if finding.status == "error"]:
        count = "1 error:" if len(errors) == 1 else f"{len(errors)} errors. The first:"
        raise UserError(f"{config} has {count} {errors[0]}")


def _print_line(start: str, message: str) -> None:
    """On a terminal, wrap the message so that it stays to the right of `start`."""
    if sys.stdout.isatty():
        width = max(shutil.get_terminal_size().columns - len(start), _NARROWEST_TEXT)
        lines = textwrap.wrap(message, width, break_long_words=False, break_on_hyphens=False)
        message = f"\n{' ' * len(start)}".join(lines)
    print(start + message, flush=True)
