"""A stream of bytes that can be read at any offset, decompressed if it is compressed."""

import os
from collections.abc import Generator
from typing import BinaryIO, TypeVar

from monitor.errors import UserError
from monitor.events.formats.compression import (
    DAMAGE,
    MAGIC_BYTES,
    Compression,
    Decompressor,
    compression_of,
)

T = TypeVar("T")
Pausable = Generator[None, None, T]
"""Work that may take long. It yields now and then, so that the daemon can stop meanwhile."""

_LOOK_BACK = 1024  # Kept from before the latest read, so that its checksum needs no rewind.
_INPUT_BLOCK = 1 << 16  # Small, since zlib copies the unused input at every step.
_OUTPUT_BLOCK = 1 << 20  # Bounds the memory of one step, since data can expand a thousandfold.
_BYTES_BETWEEN_PAUSES = 16 << 20  # A fraction of a second of decompressing.


def run_to_end(work: Pausable[T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def size_of(file: BinaryIO) -> int:
    return file.seek(0, os.SEEK_END)


class ByteStream:
    """The decompressed bytes of any seekable binary file, such as `io.BytesIO`. It may grow."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        compression = compression_of(read_at(file, 0, MAGIC_BYTES))
        self.packed = Unpacker(file, compression) if compression else None

    def read(self, offset: int, size: int) -> Pausable[bytes]:
        """Gives fewer than `size` bytes only at the present end."""
        if self.packed:
            return (yield from self.packed.read(offset, size))
        return read_at(self.file, offset, size)

    @property
    def damage(self) -> str | None:
        """Why nothing can be read past some point, if a read has reached that point."""
        if not (self.packed and self.packed.error):
            return None
        return f"it is a damaged {self.packed.compression.name} file ({self.packed.error})"

    @property
    def is_cut_short(self) -> bool:
        """Whether the latest read ended in the middle of compressed data."""
        return self.packed is not None and not self.packed.is_between_members

    def check_intact(self, must_be_complete: bool) -> None:
        """After a read to the end, raise UserError if the compressed data was not all there."""
        if self.damage:
            raise UserError(f"{self.damage}: restore it")
        if must_be_complete and self.packed and self.is_cut_short:
            name = self.packed.compression.name
            raise UserError(f"it is a {name} file that ends too early: let its writer finish")


class Unpacker:
    """Decompresses forwards, and holds only the latest read. Going further back starts over.

    `gzip.open` and its like cannot do this job: they raise at the end of a file that is still
    being written, and give no way to pause.
    """

    def __init__(self, file: BinaryIO, compression: Compression) -> None:
        self._file, self.compression = file, compression
        self._rewind()

    def _rewind(self) -> None:
        self.bytes_in = self.bytes_out = 0
        self.error: str | None = None
        self._member: Decompressor | None = None
        self._input = self._last_input = b""
        self._held = bytearray()

    @property
    def is_between_members(self) -> bool:
        return self._member is None and not self._input

    def can_continue(self) -> bool:
        """False if the raw bytes that were read last have been overwritten since."""
        last = self._last_input
        is_same = read_at(self._file, self.bytes_in - len(last), len(last)) == last
        return bool(last) and is_same and not self.error

    def read(self, offset: int, size: int) -> Pausable[bytes]:
        if offset < self.bytes_out - len(self._held):
            self._rewind()
        paused_at = self.bytes_out
        while self.bytes_out < offset + size and (block := self._next_block()) is not None:
            self._held += block
            self.bytes_out += len(block)
            wanted = max(0, self.bytes_out - offset) + _LOOK_BACK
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
        is_hungry = not self._input and (self._member is None or self._member.needs_input)
        if is_hungry and (fresh := read_at(self._file, self.bytes_in, _INPUT_BLOCK)):
            self._input, self._last_input = fresh, (self._last_input + fresh)[-_LOOK_BACK:]
            self.bytes_in += len(fresh)
        if self._member is None:
            self._input = self._input.lstrip(b"\0")  # Archivers pad after a member.
            if not self._input:
                return b"" if fresh else None
            self._member = self.compression.decompressor()
        if self._member.needs_input and not self._input:
            return None
        data, self._input = self._input, b""
        try:
            block = self._member.decompress(data, _OUTPUT_BLOCK)
        except DAMAGE as error:
            self.error = str(error).rpartition(": ")[2]
            return None
        if self._member.eof:
            self._input, self._member = self._member.unused_data, None
        return block
