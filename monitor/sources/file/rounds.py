"""One round of a file source: known files first, then lost ones, then new ones."""

import logging
from collections.abc import Callable

from monitor.errors import UserError
from monitor.events.batch import Reject
from monitor.events.reasons import Reason
from monitor.sources.file.content import ChangedError, Content, GzipContent, Steps, digest
from monitor.sources.file.framing import SETTLED_AFTER
from monitor.sources.file.listing import stamp_of
from monitor.sources.file.marks import still_holds
from monitor.sources.file.parquet import has_footer
from monitor.sources.file.piece import refuse
from monitor.sources.file.position import dump, load
from monitor.sources.file.reading import read_on
from monitor.sources.file.recognition import first_position, recognise
from monitor.sources.file.recovery import recover
from monitor.sources.file.state import Tail
from monitor.sources.file.tracking import Tracked

log = logging.getLogger(__name__)

_ATTEMPTS = 5
_RETRY_AFTER = 10
_REMEMBERED_PROBLEMS = 10_000


def unreadable(name: str, error: Exception) -> Reject:
    cause = error.strerror if isinstance(error, OSError) else None
    return refuse(Reason.UNREADABLE, name, b"", f"the file is not read: {cause or error}")


class Rounds:
    def __init__(self, tail: Tail, reported: dict[str, str]) -> None:
        self.tail = tail
        self.finished = False
        """Whether the last round reached the end of every file."""
        self._reported = reported
        self._marker = f"files:{digest(tail.config.label.encode())}"
        tail.skipping = tail.config.start == "latest" and not tail.ledger.text(self._marker)
        self._marker_text = ""
        self._resumed = False

    def begin(self, thorough: bool = False) -> None:
        tail = self.tail
        if not self._resumed:
            tail.tracker.rotated_since = self._rotated_since()
        for file in tail.tracker.survey(tail.clock(), thorough):
            tail.unbind(file)
        if not self._resumed:
            self._resume()
        for file in tail.tracker.changed:
            file.unread = self._unread(file)

    def run(self) -> Steps[None]:
        self.finished = False
        for _ in range(_ATTEMPTS):
            try:
                yield from self._read_changed()
            except ChangedError:
                self.begin(thorough=True)
            else:
                self.finished = True
                break
        for path, error in self.tail.tracker.errors.items():
            self._report(path, error)
        if self.finished and self._marker_text != self.tail.ledger.text(self._marker):
            self.tail.ledger.put_text(self._marker, self._marker_text)
        self.tail.skipping = self.tail.skipping and not self.finished

    def _rotated_since(self) -> int:
        """Rotated files from before the source first ran were not asked for."""
        tail, since = self.tail, 0
        text = tail.ledger.text(self._marker)
        if text and load(text)["path"] == tail.config.path:
            since = load(text)["rotated_since"]
        else:
            for path, rotated in tail.tracker.listing.paths().items():
                stamp = stamp_of(path) if rotated else None
                since = max(since, stamp.modified if stamp else 0)
        self._marker_text = dump({"path": tail.config.path, "rotated_since": since})
        if not tail.skipping:
            tail.ledger.put_text(self._marker, self._marker_text)
        return since

    def _resume(self) -> None:
        """Pair positions with files by inode. That is a guess until the marks confirm it."""
        tail, self._resumed = self.tail, True
        by_inode = {file.stamp.identity[1]: file for file in tail.tracker.files.values()}
        present = [item for item in tail.ledger.positions.items() if item[1].gone is None]
        for key, position in sorted(present, key=lambda item: -item[1].modified):
            file = by_inode.get(position.inode)
            if not tail.tracker.listing.covers(tail.path(position.home)):
                continue
            if file and file.key is None:
                tail.bind(file, key)
            else:
                tail.lost.add(key)

    def _unread(self, file: Tracked) -> int:
        position = self.tail.ledger.positions.get(file.key or "")
        if position is None:
            return 0 if file.copy_of else file.stamp.size
        if position.seal:
            return position.unread
        ahead = file.stamp.size - position.cursor.offset
        return ahead if ahead > 0 else position.unread

    def _read_changed(self) -> Steps[None]:
        tail, tracker = self.tail, self.tail.tracker
        refreshed = False
        while tracker.changed or tail.lost:
            for file in _oldest_first(tracker.changed, bound=True):
                yield from self._attend(file, self._continue)
            if tail.lost:
                yield from recover(tail)
                continue
            if tracker.changed and not refreshed:
                tail.ledger.refresh(tail.holders)
                refreshed = True
            for file in _oldest_first(tracker.changed, bound=False):
                yield from self._attend(file, self._start)

    def _attend(
        self, file: Tracked, step: Callable[[Tracked, Content], Steps[bool]]
    ) -> Steps[None]:
        tail, tracker = self.tail, self.tail.tracker
        is_settled = file.stamp.settled
        tracker.due.pop(file, None)
        try:
            with tracker.opened(file, keep=not tail.once and file.copy_of is None) as content:
                if not (yield from step(file, content)):
                    return
            self._reported.pop(file.path, None)
        except UserError as error:
            self._report(file.path, error)
        except OSError as error:
            self._report(file.path, error)
            tracker.due[file] = tail.clock() + _RETRY_AFTER
        file.unread = 0
        tracker.changed.discard(file)
        if not is_settled:
            tracker.due[file] = 0
        yield

    def _continue(self, file: Tracked, content: Content) -> Steps[bool]:
        """False if the file turns out to hold other content than its position's."""
        tail, key = self.tail, file.key or ""
        position = tail.ledger.positions[key]
        if (yield from still_holds(content, position)):
            yield from read_on(tail, file, content, key, position)
            return True
        file.unread = file.stamp.size
        tail.unbind(file)
        if not file.listed and file.detached_at is None:
            tail.tracker.drop(file)
        return False

    def _start(self, file: Tracked, content: Content) -> Steps[bool]:
        tail = self.tail
        if file.copy_of and tail.clock() < file.not_before:
            tail.tracker.due[file] = file.not_before
            return True
        opening = yield from tail.opening(file, content)
        if opening is None:
            if content.damage:
                raise UserError(f"it is a damaged gzip file ({content.damage}): restore it")
            if tail.once and isinstance(content, GzipContent) and not content.complete:
                raise UserError("it is a gzip file that ends too early: let its writer finish")
            if file.stamp.size and not tail.once and tail.quiet(content) < SETTLED_AFTER:
                tail.tracker.due[file] = tail.clock() + SETTLED_AFTER
            return True
        if opening.layout and opening.layout.framing == "parquet" and not has_footer(content):
            if tail.once:
                raise UserError("it is a Parquet file without its footer: let its writer finish")
            return True
        if not (yield from recognise(tail, file, content, opening.lead)):
            position = first_position(tail, file, content, opening)
            key = tail.ledger.new_key(opening.lead)
            yield from read_on(tail, file, content, key, position, opening)
        elif file.key:
            yield from read_on(tail, file, content, file.key, tail.ledger.positions[file.key])
        return True

    def _report(self, path: str, error: Exception) -> None:
        """Once for each file and cause, since the file is tried again whenever it changes."""
        reject = unreadable(self.tail.name(path), error)
        if self._reported.get(path) != reject.detail:
            if len(self._reported) >= _REMEMBERED_PROBLEMS:
                del self._reported[next(iter(self._reported))]
            self._reported[path] = reject.detail
            log.warning("%s: %s", reject.place, reject.detail)
            self.tail.chunks.append(reject)


def _oldest_first(files: set[Tracked], bound: bool) -> list[Tracked]:
    chosen = (file for file in files if (file.key is not None) == bound)
    return sorted(chosen, key=lambda file: (file.stamp.modified, file.path))
