"""Standard input, where a command takes a file."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from monitor.errors import UserError
from monitor.events.batch import Chunk
from monitor.events.formats.reading import read_chunks
from monitor.events.formats.streams import ByteStream
from monitor.events.formats.tables import errors_naming

DASH = "-"
_NAME = "standard input"


class StandardInput:
    """All that it held. This can be opened as a path is, and as text it is its name in messages."""

    def __init__(self, copy: BinaryIO) -> None:
        self._copy = copy

    def __str__(self) -> str:
        return _NAME

    def __fspath__(self) -> str:
        self._copy.seek(0)  # Some systems open this path at the descriptor's offset.
        return f"/dev/fd/{self._copy.fileno()}"

    def chunks(self, fields: Sequence[str], also: Sequence[str]) -> Iterator[Chunk]:
        """Every record, as `read_chunks` gives them."""
        with errors_naming(_NAME):
            yield from read_chunks(ByteStream(self._copy), _NAME, fields, also=also)


@contextmanager
def standard_input() -> Iterator[StandardInput]:
    """Read it to its end, into a file without a name: Parquet cannot be read from the front."""
    if sys.stdin is None or sys.stdin.isatty():
        state = "closed" if sys.stdin is None else "a terminal"
        raise UserError(f"{DASH} stands for {_NAME}, which is {state}: pipe a file in, or name one")
    with tempfile.TemporaryFile(buffering=0) as copy:
        try:
            with open(copy.fileno(), "wb", closefd=False) as writer:
                shutil.copyfileobj(sys.stdin.buffer, writer)
        except OSError as error:
            raise UserError(
                f"cannot copy {_NAME} to {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for it, or name a file"
            ) from None
        if not copy.tell():
            raise UserError(f"{_NAME} is empty: check the command that writes to it")
        yield StandardInput(copy)
