"""Looking for the content of a file that was renamed, compressed, or copied and truncated."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from monitor.errors import UserError
from monitor.sources.file.content import Steps
from monitor.sources.file.listing import may_open, stamp_of
from monitor.sources.file.marks import Likeness, extend_marks, likeness
from monitor.sources.file.piece import Cursor
from monitor.sources.file.position import Position, lead_of
from monitor.sources.file.state import Tail
from monitor.sources.file.tracking import Tracked
from monitor.sources.protocol import Gap

_CLOCK_SLACK_NS = 60 * 10**9
_MAX_SUBFOLDERS = 100
_KEPT_GONE = 1_000
_KEEP_GONE_FOR = 86_400


def recover(tail: Tail) -> Steps[None]:
    """Give each lost position the file that now holds its content, or record that none does."""
    positions, tracker = tail.ledger.positions, tail.tracker
    for file in tracker.files.values():
        if file.copy_of in tail.lost:
            file.not_before = 0
            tracker.changed.add(file)
    candidates: defaultdict[str, list[Tracked]] = defaultdict(list)
    for file in [*(file for file in tracker.changed if file.key is None), *_neighbours(tail)]:
        # A file that cannot be read is reported in its own turn, if the glob names it.
        with contextlib.suppress(UserError, OSError), tracker.opened(file) as content:
            if opening := (yield from tail.opening(file, content)):
                candidates[opening.lead].append(file)
        yield

    longest_first = sorted(tail.lost, key=lambda key: (-positions[key].cursor.offset, key))
    for wanted in (Likeness.CONTINUES, Likeness.SHORTER):
        for key in longest_first:
            if key in tail.lost and (wanted is Likeness.CONTINUES or _truncated(tail, key)):
                yield from _adopt(tail, key, candidates[lead_of(key)], wanted)
    fresh = {tail.name(file.path) for file in tracker.files.values() if file.key is None}
    for key in sorted(tail.lost):
        _give_up(tail, key, fresh)
    tail.lost.clear()
    _forget_old(tail)


def _adopt(tail: Tail, key: str, candidates: list[Tracked], wanted: Likeness) -> Steps[None]:
    position = tail.ledger.positions[key]

    def rank(file: Tracked) -> tuple[bool, bool, int]:
        is_same = file.stamp.identity[1] == position.inode
        return not is_same, file.path.endswith(".gz"), file.stamp.modified

    for file in sorted(candidates, key=rank):
        if file.key is not None or (wanted is Likeness.SHORTER and not _may_lag(file, position)):
            continue
        with tail.tracker.opened(file) as content:
            if (yield from likeness(content, position)) is not wanted:
                continue
            if wanted is Likeness.SHORTER:
                length = yield from content.length()
                marks = yield from extend_marks(content, position, length)
                cursor = Cursor(length, position.cursor.line)
                position = replace(position, cursor=cursor, marks=marks, unread=0)
        if not file.listed:
            file.home = tail.path(position.home)
        tail.bind(tail.tracker.add(file), key)
        tail.ledger.put(key, tail.located(position, file))
        return


def _truncated(tail: Tail, key: str) -> bool:
    position = tail.ledger.positions[key]
    stamp = stamp_of(tail.path(position.path)) if position.path == position.home else None
    return stamp is not None and stamp.identity[1] == position.inode


def _may_lag(file: Tracked, position: Position) -> bool:
    """Lines that were read between copytruncate's copy and its truncation are in no file."""
    is_recent = file.stamp.modified >= position.modified - _CLOCK_SLACK_NS
    return is_recent and file.stamp.identity[1] != position.inode


def _neighbours(tail: Tail) -> Iterator[Tracked]:
    """Untracked files, beside a lost one or one folder down, with its inode or a name like its."""
    by_folder: defaultdict[str, list[Position]] = defaultdict(list)
    for key in tail.lost:
        position = tail.ledger.positions[key]
        by_folder[os.path.dirname(tail.path(position.home))].append(position)
    seen = set(tail.tracker.files)
    for folder, lost in by_folder.items():
        inodes = {position.inode for position in lost}
        stems = tuple({os.path.basename(position.home).split(".")[0] for position in lost})
        since = min(position.modified for position in lost) - _CLOCK_SLACK_NS
        for entry in _entries(folder, depth=1):
            with contextlib.suppress(OSError):
                is_likely = entry.inode() in inodes or entry.name.startswith(stems)
                stamp = stamp_of(entry.path) if is_likely else None
                if stamp and stamp.identity not in seen and stamp.modified >= since:
                    seen.add(stamp.identity)
                    yield Tracked(entry.path, entry.path, stamp, listed=False)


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


def _give_up(tail: Tail, key: str, fresh: set[str]) -> None:
    position = tail.ledger.positions[key]
    line = f"{position.cursor.line - 1:,}"
    if position.unread:
        fate = f"went away with at least {position.unread:,} bytes unread after line {line}"
        tail.gaps.append(Gap(f"{position.home} {fate}"))
    elif position.path == position.home and position.home in fresh:
        tail.gaps.append(
            Gap(
                f"{position.home} was truncated or replaced, and no copy of it was found. Anything "
                f"that followed line {line} is lost, and what it holds now is read as a new file"
            )
        )
    tail.ledger.put(key, replace(position, gone=int(tail.clock()), unread=0))


def _forget_old(tail: Tail) -> None:
    """A content that has gone may come back, as from an archive, so the latest are kept."""
    copied = {file.copy_of for file in tail.tracker.files.values()}
    gone = [
        (position.gone, key)
        for key, position in tail.ledger.positions.items()
        if position.gone is not None and key not in copied and key not in tail.holders
    ]
    for since, key in sorted(gone)[:-_KEPT_GONE]:
        if since < tail.clock() - _KEEP_GONE_FOR:
            tail.ledger.put(key, None)
