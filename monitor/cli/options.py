"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


DEFAULT_CONFIG = Path("config.toml")
ConfigOption = Annotated[Path, typer.Option("--config", "-c", help="The configuration file.")]
FormatOption = Annotated[
    Format, typer.Option("--format", case_sensitive=False, help="How to print the rows.")
]
MonitorOption = Annotated[str | None, typer.Option(help="Only this monitor.")]
SinceOption = Annotated[
    str | None, typer.Option(help="From this time on: 2026-03-01, an RFC 3339 time, or 7d (ago).")
]
UntilOption = Annotated[str | None, typer.Option(help="Up to this time, written as for --since.")]
