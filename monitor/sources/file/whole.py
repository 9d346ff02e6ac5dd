"""Reading files from start to end with no positions, for commands that have no database."""

import os
from collections.abc import Iterator
from contextlib import closing

from monitor.errors import UserError
from monitor.events.batch import Chunk
from monitor.events.schema import EventSchema
from monitor.sources.file.content import GzipContent, finish, open_content
from monitor.sources.file.framing import frame
from monitor.sources.file.layout import examine
from monitor.sources.file.listing import Listing, stamp_of
from monitor.sources.file.parquet import has_footer
from monitor.sources.file.piece import Cursor, Ending
from monitor.sources.file.settings import FileFormat


def matching_files(folder: str, path: str) -> list[str]:
    """In order of name, and a file with several names once."""
    listing = Listing(folder, path)
    named = sorted(path for path, rotated in listing.paths().items() if not rotated)
    try:
        for error in listing.errors.values():
            raise error
        stamps = {path: stamp_of(path) for path in named}
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
    return sorted({stamp.identity: path for path, stamp in stamps.items() if stamp}.values())


def read_file(
    path: str,
    name: str,
    schema: EventSchema | None,
    stated: FileFormat | None = None,
    ending: Ending = Ending.TAKE,
) -> Iterator[Chunk]:
    """Raises UserError or OSError, without the file's name, where it can go no further."""
    with closing(open_content(path)) as content:
        opening = finish(examine(content, os.path.basename(path), schema, stated, final=True))
        if opening:
            if opening.layout is None:
                raise UserError(opening.refusal)
            if opening.layout.framing == "parquet" and not has_footer(content):
                raise UserError("it is a Parquet file without its footer: let its writer finish")
            cursor = Cursor(opening.start, opening.line)
            for found in frame(content, name, opening.layout, cursor, ending, schema):
                yield from found.chunks if found else ()
        if content.damage:
            raise UserError(f"it is a damaged gzip file ({content.damage}): restore it")
        if isinstance(content, GzipContent) and not content.complete and ending is Ending.TAKE:
            raise UserError("it is a gzip file that ends too early: let its writer finish")
