"""Looking for the content of a file that was renamed, compressed, or copied and truncated."""

import contextlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from monitor.errors import UserError
from monitor.events.formats.compression import SUFFIXES
from monitor.events.formats.framing import StreamCursor
from monitor.events.formats.streams import Pausable
from monitor.sources.file.content import ContentMatch
from monitor.sources.file.listing import may_open, status_of
from monitor.sources.file.position import FilePosition, fingerprint_of
from monitor.sources.file.state import TailState, fingerprint
from monitor.sources.file.tracking import TrackedFile
from monitor.sources.protocol import Gap

log = logging.getLogger(__name__)

_CLOCK_SLACK_NS = 60 * 10**9  # A copy may carry a time a little before the original's last write.
_MAX_SUBFOLDERS = 100  # Bounds the search where a log lies in a folder of many folders.
# A file that has gone may come back from an archive. Positions are kept for both of these.
_KEPT_GONE = 1_000
_KEEP_GONE_FOR = 86_400


def recover(tail: TailState) -> Pausable[None]:
    """Give each lost position the file that now holds its content, or record that none does."""
    positions, tracker = tail.ledger.positions, tail.tracker
    for file in tracker.files.values():
        if file.copy_of in tail.lost:
            file.not_before = 0
            tracker.changed.add(file)
    candidates: defaultdict[str, list[TrackedFile]] = defaultdict(list)
    for file in [*(file for file in tracker.changed if file.key is None), *_neighbours(tail)]:
        # A file that cannot be read is reported in its own turn, if the glob names it.
        with contextlib.suppress(UserError, OSError), tracker.opened(file) as content:
            if start := (yield from tail.start_of(file, content)):
                candidates[fingerprint(content, start)].append(file)
        yield

    longest_first = sorted(tail.lost, key=lambda key: (-positions[key].cursor.offset, key))
    for wanted in (ContentMatch.CONTINUES, ContentMatch.SHORTER):
        for key in longest_first:
            if key in tail.lost and (wanted is ContentMatch.CONTINUES or _was_truncated(tail, key)):
                yield from _adopt(tail, key, candidates[fingerprint_of(key)], wanted)
    unknown = (file for file in tracker.files.values() if file.key is None)
    fresh = {tail.config.name_of(file.path): file for file in unknown}
    for key in sorted(tail.lost):
        _give_up(tail, key, fresh)
    tail.lost.clear()
    _forget_old(tail)


def _adopt(
    tail: TailState, key: str, candidates: list[TrackedFile], wanted: ContentMatch
) -> Pausable[None]:
    """Give the position to the likeliest candidate that matches it in the wanted way."""
    position = tail.ledger.positions[key]

    def rank(file: TrackedFile) -> tuple[bool, bool, int]:
        is_same = file.status.inode == position.inode
        return not is_same, file.path.endswith(SUFFIXES), file.status.modified

    for file in sorted(candidates, key=rank):
        is_ruled_out = wanted is ContentMatch.SHORTER and not _may_be_earlier_copy(file, position)
        if file.key is not None or is_ruled_out:
            continue
        with tail.tracker.opened(file) as content:
            if (yield from content.match(position)) is not wanted:
                continue
            if wanted is ContentMatch.SHORTER:
                length = yield from content.length()
                checksums = yield from content.checksums_up_to(position, length)
                cursor = StreamCursor(length, position.cursor.line)
                position = replace(position, cursor=cursor, checksums=checksums, unread=0)
        if not file.listed:
            file.original_path = tail.config.path_of(position.original_path)
        tail.bind(tail.tracker.add(file), key)
        tail.ledger.put(key, tail.located(position, file))
        return


def _was_truncated(tail: TailState, key: str) -> bool:
    position = tail.ledger.positions[key]
    if position.path != position.original_path:
        return False
    status = status_of(tail.config.path_of(position.path))
    return status is not None and status.inode == position.inode


def _may_be_earlier_copy(file: TrackedFile, position: FilePosition) -> bool:
    """copytruncate's copy lacks the lines that were read between the copy and the truncation."""
    is_recent = file.status.modified >= position.modified - _CLOCK_SLACK_NS
    return is_recent and file.status.inode != position.inode


def _neighbours(tail: TailState) -> Iterator[TrackedFile]:
    """Untracked files, beside a lost one or one folder down, with its inode or a name like its."""
    by_folder: defaultdict[str, list[FilePosition]] = defaultdict(list)
    for key in tail.lost:
        position = tail.ledger.positions[key]
        by_folder[os.path.dirname(tail.config.path_of(position.original_path))].append(position)
    seen = set(tail.tracker.files)
    for folder, lost in by_folder.items():
        inodes = {position.inode for position in lost}
        stems = tuple({os.path.basename(position.original_path).split(".")[0] for position in lost})
        since = min(position.modified for position in lost) - _CLOCK_SLACK_NS
        for entry in _entries(folder, depth=1):
            with contextlib.suppress(OSError):
                is_likely = entry.inode() in inodes or entry.name.startswith(stems)
                status = status_of(entry.path) if is_likely else None
                if status and status.identity not in seen and status.modified >= since:
                    seen.add(status.identity)
                    yield TrackedFile(entry.path, entry.path, status, listed=False)


def _entries(folder: str, depth: int) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
    except OSError:
        return []
    found = [entry for name, entry in entries.items() if may_open(name, entries)]
    folders = [entry for entry in found if depth and entry.is_dir(follow_symlinks=False)]
    for entry in folders[:_MAX_SUBFOLDERS]:
        found += _entries(entry.path, depth - 1)
    return found


def _give_up(tail: TailState, key: str, fresh: Mapping[str, TrackedFile]) -> None:
    """Mark a position as gone, with a gap if lines were lost. `fresh` are the unknown files."""
    position = tail.ledger.positions[key]
    name, line = position.original_path, f"{position.cursor.line - 1:,}"
    if position.unread:
        fate = f"went away with at least {position.unread:,} bytes unread after line {line}"
        tail.gaps.append(Gap(f"{name} {fate}"))
    elif tail.editable and name in fresh:
        # Forgotten, so that it is also read again if the edit is undone.
        tail.ledger.put(key, None)
        return
    elif position.path == name and name in fresh:
        _note_replaced(tail, position, fresh[name])
    tail.ledger.put(key, replace(position, gone_since=int(tail.clock()), unread=0))


def _note_replaced(tail: TailState, position: FilePosition, successor: TrackedFile) -> None:
    """It may be an export that was written again, or a log whose last lines were never read."""
    name, status = position.original_path, successor.status
    message = f"{name} was truncated or replaced, no copy of it was found, and it is read as new"
    if not tail.config.deduplicate_for:
        message += (
            ". Events that it held before count twice, unless fields.id and the source's "
            "deduplicate_for are set"
        )
    has_shrunk = status.size < position.cursor.offset and not name.endswith((".gz", ".zst"))
    if has_shrunk and status.inode == position.inode:
        message += (
            f". If it is a log, anything that followed line {position.cursor.line - 1:,} is lost"
        )
    elif tail.config.deduplicate_for:
        log.info("%s. Its events count once, by their ids", message)
        return
    tail.gaps.append(Gap(message))


def _forget_old(tail: TailState) -> None:
    """Drop the positions of files that went long ago, unless a file still repeats them."""
    copied = {file.copy_of for file in tail.tracker.files.values()}
    gone = [
        (position.gone_since, key)
        for key, position in tail.ledger.positions.items()
        if position.gone_since is not None and key not in copied and key not in tail.holders
    ]
    for since, key in sorted(gone)[:-_KEPT_GONE]:
        if since < tail.clock() - _KEEP_GONE_FOR:
            tail.ledger.put(key, None)
