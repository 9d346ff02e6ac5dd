"""A request's events on their way to the database, and what became of them."""

import codecs
import hashlib
import io
import re
import secrets
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Self

from monitor.errors import UserError
from monitor.events.batch import TextChunk
from monitor.events.formats.detection import binary_format, detect
from monitor.events.formats.framing import LastRecord
from monitor.events.formats.reading import frame
from monitor.events.formats.streams import ByteStream, run_to_end

MAX_BODY_BYTES, MAX_RECORDS = 10_000_000, 100_000
MAX_LISTED_REJECTS = 10_000  # Explaining one takes far longer than counting an event.
_PLAINLY_LINES = re.compile(rb"\{.*\}\r?\n\{")  # A shortcut: detecting costs as much as decoding.


class TooManyRecordsError(UserError):
    def __init__(self) -> None:
        super().__init__(f"the body has over {MAX_RECORDS:,} records: send it in parts")


class KeyReusedError(UserError):
    def __init__(self) -> None:
        super().__init__(
            "this Idempotency-Key came with another body before, so nothing was stored: "
            "give each batch a key of its own, and repeat a batch byte for byte"
        )


@dataclass(slots=True)
class Receipt:
    """What became of a request's records. It is stored as JSON, so its fields are permanent."""

    accepted: int = 0
    duplicates: int = 0
    skipped: int = 0
    rejected: int = 0
    rejects: list[dict[str, int | str]] = field(default_factory=list)
    replayed: bool = False


@dataclass(eq=False, slots=True)
class Post:
    """One request's records, as JSON Lines."""

    data: bytes
    lines: int
    name: str  # What the places of its rejects call it.
    key: str = ""  # A digest of its `Idempotency-Key`, if it has one,
    digest: str = ""  # and then of its body.
    receipt: Receipt = field(default_factory=Receipt)
    answer: Future[Receipt] = field(default_factory=Future)
    """Gives the receipt after the commit. If it can still be cancelled, nothing will be stored."""

    @classmethod
    def of(cls, body: bytes, key: str | None = None) -> Self:
        """Raises UserError if the body is not text, is empty or has too many records."""
        data = _as_lines(body)
        if (lines := data.count(b"\n")) > MAX_RECORDS:
            raise TooManyRecordsError
        if key is None:
            return cls(data, lines, secrets.token_hex(4))
        return cls(data, lines, key, _digest(key.encode()), _digest(body))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _as_lines(body: bytes) -> bytes:
    """The content tells the form, as a file's does: clients seldom set Content-Type with care."""
    body = body.removeprefix(codecs.BOM_UTF8)
    if _PLAINLY_LINES.match(body):
        return body.rstrip() + b"\n"
    if binary := binary_format(body):
        raise UserError(
            f"the body is {binary} data: send JSON in UTF-8, and for gzip 'Content-Encoding: gzip'"
        )
    if not body or body.isspace():
        raise UserError("the body is empty: send JSON Lines, or a JSON array")
    stream = ByteStream(io.BytesIO(body))
    start = run_to_end(detect(stream, "", (), "json"))
    if not (start and start.layout and start.layout.framing == "array"):
        return body.rstrip() + b"\n"
    pieces = []
    for framed in filter(None, frame(stream, "", start.layout, start.cursor, LastRecord.TAKE, ())):
        if framed.cursor.line - 1 > MAX_RECORDS:
            raise TooManyRecordsError
        pieces += [chunk.data for chunk in framed.chunks if isinstance(chunk, TextChunk)]
    return b"".join(pieces)
