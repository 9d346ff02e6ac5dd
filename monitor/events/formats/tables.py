"""Headers of event files, and small files read whole: references and audit files."""

import gzip
import io
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from monitor.errors import UserError
from monitor.events.batch import MAX_RECORD_BYTES
from monitor.events.columns import as_text, leads_to, matching
from monitor.events.fields.wanted import wanted_fields
from monitor.events.formats import json_syntax
from monitor.events.formats.encodings import decode_text
from monitor.events.formats.headers import (
    MAX_COLUMNS,
    MAX_HEADER_LINE,
    Header,
    check_unambiguous,
    locate,
)
from monitor.events.formats.json_records import field_names, read_json
from monitor.events.formats.records import Records
from monitor.events.formats.table_records import read_rows
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema
from monitor.quantifiers.sample import Array

__all__ = ["LINE", "Header", "find_header", "read_table"]

LINE = "#line"
"""The column of `read_table` that holds each row's line or row number, from 1."""
MAX_TABLE_ROWS = 1_000_000
MAX_TABLE_BYTES = 256 << 20

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_Table = tuple[Sequence[str], dict[int, pl.Series], Array]
"""The columns' names, the values of those that were asked for, and the line numbers."""
_Choose = Callable[[Sequence[str]], list[int]]


def find_header(head: bytes, schema: EventSchema | None, complete: bool) -> Header | None:
    """The header in a delimited file's first bytes. None: it may be in bytes yet to come."""
    enough = complete or head.count(b"\n") >= MAX_HEADER_LINE or len(head) > MAX_RECORD_BYTES
    expected = wanted_fields(schema) if schema else set()
    found = locate(head if complete else head[: head.rfind(b"\n") + 1], expected)
    if found and (enough or found[1] >= 2):
        check_unambiguous(found[0].dialect.columns, expected)
        return found[0]
    if not enough:
        return None
    raise _no_header(head, f"{schema.fields.time},{schema.fields.score}" if schema else "ts,score")


def _no_header(head: bytes, example: str) -> UserError:
    if b"\0" in head[:1000]:
        return UserError("this is not UTF-8 text: save it as UTF-8")
    first = head.strip()[:200].partition(b"\n")[0].decode(errors="replace")
    return UserError(
        f"there is no header in the first {MAX_HEADER_LINE} lines, which begin {shown(first)}: "
        f'add a line that names the columns, as in "{example}"'
    )


def read_table(
    path: Path | str, expected: Collection[str] = (), only_expected: bool = False
) -> pl.DataFrame:
    """A whole file as text columns, null where empty, and the column LINE.

    The `expected` names find the header, and a column that is one of them but for case or spacing
    is renamed to it. With `only_expected` the other columns are all null, which saves time.
    Nested values appear as JSON, and an object's members also under dotted names.
    """

    def choose(names: Sequence[str]) -> list[int]:
        check_unambiguous(names, expected)
        return [
            at for at, name in enumerate(names) if not only_expected or leads_to(name, expected)
        ]

    try:
        data = _read_bytes(Path(path))
        if data.startswith(b"PAR1"):
            names, columns, lines = _parquet(data, choose)
        elif data.startswith(_WORKBOOK_STARTS):
            names, columns, lines = _workbook(data, expected, choose)
        else:
            text = _as_utf8(data)
            is_json = text.lstrip().startswith((b"{", b"[")) and not _is_title(text)
            names, columns, lines = (
                _json(text, choose) if is_json else _delimited(text, expected, choose)
            )
        _check_rows(len(lines))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None

    renamed = {found[0]: name for name in expected if (found := matching(names, name))}
    frame = {LINE: pl.Series(lines, dtype=pl.Int64)}
    for at, name in enumerate(names):
        column = columns.get(at, pl.Series(dtype=pl.String).extend_constant(None, len(lines)))
        if name:
            frame.setdefault(renamed.get(name, name), column.alias("").replace("", None))
    return pl.DataFrame(frame).select(pl.exclude(LINE), LINE)


def _is_title(text: bytes) -> bool:
    """Such as "[draft] scores", as against the start of a JSON array."""
    start = text[:1000].lstrip()
    return start.startswith(b"[") and start[1:].lstrip()[:1] not in (b"{", b"[", b"]")


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TABLE_BYTES + 1)
        if data.startswith(b"\x1f\x8b") and len(data) <= MAX_TABLE_BYTES:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_TABLE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_TABLE_BYTES:
        raise UserError(
            f"the file is larger than the limit of {MAX_TABLE_BYTES >> 20} MiB: "
            "leave out the columns that are not needed, or take a random sample of the rows"
        )
    return data


def _as_utf8(data: bytes) -> bytes:
    text = decode_text(data)
    if text is None:
        raise UserError(
            "this is not text in UTF-8, UTF-16 or Windows-1252: save it as CSV in UTF-8"
        )
    if not text.strip():
        raise UserError("the file is empty")
    return text.encode()


def _check_rows(rows: int) -> None:
    if rows > MAX_TABLE_ROWS:
        raise UserError(
            f"the file has more rows than the limit of {MAX_TABLE_ROWS:,}: take a random sample"
        )


def _delimited(text: bytes, expected: Collection[str], choose: _Choose) -> _Table:
    found = locate(text[: 2 * MAX_RECORD_BYTES], expected)
    if found is None:
        raise _no_header(text, ",".join(list(expected)[:2]) or "label,score")
    header = found[0]
    names = header.dialect.columns
    _check_rows(text.count(b"\n") // 10)  # before any work; the exact count comes later
    records = read_rows(text[header.end :], header.dialect, {str(at): at for at in choose(names)})
    _raise_first_fault(records, "line", header.lines + 1)
    columns = {int(at): column for at, column in records.columns.items()}
    return names, columns, records.indexes + header.lines + 1


def _json(text: bytes, choose: _Choose) -> _Table:
    unit = "line"
    if text.lstrip().startswith(b"["):
        try:
            elements = orjson.loads(json_syntax.mend(text))
            text, unit = b"\n".join(map(orjson.dumps, elements)), "element"
        except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
            raise UserError(f"this is not a valid JSON array: {error}") from None
    _check_rows(text.count(b"\n") // 2)
    found: dict[str, None] = {}
    for line in text.split(b"\n"):
        found.update(dict.fromkeys(field_names(line, parents=True)))
        if len(found) > MAX_COLUMNS:
            raise UserError(
                f"the file has more fields than the limit of {MAX_COLUMNS:,}: "
                "write one object for each row"
            )
    names = list(found)
    chosen = choose(names)
    records = read_json(text, [names[at] for at in chosen] or [LINE], None)
    _raise_first_fault(records, unit, 1)
    return names, {at: records.columns[names[at]] for at in chosen}, records.indexes + 1


def _raise_first_fault(records: Records, unit: str, first: int) -> None:
    if faults := [fault for fault in records.faults if len(fault.rows)]:
        fault = min(faults, key=lambda fault: fault.rows[0])
        index = int(fault.rows[0])
        raise UserError(f"{unit} {first + index}: {fault.explain(index)}")


def _parquet(data: bytes, choose: _Choose) -> _Table:
    try:
        scan = pl.scan_parquet(data)
        rows = scan.select(pl.len()).collect().item()
        _check_rows(rows)
        stored = scan.collect_schema().names()
        chosen = [stored[at] for at in choose(stored)]
        frame = pl.read_parquet(data, columns=chosen) if chosen else pl.DataFrame()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise UserError(f"the Parquet file is damaged ({shown(error)}): write it again") from None
    flat = dict(pair for column in frame for pair in _flattened(column.name, column))
    names = list(dict.fromkeys([*stored, *flat]))
    columns = {at: as_text(flat[name]) for at, name in enumerate(names) if name in flat}
    return names, columns, np.arange(1, rows + 1)


def _flattened(name: str, column: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    yield name, column
    if column.dtype == pl.Struct:
        for member in column.struct.unnest():
            yield from _flattened(f"{name}.{member.name}", member)


def _workbook(data: bytes, expected: Collection[str], choose: _Choose) -> _Table:
    from monitor.events.formats.workbooks import (
        read_workbook,  # seldom needed, so not at every start
    )

    names, cells, header_row = read_workbook(data, expected, MAX_TABLE_BYTES)
    filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    rows = filled.arg_true().to_numpy().astype(np.int64)
    return names, {at: cells.to_series(at)[rows] for at in choose(names)}, rows + header_row + 1
