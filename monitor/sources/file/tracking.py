"""The files that a source has its eye on, and the few that it keeps open."""

import heapq
import os
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from monitor.sources.file.content import ChangedError, Content, open_content
from monitor.sources.file.listing import Listing, Stamp, before_rotation, stamp_of

MAX_OPEN_FILES = 32
_BUSY_FOR = 300
"""Seconds after its last change for which a file is looked at in every round."""
_MOST_BUSY = 300
_QUIET_PER_ROUND = 100
_FOLLOW_MOVED_FOR = 60
_FOLLOW_DELETED_FOR = 5


@dataclass(slots=True, eq=False)
class Tracked:
    """A file, whatever it is called at the moment."""

    path: str
    home: str
    """The name under which the glob matched it, before any rotation."""
    stamp: Stamp
    listed: bool = True
    detached_at: float | None = None
    """Since when it is reached only through its descriptor."""
    key: str | None = None
    """The position that it holds."""
    copy_of: str | None = None
    copy_length: int = 0
    not_before: float = 0.0
    """A large copy that is still growing is not compared again until then."""
    unread: int = 0

    @property
    def rotated(self) -> bool:
        return self.path != self.home or self.detached_at is not None


class Tracker:
    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.files: dict[tuple[int, int], Tracked] = {}
        self.rotated_since = 0
        """A file under a rotated name is older than the source unless modified after this."""
        self.changed: set[Tracked] = set()
        self.due: dict[Tracked, float] = {}
        """When to look again at a file, even if it has not changed."""
        self.errors: dict[str, OSError] = {}
        self._paths: dict[str, bool] | None = None
        self._busy: set[Tracked] = set()
        self._quiet: deque[Tracked] = deque()
        self._unseen: list[str] = []
        self._open: OrderedDict[Tracked, Content] = OrderedDict()

    def survey(self, now: float, thorough: bool = False) -> list[Tracked]:
        """Note what has changed, and return the files that are no longer there."""
        paths = self.listing.paths()
        for ripe in [file for file, due in self.due.items() if due <= now]:
            self.changed.add(ripe)
            del self.due[ripe]
        if not thorough and paths is self._paths and self._glance(now):
            return []
        self._unseen, self.errors = [], dict(self.listing.errors)
        present: set[Tracked] = set()
        for path in sorted(paths, key=lambda path: (paths[path], path)):
            stamp = self._stamp(path)
            file = stamp and self.files.get(stamp.identity)
            if stamp is None or (paths[path] and not file and stamp.modified <= self.rotated_since):
                self._unseen.append(path)
            elif file not in present:
                home = before_rotation(path) if paths[path] else path
                file = file or self.add(Tracked(path, home, stamp))
                if file.path != path or not file.listed:
                    self.changed.add(file)
                file.path, file.home, file.listed, file.detached_at = path, home, True, None
                self._note(file, stamp)
                present.add(file)
        lost = [file for file in self.files.values() if file not in present]
        lost = [file for file in lost if not self._follow(file, now)]
        for file in lost:
            self.drop(file)
        newest = heapq.nlargest(_MOST_BUSY, self.files.values(), lambda file: file.stamp.modified)
        self._busy = {file for file in newest if self._is_busy(file, now)}
        self._paths, self._quiet = paths, deque(self.files.values())
        return lost

    def add(self, file: Tracked) -> Tracked:
        self.files[file.stamp.identity] = file
        self.changed.add(file)
        self._paths = None
        return file

    def drop(self, file: Tracked) -> None:
        if self.files.get(file.stamp.identity) is file:
            del self.files[file.stamp.identity]
        self.changed.discard(file)
        self.due.pop(file, None)
        self._paths = None
        self.release([file])

    @contextmanager
    def opened(self, file: Tracked, keep: bool = False) -> Iterator[Content]:
        """With `keep` it stays open, so that it can be read on wherever it is moved."""
        content = self._open.pop(file, None)
        keep = keep or content is not None
        if content is None:
            content = _open(file)
        try:
            content = content.renewed()
            yield content
        finally:
            self._open[file] = content
            keep = keep and self.files.get(file.stamp.identity) is file
            spare = (other for other in self._open if other.detached_at is None)
            if not keep:
                self.release([file])
            elif len(self._open) > MAX_OPEN_FILES:
                self.release([next(spare, file)])

    def release(self, files: Iterable[Tracked] | None = None) -> None:
        for file in list(self._open if files is None else files):
            if content := self._open.pop(file, None):
                content.close()

    def _glance(self, now: float) -> bool:
        """Look at the busy files and a few of the others. False if a full survey is needed."""
        turn = [self._quiet[index] for index in range(min(_QUIET_PER_ROUND, len(self._quiet)))]
        self._quiet.rotate(-len(turn))
        for file in self._busy.union(turn, self._open):
            if file.detached_at is not None:
                if not self._follow(file, now):
                    return False
                continue
            stamp = self._stamp(file.path)
            if stamp is None or stamp.identity != file.stamp.identity:
                return False
            if stamp != file.stamp:
                self._note(file, stamp)
                self._busy.add(file)
            elif not self._is_busy(file, now):
                self._busy.discard(file)
        if self._unseen:  # A dangling link, or an old rotated file: one of them in each round.
            self._unseen.insert(0, self._unseen.pop())
            stamp = self._stamp(self._unseen[0])
            return stamp is None or stamp.modified <= self.rotated_since
        return True

    def _is_busy(self, file: Tracked, now: float) -> bool:
        return now - file.stamp.modified / 1e9 < _BUSY_FOR

    def _follow(self, file: Tracked, now: float) -> bool:
        """Whether a file that the glob does not name can still be reached."""
        if file.detached_at is None:
            stamp = self._stamp(file.path)
            if not file.listed and stamp and stamp.identity == file.stamp.identity:
                self._note(file, stamp)
                return True
            if file.path in self.errors or os.path.dirname(file.path) in self.errors:
                return True
        if file not in self._open:
            return False
        try:
            status = os.fstat(self._open[file].descriptor)
        except OSError:  # A network file system does not keep a deleted file for its readers.
            return False
        if file.detached_at is None or Stamp.of(status) != file.stamp:
            file.detached_at, file.listed, file.stamp = now, False, Stamp.of(status)
            self.changed.add(file)
        patience = _FOLLOW_MOVED_FOR if status.st_nlink else _FOLLOW_DELETED_FOR
        return file in self.changed or now - file.detached_at <= patience

    def _note(self, file: Tracked, stamp: Stamp) -> None:
        if stamp != file.stamp:
            file.stamp = stamp
            self.changed.add(file)

    def _stamp(self, path: str) -> Stamp | None:
        try:
            return stamp_of(path)
        except OSError as error:
            self.errors[path] = error
            return None


def _open(file: Tracked) -> Content:
    try:
        content = open_content(file.path)
    except (FileNotFoundError, NotADirectoryError):
        raise ChangedError from None
    if Stamp.of(os.fstat(content.descriptor)).identity != file.stamp.identity:
        content.close()
        raise ChangedError
    return content
