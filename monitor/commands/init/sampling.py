"""Every field of some events as text, before anything is known of them."""

from collections.abc import Iterator, Sequence

import polars as pl

from monitor.events.batch import Chunk, FrameChunk, TextChunk
from monitor.events.columns import as_text
from monitor.events.formats.json_records import field_names, read_json
from monitor.events.formats.table_records import read_rows

# These bound the time and the memory of `init`, however large or wide the sample is.
_LINES_FOR_NAMES, _MAX_FIELDS, _MAX_ROWS = 500, 200, 50_000


def text_table(chunks: Sequence[Chunk]) -> pl.DataFrame:
    """Nested objects appear both whole, as JSON, and by their members' dotted names."""
    frames = [pl.DataFrame(columns) for chunk in chunks if (columns := _columns(chunk))]
    if not frames:
        return pl.DataFrame()
    table = pl.concat(frames, how="diagonal")
    table = table.gather_every(table.height // _MAX_ROWS + 1)
    return pl.DataFrame({column.name: column.replace("", None) for column in table})


def is_plain(name: str) -> bool:
    """False for the names that Polars reads as patterns. No time, score or label has one."""
    return name not in ("", "*") and not (name.startswith("^") and name.endswith("$"))


def _columns(chunk: Chunk) -> dict[str, pl.Series]:
    if isinstance(chunk, FrameChunk):
        flat = (pair for column in chunk.frame for pair in _flattened(column.name, column))
        columns = dict(flat)
    elif not isinstance(chunk, TextChunk):
        return {}
    elif chunk.dialect:
        named = [(name, at) for at, name in enumerate(chunk.dialect.columns) if name]
        columns = dict(read_rows(chunk.data, chunk.dialect, dict(named[:_MAX_FIELDS])).columns)
    else:
        lines = chunk.data.split(b"\n")
        spread = lines[:: len(lines) // _LINES_FOR_NAMES + 1]
        found = {name: None for line in spread for name in field_names(line, parents=True)}
        names = list(filter(is_plain, found))[:_MAX_FIELDS]
        columns = dict(read_json(chunk.data, names, None).columns) if names else {}
    return {name: as_text(column) for name, column in columns.items() if is_plain(name)}


def _flattened(name: str, column: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    yield name, column
    if column.dtype == pl.Struct:
        for member in column.struct.unnest():
            yield from _flattened(f"{name}.{member.name}", member)
