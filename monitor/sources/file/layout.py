"""Telling how a file is written from its first bytes."""

import codecs
import re
from dataclasses import dataclass
from typing import Literal

from monitor.errors import UserError
from monitor.events.batch import MAX_RECORD_BYTES, TableDialect
from monitor.events.decoder import wants
from monitor.events.formats.tables import Header, find_header
from monitor.events.rejects import listed
from monitor.events.schema import EventSchema
from monitor.sources.file.content import Content, Steps, digest
from monitor.sources.file.lines import unify_line_ends
from monitor.sources.file.settings import FileFormat

Framing = Literal["lines", "table", "array", "parquet"]

_HEAD_SIZES = (1 << 16, 2 * MAX_RECORD_BYTES)
_LEAD_BYTES = 256
_JSON_NAME = re.compile(r"\.(?:jsonl?|ndjson)\b", re.IGNORECASE)
_JSON_LINE = re.compile(rb'(?:\A|[\r\n])[ \t]*\{[ \t]*"')
_ARRAY = re.compile(rb"\[\s*(?:[{\]]|null\b)|\{[ \t]*[\r\n]\s*\"")
_ARRAY_THEN_LINES = re.compile(rb"[^\r\n]*\][ \t]*[\r\n]\s*\{")
_GLUED_OBJECTS = re.compile(rb'\{[^\r\n]*?\}[ \t]*\{"\w')
_FIRST_LINE = re.compile(rb"\s*([^\r\n]*)")
_FIRST_ELEMENT = re.compile(rb"[\s\[\]]*([^}]*)")
_UNPACK = "unpack it, or compress it with gzip"
_SAVE_AS_UTF8 = "save it as UTF-8"
_FOREIGN = {
    b"\x28\xb5\x2f\xfd": f"it is compressed with zstd: {_UNPACK}",
    b"BZh9": f"it is compressed with bzip2: {_UNPACK}",
    b"\xfd7zXZ": f"it is compressed with xz: {_UNPACK}",
    b"\x1f\x8b": "it is gzipped twice: unpack it once",
    b"PK\x03\x04": "it is a zip archive or a workbook: unpack it, or save it as CSV",
    codecs.BOM_UTF16_LE: f"it is UTF-16 text: {_SAVE_AS_UTF8}",
    codecs.BOM_UTF16_BE: f"it is UTF-16 text: {_SAVE_AS_UTF8}",
}


@dataclass(frozen=True, slots=True)
class Layout:
    framing: Framing
    dialect: TableDialect | None = None


@dataclass(frozen=True, slots=True)
class Opening:
    """What the start of a file says."""

    layout: Layout | None
    """None for rows without a header; `refusal` then says what was looked for."""
    lead: str
    """A digest up to the first record: equal for a file and its copies."""
    lead_length: int = 0
    start: int = 0
    line: int = 1
    first_record: bytes = b""
    refusal: str = ""


def examine(
    content: Content, name: str, schema: EventSchema | None, stated: FileFormat | None, final: bool
) -> Steps[Opening | None]:
    """None while there is no record. Unless `final`, a first line must be whole to count."""
    opening = None
    for size in _HEAD_SIZES:
        head = yield from content.read(0, size)
        if head.startswith(b"PAR1") or (head and stated == "parquet"):
            return _parquet(content, head)
        for magic, problem in _FOREIGN.items():
            if head.startswith(magic):
                raise UserError(problem)
        is_all = len(head) < size
        opening = _text(head, name, schema, stated, final if is_all else size == _HEAD_SIZES[-1])
        if is_all or (opening and opening.layout):
            break
    if opening is None and len(head) == _HEAD_SIZES[-1]:
        raise UserError(f"its first {len(head):,} bytes hold no record")
    return opening


def _parquet(content: Content, head: bytes) -> Opening:
    if content.compressed:
        raise UserError("it is a gzipped Parquet file: unpack it")
    if not head.startswith(b"PAR1"):
        raise UserError("it is not a Parquet file: change or remove `format`")
    return Opening(Layout("parquet"), digest(content.seal().encode()))


def _text(
    head: bytes, name: str, schema: EventSchema | None, stated: FileFormat | None, final: bool
) -> Opening | None:
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    body = head[start:].lstrip()
    may_be_json = stated not in ("csv", "tsv")
    is_array = _ARRAY.match(body) and not (body[:1] == b"[" and _ARRAY_THEN_LINES.match(body))
    # Objects with nothing between them, as Amazon Data Firehose writes.
    is_glued = b"\n" not in body.rstrip() and _GLUED_OBJECTS.match(body)
    if (is_array or is_glued) and stated in (None, "json"):
        return _opening(head, Layout("array"), start, 1, final)
    if body in (b"", b"[", b"{") or (may_be_json and body.rstrip() in (b"[", b"{")):
        return None
    if stated in ("json", "jsonl") or (may_be_json and body.startswith(b"{")):
        return _opening(head, Layout("lines"), start, 1, final)

    json_line = _JSON_LINE.search(head, start) if may_be_json else None
    end = len(head) if final else max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
    if end <= start:
        return None
    try:
        header = _header(head[start : json_line.end() if json_line else end], schema)
    except UserError as error:
        is_json = json_line or (may_be_json and _JSON_NAME.search(name))
        return _opening(head, Layout("lines") if is_json else None, start, 1, final, str(error))
    layout = Layout("table", header.dialect)
    return _opening(head, layout, start + header.end, header.lines + 1, final)


def _header(head: bytes, schema: EventSchema | None) -> Header:
    lines = unify_line_ends(head, True)
    # Nearly always it is the first line, and weighing a hundred lines is slow for many files.
    first = lines[: lines.find(b"\n") + 1]
    header = (first and find_header(first, schema, False)) or find_header(lines, schema, True)
    columns = header.dialect.columns if header else ()
    if header is None or (schema and not any(wants(schema, column) for column in columns)):
        raise UserError(
            f"none of its columns ({listed(columns)}) is a field of an event: "
            "add a header, or name the columns under `fields`"
        )
    return header


def _opening(
    head: bytes, layout: Layout | None, start: int, line: int, final: bool, refusal: str = ""
) -> Opening | None:
    is_array = layout is not None and layout.framing == "array"
    first = (_FIRST_ELEMENT if is_array else _FIRST_LINE).match(head, start)
    if first is None or not first[1]:
        return None
    if first.end() == len(head) and len(first[1]) < _LEAD_BYTES and not final:
        return None
    length = min(first.end(), first.start(1) + _LEAD_BYTES)
    return Opening(
        layout, digest(head[:length]), length, start, line, first[1][:MAX_RECORD_BYTES], refusal
    )
