"""Reading a reference or an audit file from disk."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from monitor.errors import UserError
from monitor.events.formats.tables import MAX_TABLE_BYTES, parse_table


def read_table(
    path: Path | str, expected: Collection[str] = (), only_expected: bool = False
) -> pl.DataFrame:
    """The file's table, as `parse_table` describes it. Errors name the file."""
    try:
        with open(path, "rb") as file:
            return parse_table(file.read(MAX_TABLE_BYTES + 1), list(expected), only_expected)
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror or error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
