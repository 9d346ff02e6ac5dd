"""A file's content: its bytes after decompression, and without a leading run of NULs."""

import errno
import os
from dataclasses import dataclass
from hashlib import blake2b

from monitor.events.formats.streams import ByteStream, Pausable

# Stored checksums cover this many bytes, so neither can change.
_CHECKSUM_BYTES = 1024
_FILE_SAMPLE_BYTES = 1 << 16
_BLOCK = 1 << 20  # What is read between two pauses.


class FileChangedError(Exception):
    """The file changed under the reader, so what was just read must be dropped."""

    def __str__(self) -> str:
        return "it was replaced or truncated while it was being read"


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=6).hexdigest()


@dataclass(frozen=True, slots=True)
class _OpenFile:
    """`RawBytes` by descriptor, so that a rename cannot put another file in their place."""

    descriptor: int

    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def read_at(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def polars_source(self) -> str:
        return f"/dev/fd/{self.descriptor}"


class Content(ByteStream):
    """The stream of an open file.

    A writer that lacks O_APPEND keeps its offset through a truncation, which leaves a hole of
    NULs at the start. Offsets count from the end of that hole, so a copy without it is equal.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__(_OpenFile(descriptor))
        self.descriptor = descriptor
        self._hole: int | None = None

    def read(self, offset: int, size: int) -> Pausable[bytes]:
        if self._hole is None:
            self._hole = yield from self._skip_nuls()
        if self._hole is None:
            return b""
        data = yield from super().read(self._hole + offset, size)
        if not offset and data.startswith(b"\0"):
            raise FileChangedError  # The hole has grown since it was measured.
        return data

    def checksum(self, offset: int) -> Pausable[str | None]:
        """The digest of the bytes just before the offset; None if the content is shorter."""
        size = min(offset, _CHECKSUM_BYTES)
        data = yield from self.read(offset - size, size)
        return digest(data) if len(data) == size else None

    def file_checksum(self) -> str:
        """The size and a digest of three samples. It knows a gzip file without unpacking it."""
        size = self.raw.size()
        offsets = sorted({0, size // 2, max(0, size - _FILE_SAMPLE_BYTES)})
        samples = b"".join(self.raw.read_at(offset, _FILE_SAMPLE_BYTES) for offset in offsets)
        return f"{size}:{digest(samples)}"

    def length(self) -> Pausable[int]:
        yield from self.read(1 << 62 if self.gzip else 0, 1)  # gzip must be read to its end.
        end = self.gzip.bytes_out if self.gzip else self.raw.size()
        return 0 if self._hole is None else max(0, end - self._hole)

    def raw_offset(self, offset: int) -> int:
        """About how many of the file's bytes on disk lie before an offset that was just read."""
        return self.gzip.bytes_in if self.gzip else (self._hole or 0) + offset

    def refreshed(self) -> "Content":
        """The same open file, with nothing remembered that a rewrite may have made untrue."""
        return self if self.gzip and self.gzip.can_continue() else Content(self.descriptor)

    def close(self) -> None:
        os.close(self.descriptor)

    def _skip_nuls(self) -> Pausable[int | None]:
        """The offset of the first byte that is not NUL, if there is one."""
        offset, size = 0, 1
        try:
            offset = 0 if self.gzip else os.lseek(self.descriptor, 0, os.SEEK_DATA)
        except OSError as error:
            if error.errno not in (errno.ENXIO, errno.EINVAL):  # All hole, or holes are not known.
                raise
        while block := (yield from super().read(offset, size)):
            if block != bytes(len(block)):
                return offset + len(block) - len(block.lstrip(b"\0"))
            offset, size = offset + len(block), _BLOCK
            yield
        return None


def open_content(path: str) -> Content:
    # Without O_NONBLOCK, a named pipe that took the file's place would hang the call.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return Content(descriptor)
    except OSError:
        os.close(descriptor)
        raise


def compare(first: Content, second: Content) -> Pausable[int | None]:
    """1 if `first` extends `second`, -1 for the reverse, 0 if they are equal, and else None."""
    offset = 0
    while True:
        left = yield from first.read(offset, _BLOCK)
        right = yield from second.read(offset, _BLOCK)
        if not (left.startswith(right) or right.startswith(left)):
            return None
        if len(left) < _BLOCK or len(right) < _BLOCK:
            return (len(left) > len(right)) - (len(left) < len(right))
        offset += _BLOCK
        yield
