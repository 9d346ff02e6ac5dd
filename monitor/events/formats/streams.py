"""A stream of bytes that can be read at any offset, decompressed if it is gzip."""

import zlib
from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol, TypeVar

from monitor.errors import UserError

T = TypeVar("T")
Pausable = Generator[None, None, T]
"""Work that may take long. It yields now and then, so that the daemon can stop meanwhile."""

GZIP_MAGIC = b"\x1f\x8b"
LOOK_BACK = 1024
"""The bytes before the latest read that stay at hand without decompressing again."""
_INPUT_BLOCK = 1 << 16
_OUTPUT_BLOCK = 1 << 20  # Bounds the memory of one step, since gzip can expand a thousandfold.
_BYTES_BETWEEN_PAUSES = 16 << 20  # A fraction of a second of decompressing.


def run_to_end(work: Pausable[T]) -> T:
    """Do the work without a pause."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value


class RawBytes(Protocol):
    """Bytes as they are stored. More may be appended between two calls."""

    def size(self) -> int: ...

    def read_at(self, offset: int, size: int) -> bytes: ...

    def polars_source(self) -> str | bytes:
        """The same bytes in a form that Polars can scan."""


@dataclass(frozen=True, slots=True)
class BytesInMemory:
    """`RawBytes` that are all at hand."""

    data: bytes

    def size(self) -> int:
        return len(self.data)

    def read_at(self, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]

    def polars_source(self) -> bytes:
        return self.data


class ByteStream:
    """Raw bytes after decompression. Their first bytes tell whether they are compressed."""

    def __init__(self, raw: RawBytes) -> None:
        self.raw = raw
        self.gzip = GzipReader(raw) if raw.read_at(0, len(GZIP_MAGIC)) == GZIP_MAGIC else None

    def read(self, offset: int, size: int) -> Pausable[bytes]:
        """Gives fewer than `size` bytes only at the present end."""
        if self.gzip:
            return (yield from self.gzip.read(offset, size))
        return self.raw.read_at(offset, size)

    @property
    def damage(self) -> str | None:
        """Why nothing can be read past some point, if a read has reached that point."""
        cause = self.gzip and self.gzip.error
        return f"it is a damaged gzip file ({cause})" if cause else None

    @property
    def is_cut_short(self) -> bool:
        """Whether the latest read ended in the middle of compressed data."""
        return self.gzip is not None and not self.gzip.is_between_members

    def check_intact(self, must_be_complete: bool) -> None:
        """After a read to the end, raise UserError if the compressed data was not all there."""
        if self.damage:
            raise UserError(f"{self.damage}: restore it")
        if must_be_complete and self.is_cut_short:
            raise UserError("it is a gzip file that ends too early: let its writer finish")


class GzipReader:
    """Decompresses forwards, and holds only the latest read. Going further back starts over.

    The `gzip` module cannot do this job: it raises at the end of a file that is still being
    written, and gives no way to pause.
    """

    def __init__(self, raw: RawBytes) -> None:
        self._raw = raw
        self._rewind()

    def _rewind(self) -> None:
        self.bytes_in = self.bytes_out = 0
        self.error: str | None = None
        self._member: zlib._Decompress | None = None
        self._input = self._last_input = b""
        self._held = bytearray()

    @property
    def is_between_members(self) -> bool:
        return self._member is None and not self._input

    def can_continue(self) -> bool:
        """False if the raw bytes that were read last have been overwritten since."""
        last = self._last_input
        is_same = self._raw.read_at(self.bytes_in - len(last), len(last)) == last
        return bool(last) and is_same and not self.error

    def read(self, offset: int, size: int) -> Pausable[bytes]:
        if offset < self.bytes_out - len(self._held):
            self._rewind()
        paused_at = self.bytes_out
        while self.bytes_out < offset + size and (block := self._next_block()) is not None:
            self._held += block
            self.bytes_out += len(block)
            wanted = max(0, self.bytes_out - offset) + LOOK_BACK
            del self._held[: max(0, len(self._held) - wanted)]
            if not block or self.bytes_out - paused_at > _BYTES_BETWEEN_PAUSES:
                paused_at = self.bytes_out
                yield
        start = offset - (self.bytes_out - len(self._held))
        with memoryview(self._held) as held:
            return bytes(held[start : start + size])

    def _next_block(self) -> bytes | None:
        """The next output, which may be empty. None at the present end."""
        if self.error:
            return None
        fresh = b""
        if not self._input and (fresh := self._raw.read_at(self.bytes_in, _INPUT_BLOCK)):
            self._input, self._last_input = fresh, (self._last_input + fresh)[-LOOK_BACK:]
            self.bytes_in += len(fresh)
        if self._member is None:
            self._input = self._input.lstrip(b"\0")  # Archivers pad after a member.
            if not self._input:
                return b"" if fresh else None
            self._member = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        had_input = bool(self._input)
        try:
            block = self._member.decompress(self._input, _OUTPUT_BLOCK)
        except zlib.error as error:
            self.error = str(error).rpartition(": ")[2]
            return None
        if self._member.eof:
            self._input, self._member = self._member.unused_data, None
        else:
            self._input = self._member.unconsumed_tail
        return block if block or had_input else None
