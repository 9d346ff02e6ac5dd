"""The compact record that `join_for` keeps of each event, so that a label can find it by id.

Records are stored in *runs*. A run is sorted by key and cut into pages by the key's leading bits,
so a label needs one page of each run. docs/stored-formats.md has the layout.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import orjson

from monitor.events.batch import Batch, Categorical
from monitor.labels.given import LabelledEvent
from monitor.labels.keys import id_keys
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS
from monitor.windows.segments import ALL

_RECORDS_PER_PAGE = 512  # At most, on average: about ten kilobytes.
# With more than two classes a score is kept as its logarithm, from 0 down to this.
_LOG_RANGE = 18.0
_CLASSES_AT_TWO_BYTES = 14  # With more, a score takes one byte, to keep a record short.


@dataclass(frozen=True, slots=True)
class RunLayout:
    """How to read a run's pages. It is stored, so its fields are permanent."""

    classes: int
    first_time: int
    columns: list[tuple[str, str, int]]
    """A record's fields: name, NumPy type and how many values."""
    names: list[str]
    """What the codes stand for: the reference group first, then the segments. Code 0 is none."""
    page_bits: int

    def to_json(self) -> str:
        return orjson.dumps(asdict(self)).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**orjson.loads(text))

    @property
    def dtype(self) -> np.dtype:
        return np.dtype([(name, kind, (count,)) for name, kind, count in self.columns])

    def read(self, pages: Sequence[bytes]) -> "JoinRecords":
        rows = np.frombuffer(b"".join(pages), self.dtype)
        return JoinRecords(
            self.classes,
            rows["key"][:, 0],
            rows["time"][:, 0].astype(np.int64) + self.first_time,
            rows["scores"],
            rows["weight"][:, 0] if rows["weight"].shape[1] else None,
            rows["labelled"][:, 0] if rows["labelled"].shape[1] else None,
            rows["codes"],
            self.names,
        )


def page_numbers(keys: Array, page_bits: int) -> Array:
    """They rise with the keys."""
    return (keys >> 32) + (1 << 31) >> (32 - page_bits)


@dataclass(frozen=True, slots=True)
class JoinRecords:
    """Events as columns."""

    classes: int
    keys: Array
    times: Array
    scores: Array  # (n, 1) for two classes, or else (n, classes) logarithms.
    weights: Array | None
    labelled: Array | None  # Whether each came with a label.
    codes: Array  # (n, columns): indexes into `names`.
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def size(self) -> int:
        return 2 * self.keys.nbytes + self.scores.nbytes + self.codes.nbytes

    @classmethod
    def of(
        cls, batch: Batch, segment_names: Mapping[str, Sequence[str]], group_names: Sequence[str]
    ) -> Self:
        """Of the events that have an id."""
        if batch.ids is None:
            raise ValueError("events without ids cannot be joined")
        if batch.ids.null_count():
            return cls.of(
                batch.where(batch.ids.is_not_null().to_numpy()), segment_names, group_names
            )
        columns = [(column, segment_names[field]) for field, column in batch.segments.items()]
        if columns or batch.groups:
            no_group = Categorical(np.full(len(batch), -1), [])
            columns.insert(0, (batch.groups or no_group, group_names))
        names, codes = [""], np.empty((len(batch), len(columns)), dtype=np.uint32)
        for index, (column, own) in enumerate(columns):
            codes[:, index] = np.append(np.arange(len(own)) + len(names), 0)[column.codes]
            names += own
        return cls(
            2 if batch.scores.ndim == 1 else batch.scores.shape[1],
            id_keys(batch.ids),
            batch.times // MICROSECONDS,
            _narrowed(batch.scores),
            batch.weights,
            None if batch.labels is None else batch.labels >= 0,
            codes,
            names,
        )

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        """One after another. Their columns may differ, if the settings changed between them."""
        numbers = {"": 0}
        width = max(piece.codes.shape[1] for piece in pieces)
        codes, start = np.zeros((sum(map(len, pieces)), width), dtype=np.uint32), 0
        for piece in pieces:
            own = np.array([numbers.setdefault(name, len(numbers)) for name in piece.names])
            codes[start : start + len(piece), : piece.codes.shape[1]] = own[piece.codes]
            start += len(piece)

        def optional(columns: list[Array | None], default: float | bool) -> Array | None:
            if all(column is None for column in columns):
                return None
            pairs = zip(pieces, columns, strict=True)
            return np.concatenate([np.full(len(p), default) if c is None else c for p, c in pairs])

        return cls(
            pieces[0].classes,
            np.concatenate([piece.keys for piece in pieces]),
            np.concatenate([piece.times for piece in pieces]),
            np.concatenate([piece.scores for piece in pieces]),
            optional([piece.weights for piece in pieces], 1.0),
            optional([piece.labelled for piece in pieces], False),
            codes,
            list(numbers),
        )

    def as_run(self) -> tuple[RunLayout, Iterator[tuple[int, bytes]]]:
        """The layout, and each page by its number."""
        first_time = int(self.times.min())
        times, absent = self.times - first_time, np.empty((len(self), 0), dtype=np.uint8)
        columns = {
            "key": self.keys[:, None],
            "time": times.astype(np.min_scalar_type(times.max()))[:, None],
            "scores": self.scores,
            "weight": absent if self.weights is None else self.weights[:, None],
            "labelled": absent if self.labelled is None else self.labelled[:, None],
            "codes": self.codes.astype(np.min_scalar_type(len(self.names))),
        }
        layout = RunLayout(
            self.classes,
            first_time,
            [(name, c.dtype.newbyteorder("<").str, c.shape[1]) for name, c in columns.items()],
            list(self.names),
            ((len(self) - 1) // _RECORDS_PER_PAGE).bit_length(),
        )
        rows = np.empty(len(self), layout.dtype)
        for name, column in columns.items():
            rows[name] = column
        order = self.keys.argsort()
        rows = rows.view((np.void, rows.itemsize)).take(order)
        numbers = page_numbers(self.keys.take(order), layout.page_bits)
        cuts = numbers.searchsorted(np.arange((1 << layout.page_bits) + 1)).tolist()
        spans = enumerate(pairwise(cuts))
        return layout, ((number, rows[a:b].tobytes()) for number, (a, b) in spans if a < b)

    def find(self, keys: Array) -> dict[int, LabelledEvent]:
        """The events with these keys. Of several with one key, the newest."""
        wanted = np.sort(keys)
        if not len(wanted):
            return {}
        nearest = wanted.take(wanted.searchsorted(self.keys), mode="clip")
        rows = np.flatnonzero(nearest == self.keys)
        rows = rows[self.times[rows].argsort(kind="stable")]
        return dict(zip(self.keys[rows].tolist(), self.events(rows), strict=True))

    def events(self, rows: Array) -> Iterator[LabelledEvent]:
        ones = np.ones(len(rows))
        for time, weight, scores, codes, labelled in zip(
            self.times[rows].tolist(),
            (ones if self.weights is None else self.weights[rows]).tolist(),
            _widened(self.scores[rows], self.classes).tolist(),
            self.codes[rows].tolist(),
            (ones == 0 if self.labelled is None else self.labelled[rows]).tolist(),
            strict=True,
        ):
            group = self.names[codes[0]] if codes else ""
            segments = [ALL, *(self.names[code] for code in codes[1:] if code)]
            yield LabelledEvent(time, weight, scores, group, segments, labelled)


def _narrowed(scores: Array) -> Array:
    if scores.ndim == 1:
        return scores[:, None]
    kind = np.uint16 if scores.shape[1] <= _CLASSES_AT_TWO_BYTES else np.uint8
    depths = np.log(np.maximum(scores, np.exp(-_LOG_RANGE)), dtype=np.float32)
    return np.rint(depths * np.float32(-np.iinfo(kind).max / _LOG_RANGE)).astype(kind)


def _widened(stored: Array, classes: int) -> Array:
    if classes == 2:
        return np.column_stack([1 - stored[:, 0], stored[:, 0]])
    deepest = np.iinfo(stored.dtype).max
    scores = np.exp(stored * (-_LOG_RANGE / deepest)) * (stored < deepest)
    return scores / scores.sum(axis=1, keepdims=True)
