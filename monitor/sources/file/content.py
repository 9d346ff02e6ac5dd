"""A file's content: its bytes after decompression, and without a leading run of NULs."""

import errno
import os
import zlib
from collections.abc import Generator
from hashlib import blake2b
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[None, None, T]
"""Work that may take long. It yields now and then, so that the daemon can stop meanwhile."""

WINDOW = 1024
"""A mark is a digest of this many bytes before an offset."""
_BLOCK = 1 << 20
_COMPRESSED_BLOCK = 1 << 16
_BYTES_PER_STEP = 16 << 20
_GZIP_MAGIC = b"\x1f\x8b"


class ChangedError(Exception):
    """Whatever was just read of the file is void."""

    def __str__(self) -> str:
        return "it was replaced or truncated while it was being read"


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=6).hexdigest()


def finish(steps: Steps[T]) -> T:
    """Run the steps without a pause."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value


class Content:
    """An open, uncompressed file.

    A writer that lacks O_APPEND keeps its offset through a truncation, which leaves a hole of
    NULs at the start. Offsets count from the end of that hole, so a copy without it is equal.
    """

    compressed = False
    damage: str | None = None
    """Why nothing can be read past some point."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._base: int | None = None

    def read(self, offset: int, size: int) -> Steps[bytes]:
        """Fewer than `size` bytes only at the present end."""
        if self._base is None:
            self._base = yield from self._skip_nuls()
        if self._base is None:
            return b""
        data = yield from self._read(self._base + offset, size)
        if not offset and data.startswith(b"\0"):
            raise ChangedError  # The hole has grown since it was measured.
        return data

    def mark(self, offset: int) -> Steps[str | None]:
        """The digest of the bytes just before the offset; None if the content is shorter."""
        size = min(offset, WINDOW)
        window = yield from self.read(offset - size, size)
        return digest(window) if len(window) == size else None

    def length(self) -> Steps[int]:
        yield from self.read(0, 1)
        return 0 if self._base is None else max(0, os.fstat(self.descriptor).st_size - self._base)

    def stored_offset(self, offset: int) -> int:
        """About how many of the file's stored bytes lie before an offset that was just read."""
        return (self._base or 0) + offset

    def seal(self) -> str:
        """Tells a file that has not changed at all, without unpacking it."""
        size = os.fstat(self.descriptor).st_size
        edges = (os.pread(self.descriptor, _COMPRESSED_BLOCK, at) for at in _edges(size))
        return f"{size}:{digest(b''.join(edges))}"

    def renewed(self) -> "Content":
        """The same open file, without what is remembered of it if it may have been rewritten."""
        return _content_of(self.descriptor)

    def close(self) -> None:
        os.close(self.descriptor)

    def _read(self, offset: int, size: int) -> Steps[bytes]:
        yield from ()
        return os.pread(self.descriptor, size, offset)

    def _skip_nuls(self) -> Steps[int | None]:
        offset, size = self._first_data(), 1
        while block := (yield from self._read(offset, size)):
            if block != bytes(len(block)):
                return offset + len(block) - len(block.lstrip(b"\0"))
            offset, size = offset + len(block), _BLOCK
            yield
        return None

    def _first_data(self) -> int:
        try:
            return os.lseek(self.descriptor, 0, os.SEEK_DATA)
        except OSError as error:
            if error.errno in (errno.ENXIO, errno.EINVAL):  # All hole, or holes are not known.
                return 0
            raise


class GzipContent(Content):
    """Unpacks forwards, holding only the latest read. Going further back starts over."""

    compressed = True

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor)
        self._rewind()

    @property
    def complete(self) -> bool:
        """Whether the last read reached the end of a member, with nothing after it."""
        return self._inflater is None and not self._input

    def length(self) -> Steps[int]:
        yield from self.read(1 << 62, 1)
        return 0 if self._base is None else self._end - self._base

    def stored_offset(self, offset: int) -> int:
        return self._fed

    def renewed(self) -> Content:
        last = self._last_fed
        is_same = last and os.pread(self.descriptor, len(last), self._fed - len(last)) == last
        return self if is_same and not self.damage else super().renewed()

    def _first_data(self) -> int:
        return 0

    def _rewind(self) -> None:
        self._inflater: zlib._Decompress | None = None
        self._input = self._last_fed = b""
        self._fed = self._end = 0
        self._held = bytearray()
        self.damage = None

    def _read(self, offset: int, size: int) -> Steps[bytes]:
        if offset < self._end - len(self._held):
            self._rewind()
        paused_at = self._end
        while self._end < offset + size and (block := self._inflate()) is not None:
            self._held += block
            self._end += len(block)
            wanted = max(0, self._end - offset) + WINDOW
            del self._held[: max(0, len(self._held) - wanted)]
            if not block or self._end - paused_at > _BYTES_PER_STEP:
                paused_at = self._end
                yield
        start = offset - (self._end - len(self._held))
        with memoryview(self._held) as held:
            return bytes(held[start : start + size])

    def _inflate(self) -> bytes | None:
        """The next piece, which may be empty; None at the present end."""
        if self.damage:
            return None
        fresh = b""
        if not self._input and (fresh := os.pread(self.descriptor, _COMPRESSED_BLOCK, self._fed)):
            self._input, self._last_fed = fresh, (self._last_fed + fresh)[-WINDOW:]
            self._fed += len(fresh)
        if self._inflater is None:
            self._input = self._input.lstrip(b"\0")  # Archivers pad after a member.
            if not self._input:
                return b"" if fresh else None
            self._inflater = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        starved = not self._input
        try:
            block = self._inflater.decompress(self._input, _BLOCK)
        except zlib.error as error:
            self.damage = str(error).rpartition(": ")[2]
            return None
        if self._inflater.eof:
            self._input, self._inflater = self._inflater.unused_data, None
        else:
            self._input = self._inflater.unconsumed_tail
        return None if starved and not block else block


def _edges(size: int) -> list[int]:
    return sorted({0, size // 2, max(0, size - _COMPRESSED_BLOCK)})


def _content_of(descriptor: int) -> Content:
    """The first bytes tell gzip, whatever the file is called."""
    magic = os.pread(descriptor, len(_GZIP_MAGIC), 0)
    return GzipContent(descriptor) if magic == _GZIP_MAGIC else Content(descriptor)


def open_content(path: str) -> Content:
    # Without O_NONBLOCK, a named pipe that took the file's place would hang the call.
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return _content_of(descriptor)
    except OSError:
        os.close(descriptor)
        raise


def compare(first: Content, second: Content) -> Steps[int | None]:
    """If one content begins with all of the other, the sign of first's length less second's."""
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
