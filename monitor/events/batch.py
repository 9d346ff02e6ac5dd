"""The chunks that sources hand to the decoder, and the batches of events that it gives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from monitor.quantifiers.sample import Array

if TYPE_CHECKING:
    import polars as pl

    from monitor.events.formats.byte_masks import ByteMask
    from monitor.events.memo import Memo
    from monitor.events.schema import EventSchema

MAX_RECORD_BYTES = 1 << 20  # Far more than an event needs. It bounds what a framer has to hold.
MAX_REJECT_TEXT = 1_000  # Enough to recognise a record, without storing a flood of junk.
MAX_REJECTS_PER_BATCH = 100  # Examples are written one by one, so past this they are only counted.
_BYTES_PER_ROW = 50  # A short event, written as JSON.

StatedFormat = Literal["jsonl", "json", "csv", "tsv", "parquet"]
"""A format as a user names it, to overrule detection."""


@dataclass(frozen=True, slots=True)
class TableDialect:
    """How a table of delimited text is written."""

    separator: str
    columns: tuple[str, ...]
    quote: str = '"'
    trust_quotes: bool = False
    """Whether any row may span lines. For tables read whole, where a stray quote is an error."""


@dataclass(frozen=True, eq=False)
class Parts:
    """The chunks of several files that one was joined from. They say where its records lie."""

    chunks: "Sequence[TextChunk | FrameChunk]"
    lengths: Sequence[int]  # In lines or rows.

    @cached_property
    def starts(self) -> Array:
        return np.cumsum([0, *self.lengths[:-1]])

    def of(self, index: Any) -> Any:
        """The number of the part that has a line or row, or those for an array of them."""
        return self.starts.searchsorted(index, side="right") - 1


@dataclass(frozen=True, slots=True)
class TextChunk:
    """Whole records as text: JSON Lines, or a table's strictly quoted rows without its header."""

    origin: str
    first_line: int  # The 1-based number, in the file, of the first line of `data`.
    data: bytes
    dialect: TableDialect | None = None
    parts: Parts | None = None
    line_ends: "ByteMask | None" = field(default=None, compare=False, repr=False)
    """What the framer found. It saves a search, unless `data` has been changed since."""


@dataclass(frozen=True, slots=True)
class FrameChunk:
    """Rows that are columns already: part of a Parquet file or a frame, or a Redis stream's."""

    origin: str
    frame: "pl.DataFrame"
    places: Sequence[int | str]  # Each row's number or id within the origin.
    unit: str | None = None  # What messages call a place, if the origin is no file or stream.
    parts: Parts | None = None


@dataclass(frozen=True, slots=True)
class MessageChunk:
    """Queue messages, each one JSON event."""

    origin: str
    bodies: Sequence[bytes]
    places: Sequence[int | str]  # Each message's offset or id within the origin.
    parts: ClassVar[None] = None


@dataclass(frozen=True, slots=True)
class Reject:
    """A record that was refused."""

    reason: str  # One of a small fixed set of words, since it is a metric label.
    place: str
    text: str  # The record, cut to MAX_REJECT_TEXT characters, valid Unicode without NULs.
    detail: str  # What is wrong and the likely fix.
    count: int = 1  # How many records a source's own reject stands for, itself included.
    line: int = field(default=0, compare=False)
    """The number of the line or element, if a framer refused it."""


RecordChunk = TextChunk | FrameChunk | MessageChunk
Chunk = RecordChunk | Reject
"""What a source hands over. A `Reject` is a record that it could not even frame."""


def text_size(chunks: Sequence[Chunk]) -> int:
    """About how many bytes of text the chunks of a stream stand for."""
    rows = sum(chunk.frame.height for chunk in chunks if isinstance(chunk, FrameChunk))
    text = sum(len(chunk.data) for chunk in chunks if isinstance(chunk, TextChunk))
    return text + rows * _BYTES_PER_ROW


@dataclass(slots=True)
class Rejects:
    """Exact counts by reason, and a bounded number of examples."""

    counts: Counter[str] = field(default_factory=Counter)
    examples: list[Reject] = field(default_factory=list)
    skipped: int = 0  # The records that `where` has passed over, which are no rejects.
    why_skipped: str = ""  # What they have instead, if that was all of a chunk's records.
    segments: "dict[str, Categorical]" = field(default_factory=dict)
    """The segments that the refused records name, for those that could be parsed."""
    weights: Array | None = None
    """Those of the same records, NaN where there is no valid one."""


@dataclass(frozen=True, slots=True)
class Categorical:
    """A text column as indexes into its distinct values; -1 where the event has none."""

    codes: Array
    values: Sequence[str]


@dataclass(frozen=True)
class Batch:
    """Valid events as columns of equal length, and the records refused among them."""

    times: Array  # int64 microseconds since the epoch.
    scores: Array
    """float64: (n,) for two classes, the probability of the second; else (n, classes).

    A bare prediction is a score of exactly 1 for its class. With `multi_label`, this and `labels`
    have a column for each class, until `of_class` takes one.
    """
    weights: Array | None = None
    segments: dict[str, Categorical] = field(default_factory=dict)
    groups: Categorical | None = None  # The `reference_by` field.
    ids: "pl.Series | None" = None  # `fields.id` as text; null where an event has none.
    labels: Array | None = None  # The index of the true class, or -1.
    label_probabilities: Array | None = None  # NaN where an event gives none.
    rejects: Rejects = field(default_factory=Rejects)
    shown: "pl.Series | None" = None  # The fields that reviewers see, as JSON text.
    part_counts: Array | None = None  # A row for each of its chunk's `parts`: events, refused.
    memo: "Memo | None" = field(default=None, compare=False, repr=False)
    """Set if other monitors' batches may have the very same arrays."""

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def time_span(self) -> tuple[int, int]:
        """The earliest and the latest time. There must be an event."""
        return int(self.times.min()), int(self.times.max())

    @cached_property
    def high_score_count(self) -> int:
        """How many are at least a half."""
        return int(np.count_nonzero(self.scores >= 0.5))

    def of_class(self, schema: "EventSchema") -> "Batch":
        """From a batch of the whole schema, that of one of its `by_class`."""
        if schema.only_class is None:
            return self
        place = schema.class_place
        labels = None if self.labels is None else self.labels[:, place]
        scores = np.ascontiguousarray(self.scores[:, place])
        return replace(self, scores=scores, labels=labels, memo=None)

    def where(self, keep: Array | slice) -> "Batch":
        """The events that a mask, indexes or a slice selects, with the same rejects."""

        def pick(column: Array | None) -> Array | None:
            return None if column is None else column[keep]

        def pick_coded(column: Categorical) -> Categorical:
            return Categorical(column.codes[keep], column.values)

        def pick_text(column: "pl.Series | None") -> "pl.Series | None":
            return None if column is None else column.gather(np.arange(len(self))[keep])

        return Batch(
            times=self.times[keep],
            scores=self.scores[keep],
            weights=pick(self.weights),
            segments={name: pick_coded(column) for name, column in self.segments.items()},
            groups=None if self.groups is None else pick_coded(self.groups),
            ids=pick_text(self.ids),
            labels=pick(self.labels),
            label_probabilities=pick(self.label_probabilities),
            rejects=self.rejects,
            shown=pick_text(self.shown),
        )
