"""What the steps of a round share: positions, files, and what is ready to be handed over."""

import os
from dataclasses import dataclass, field, replace

from monitor.clock import Clock
from monitor.events.batch import Chunk
from monitor.events.schema import EventSchema
from monitor.sources.file.content import Content, Steps
from monitor.sources.file.framing import ending_for
from monitor.sources.file.layout import Layout, Opening, examine
from monitor.sources.file.piece import Ending
from monitor.sources.file.position import Ledger, Position
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.file.tracking import Tracked, Tracker
from monitor.sources.protocol import Gap


@dataclass(slots=True)
class Tail:
    """Lives from a source's `open` to its `close`."""

    config: FileSourceConfig
    schema: EventSchema
    clock: Clock
    once: bool
    ledger: Ledger
    tracker: Tracker
    skipping: bool = False
    """Whether new files are passed over, as in the first round of `start = "latest"`."""
    holders: dict[str, Tracked] = field(default_factory=dict)
    """The file that holds each position's content, where one is tracked."""
    lost: set[str] = field(default_factory=set)
    """Positions whose file has gone or was rewritten, and has not been looked for yet."""
    chunks: list[Chunk] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    size: int = 0
    """Roughly the bytes in `chunks`."""

    def bind(self, file: Tracked, key: str) -> None:
        if previous := self.holders.get(key):
            previous.key = None
            self.tracker.changed.add(previous)
        file.key, file.copy_of, self.holders[key] = key, None, file
        self.lost.discard(key)

    def unbind(self, file: Tracked) -> None:
        if file.key is not None:
            del self.holders[file.key]
            self.lost.add(file.key)
            file.key = None

    def located(self, position: Position, file: Tracked) -> Position:
        return replace(
            position,
            home=self.name(file.home),
            path=self.name(file.path) if file.detached_at is None else "",
            inode=file.stamp.identity[1],
            modified=file.stamp.modified,
            gone=None,
        )

    def name(self, path: str) -> str:
        """A path as it is stored and shown. A relative one survives a move of the project."""
        return shown_path(self.config, path)

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.config.folder, name))

    def quiet(self, content: Content) -> float:
        return self.clock() - os.fstat(content.descriptor).st_mtime

    def ending(
        self, file: Tracked, content: Content, layout: Layout | None
    ) -> tuple[Ending, float | None]:
        is_table = layout is not None and layout.dialect is not None
        doubtful = is_table and not (file.rotated or content.compressed)
        return ending_for(self.quiet(content), self.once, doubtful)

    def opening(self, file: Tracked, content: Content) -> Steps[Opening | None]:
        final = self.ending(file, content, None)[0] is not Ending.WAIT
        name = os.path.basename(file.path)
        return (yield from examine(content, name, self.schema, self.config.format, final))


def shown_path(config: FileSourceConfig, path: str) -> str:
    if os.path.isabs(os.path.expanduser(config.path)):
        return path
    return os.path.relpath(path, config.folder)
