"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from monitor.cli.output import Format

MAX_LIMIT = 10**9  # within the integers that every database takes after LIMIT

DEFAULT_CONFIG = Path("config.toml")
CONFIG_VARIABLE = "PREVMON_CONFIG"
ConfigOption = Annotated[
    Path, Option("--config", "-c", envvar=CONFIG_VARIABLE, help="The configuration file.")
]
FormatOption = Annotated[
    Format, Option("--format", case_sensitive=False, help="How to print the rows.")
]
MonitorOption = Annotated[str | None, Option(help="Only this monitor.")]
SegmentOption = Annotated[
    str | None, Option(help="Only this segment: all, or a name such as region=eu.")
]
ClassOption = Annotated[str | None, Option("--class", help="Only this class.")]
SinceOption = Annotated[
    str | None, Option(help="From this time on: 2026-03-01, an RFC 3339 time, or 7d (ago).")
]
UntilOption = Annotated[str | None, Option(help="Up to this time, written as for --since.")]
QuantifierOption = Annotated[str | None, Option(help="Only this quantifier.")]
TimezoneOption = Annotated[
    str, Option(help="The zone of periods, and of dates in other options, such as Europe/Berlin.")
]


def limit_option(table_rows: int) -> Any:
    """`--limit`, for a command whose table has `table_rows` rows without it."""
    text = f"Only the newest rows. A table's default is {table_rows}."
    return Option(None, min=1, max=MAX_LIMIT, help=text)
