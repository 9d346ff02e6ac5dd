"""Reading files from their start with no positions, for commands that have no database."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing

from monitor.errors import UserError
from monitor.events.batch import Chunk, Reject, text_size
from monitor.events.decoder import event_fields
from monitor.events.formats.framing import LastRecord
from monitor.events.formats.reading import read_chunks
from monitor.events.reasons import Reason
from monitor.events.rejects import excerpt
from monitor.events.schema import EventSchema
from monitor.sources.file.content import FileChangedError, open_content
from monitor.sources.file.listing import Listing, status_of
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.protocol import NothingToReadError, Probe

# A probe is a sample, which has to be quick however many files there are.
_PROBED_FILES = 200
_PROBED_BYTES = 10 << 20


def matching_files(folder: str, path: str) -> list[str]:
    """The files that a glob names, in order of name. A file with several names comes once."""
    listing = Listing(folder, path)
    named = sorted(path for path, rotated in listing.paths().items() if not rotated)
    try:
        for error in listing.errors.values():
            raise error
        statuses = {path: status_of(path) for path in named}
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
    return sorted({status.identity: path for path, status in statuses.items() if status}.values())


def read_files(
    path_or_glob: str | os.PathLike[str],
    schema: EventSchema | None,
    seen: set[str] | None = None,
    also: Sequence[str] = (),
) -> Iterator[Chunk]:
    """Every record of every file named. A file that cannot be read to its end is a UserError.

    Files in `seen` are passed over, and the others are added to it. `also` names columns to
    keep besides the schema's.
    """
    seen = set() if seen is None else seen
    written = os.fspath(path_or_glob)
    paths = matching_files(os.getcwd(), written)
    if not paths:
        if os.path.exists(written) and not os.path.isdir(written):
            raise UserError(f"{written} is a pipe or a device: save the events to a file first")
        fix = _advise_deeper(os.getcwd(), written)
        raise UserError(f"no file matches {written!r}" + (f": {fix}" if fix else ""))
    for path in sorted(set(paths) - seen):
        seen.add(path)
        name = path if os.path.isabs(os.path.expanduser(written)) else os.path.relpath(path)
        try:
            with closing(open_content(path)) as content:
                yield from read_chunks(content, name, event_fields(schema), also=also)
        except OSError as error:
            raise UserError(f"cannot read {name}: {error.strerror}") from None
        except (UserError, FileChangedError) as error:
            raise UserError(f"{name}: {error}") from None


def probe_files(config: FileSourceConfig, schema: EventSchema | None) -> Probe:
    """The first chunk of each of the newest files. Without a schema, every column is kept."""
    paths = matching_files(config.folder, config.path)
    statuses = {path: status for path in paths if (status := status_of(path))}
    if not statuses:
        raise no_match(config)
    chunks: list[Chunk] = []
    fields, last = event_fields(schema), LastRecord.TAKE_IF_WHOLE
    for path in sorted(statuses, key=lambda path: -statuses[path].modified)[:_PROBED_FILES]:
        name = config.name_of(path)
        try:
            with closing(open_content(path)) as content:
                for chunk in read_chunks(content, name, fields, config.format, last):
                    chunks.append(chunk)
                    if not isinstance(chunk, Reject):
                        break
        except (UserError, OSError, FileChangedError) as error:
            chunks.append(unreadable(name, error))
        if text_size(chunks) > _PROBED_BYTES:
            break
    files = "1 file" if len(statuses) == 1 else f"{len(statuses):,} files"
    return Probe(f"{files}, {sum(status.size for status in statuses.values()):,} bytes", chunks)


def no_match(config: FileSourceConfig) -> UserError:
    where = "" if config.is_absolute else f" in {config.folder}"
    fix = _advise_deeper(config.folder, config.path) or "correct the path"
    return NothingToReadError(f"no file matches {config.path!r}{where}: {fix}")


def _advise_deeper(folder: str, path: str) -> str | None:
    """If the path is a folder, or has wildcards in its last part, and misses files further down."""
    start, name = os.path.split(path)
    if os.path.isdir(os.path.join(folder, os.path.expanduser(path))):
        deeper = os.path.join(path, "**")
    elif start and "*" in name and "**" not in path:
        deeper = os.path.join(start, "**", name)
    else:
        return None
    return (
        f"the files are in subfolders, so write {deeper!r}"
        if Listing(folder, deeper).paths()
        else None
    )


def unreadable(name: str, error: Exception) -> Reject:
    """The one reject that stands for a file that cannot be read."""
    cause = error.strerror if isinstance(error, OSError) else None
    detail = f"the file is not read: {cause or error}"
    return Reject(Reason.UNREADABLE.value, excerpt(name), "", excerpt(detail))
