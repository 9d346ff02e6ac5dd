"""A small table of any format, such as a reference or an audit file, read whole as text."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from monitor.errors import UserError
from monitor.events.batch import Chunk, Reject, TextChunk
from monitor.events.columns import as_text, leads_to, matching, null_column
from monitor.events.formats.detection import binary_format, detect
from monitor.events.formats.encodings import decode_text
from monitor.events.formats.frames import Frame, Table
from monitor.events.formats.framing import LastRecord
from monitor.events.formats.headers import MAX_COLUMNS, check_unambiguous
from monitor.events.formats.json_records import read_json
from monitor.events.formats.other_forms import REFUSALS
from monitor.events.formats.parquet import count_rows, scan_parquet
from monitor.events.formats.reading import frame
from monitor.events.formats.records import flattened
from monitor.events.formats.streams import ByteStream, run_to_end
from monitor.events.formats.table_records import read_rows
from monitor.events.paths.listing import loaded
from monitor.events.paths.lookup import find
from monitor.events.schema import MAX_FIELD_DEPTH
from monitor.quantifiers.sample import Array

LINE = "#line"
"""The column of a parsed table that holds each row's line, from 1. A frame's holds "row 0"."""
# A table is held in memory whole. Both limits are far more than people label.
MAX_TABLE_ROWS = 1_000_000
MAX_TABLE_BYTES = 256 << 20

_TextTable = tuple[Sequence[str], dict[str, pl.Series], Array]
"""The names of all columns, the values of the chosen ones, and each row's line number."""
_Choose = Callable[[Sequence[str]], list[str]]
"""From the names of all columns to those that are to be read."""


@contextmanager
def errors_naming(path: Table) -> Iterator[None]:
    """Within the block, what goes wrong is a UserError that begins with the file's name."""
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror or error}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def place_in(table: pl.DataFrame, row: int) -> str:
    """Where a row of a parsed table came from, for a message."""
    place = table[LINE][row]
    return place if isinstance(place, str) else f"line {place}"


def read_table(
    path: Table,
    expected: Sequence[str] = (),
    only_expected: bool = False,
    also: Callable[[str], bool] | None = None,
) -> pl.DataFrame:
    """`parse_table` for a file on disk, or a frame."""
    if isinstance(path, Frame):
        with errors_naming(path):
            choose = partial(_chosen, expected, only_expected, also)
            table = _assembled(*_frame(path, choose), expected)
        return table.with_columns(pl.format("row {}", LINE).alias(LINE))
    with errors_naming(path), open(path, "rb") as file:
        # In pieces, since one read would reserve the whole limit at once.
        pieces = islice(iter(partial(file.read, 1 << 20), b""), (MAX_TABLE_BYTES >> 20) + 1)
        return parse_table(b"".join(pieces), expected, only_expected, also)


def parse_table(
    data: bytes,
    expected: Sequence[str],
    only_expected: bool,
    also: Callable[[str], bool] | None = None,
) -> pl.DataFrame:
    """Text columns, null where empty, and the column LINE. A malformed record is a UserError.

    The `expected` names find the header, and a column that is one of them but for case or spacing
    is renamed to it. With `only_expected` the other columns are all null, which saves time,
    except those whose name `also` accepts. Nested values appear as JSON, and an object's members
    also under dotted names. An expected name may be any path.
    """
    choose = partial(_chosen, expected, only_expected, also)
    data = _decompressed(data)
    binary = binary_format(data)
    if binary == "parquet":
        names, columns, lines = _parquet(ByteStream(io.BytesIO(data)), choose)
    elif binary == "workbook":
        names, columns, lines = _workbook(data, expected, choose)
    elif binary in (None, "utf-16"):
        names, columns, lines = _text(_as_utf8(data), expected, choose)
    else:
        raise UserError(REFUSALS[binary])
    return _assembled(names, columns, lines, expected)


def _chosen(
    expected: Sequence[str],
    only_expected: bool,
    also: Callable[[str], bool] | None,
    names: Sequence[str],
) -> list[str]:
    check_unambiguous(names, expected)
    if not only_expected:
        return list(names)
    return [name for name in names if leads_to(name, expected) or (also and also(name))]


def _assembled(
    names: Sequence[str], columns: dict[str, pl.Series], lines: Array, expected: Sequence[str]
) -> pl.DataFrame:
    _check_rows(len(lines))
    paths = [path for path in expected if not matching(names, path)]
    if holders := {name: own for name, own in columns.items() if leads_to(name, paths)}:
        reached = find(pl.DataFrame(holders).to_struct(), paths)
        names, columns = [*names, *reached], columns | {p: as_text(c) for p, c in reached.items()}
    renamed = {found[0]: name for name in expected if (found := matching(names, name))}
    table = {LINE: pl.Series(lines, dtype=pl.Int64)}
    for name in filter(None, names):
        column = columns.get(name, null_column(len(lines)))
        table.setdefault(renamed.get(name, name), column.alias("").replace("", None))
    return pl.DataFrame(table).select(pl.exclude(LINE), LINE)


def _decompressed(data: bytes) -> bytes:
    stream = ByteStream(io.BytesIO(data))
    content = run_to_end(stream.read(0, MAX_TABLE_BYTES + 1))
    if max(len(data), len(content)) > MAX_TABLE_BYTES:
        raise UserError(
            f"the file is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB: "
            "leave out the columns that are not needed, or take a random sample of the rows"
        )
    stream.check_intact(must_be_complete=True)
    return content


def _as_utf8(data: bytes) -> bytes:
    text = decode_text(data)
    if text is None:
        raise UserError(
            "this is not text in UTF-8, UTF-16 or Windows-1252: save it as CSV in UTF-8"
        )
    return text.encode()


def _check_rows(rows: int) -> None:
    if rows > MAX_TABLE_ROWS:
        raise UserError(
            f"it has more rows than the limit of {MAX_TABLE_ROWS:,}: take a random sample"
        )


def _text(data: bytes, expected: Sequence[str], choose: _Choose) -> _TextTable:
    stream = ByteStream(io.BytesIO(data))
    start = run_to_end(detect(stream, "", expected, any_header=True))
    if start is None:
        raise UserError("the file is empty, or ends before its first record")
    layout = start.layout
    if layout is None:
        raise UserError(start.refusal)
    is_array = layout.framing == "array"
    if is_array and data.lstrip().startswith(b"[") and not data.rstrip().endswith(b"]"):
        raise UserError("this is not a valid JSON array: it does not end with its closing bracket")
    if layout.dialect:
        layout = replace(layout, dialect=replace(layout.dialect, trust_quotes=True))

    def chunks() -> Iterable[Chunk]:
        for framed in frame(stream, "", layout, start.cursor, LastRecord.TAKE, expected):
            yield from framed.chunks if framed else ()

    names = layout.dialect.columns if layout.dialect else _json_names(chunks())
    return names, *_parse(chunks(), choose(names), "element" if is_array else "line")


def _json_names(chunks: Iterable[Chunk]) -> list[str]:
    names: dict[str, None] = {}
    rows = 0
    for chunk in chunks:
        lines = chunk.data.split(b"\n") if isinstance(chunk, TextChunk) else []
        for line in filter(bytes.strip, lines):
            names.update(dict.fromkeys(_member_names(loaded(line))))
            _check_rows(rows := rows + 1)
            if len(names) > MAX_COLUMNS:
                raise UserError(
                    f"the file has more fields than the limit of {MAX_COLUMNS:,}: "
                    "write one object for each row"
                )
    return list(names)


def _member_names(value: object, prefix: str = "") -> Iterator[str]:
    if isinstance(value, dict) and prefix.count(".") < MAX_FIELD_DEPTH:
        yield from (prefix + key for key in value)
        for key, member in value.items():
            yield from _member_names(member, f"{prefix}{key}.")


def _parse(
    chunks: Iterable[Chunk], names: Sequence[str], unit: str
) -> tuple[dict[str, pl.Series], Array]:
    """These columns of all chunks, and each row's line. The earliest fault is raised."""
    columns = {name: null_column(0) for name in names}
    lines = np.empty(0, dtype=np.int64)
    faults: list[tuple[int, str]] = []
    for chunk in chunks:
        if isinstance(chunk, Reject):  # It follows the chunk that it was taken out of.
            faults.append((chunk.line, chunk.detail))
        elif faults:
            break
        elif isinstance(chunk, TextChunk):
            if dialect := chunk.dialect:
                indexes = {name: dialect.columns.index(name) for name in names}
                records = read_rows(chunk.data, dialect, indexes)
            else:
                records = read_json(chunk.data, names or [LINE], None)
            firsts = [(int(fault.rows[0]), fault) for fault in records.faults if len(fault.rows)]
            faults += [(chunk.first_line + at, fault.explain(at)) for at, fault in firsts]
            for name, column in columns.items():
                column.append(records.columns[name])
            lines = np.concatenate([lines, records.indexes + chunk.first_line])
            _check_rows(len(lines))
    if faults:
        line, detail = min(faults)
        raise UserError(f"{unit} {line}: {detail}")
    return columns, lines


def _parquet(stream: ByteStream, choose: _Choose) -> _TextTable:
    rows = count_rows(stream)
    _check_rows(rows)
    with scan_parquet(stream) as table:
        stored = table.collect_schema().names()
        chosen = table.select(pl.nth([stored.index(name) for name in choose(stored)])).collect()
    return _from_columns(stored, chosen, np.arange(1, rows + 1))


def _frame(frame: Frame, choose: _Choose) -> _TextTable:
    chosen = next(frame.slices(choose(frame.columns), MAX_TABLE_ROWS + 1))
    _check_rows(chosen.height)
    return _from_columns(frame.columns, chosen, np.arange(chosen.height))


def _from_columns(names: Sequence[str], chosen: pl.DataFrame, lines: Array) -> _TextTable:
    columns = {name: as_text(column) for name, column in flattened(chosen)}
    return list(dict.fromkeys([*names, *columns])), columns, lines


def _workbook(data: bytes, expected: Sequence[str], choose: _Choose) -> _TextTable:
    from monitor.events.formats.workbooks import read_workbook  # Slow to import, and seldom needed.

    names, cells, header_row = read_workbook(data, expected, MAX_TABLE_BYTES)
    filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    rows = filled.arg_true().to_numpy().astype(np.int64)
    columns = {name: cells.to_series(names.index(name))[rows] for name in choose(names)}
    return names, columns, rows + header_row + 1
