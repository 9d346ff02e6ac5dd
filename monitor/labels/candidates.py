"""The events that an audit can choose from: a bounded sample of each period, by hash of id.

An event's draw, a number in (0, 1), is the hash of its id, and its priority is that over its
weight. A period keeps the events of lowest priority, so their order of arrival does not matter.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from monitor.events.batch import Batch, Categorical
from monitor.quantifiers.sample import Array, as_matrix
from monitor.times import MICROSECONDS
from monitor.windows.priority import scramble
from monitor.windows.segments import ALL
from monitor.windows.tally import distinct

# These bound what a monitor stores for audits. With the shortest period, they cover ten days.
PERIODS_KEPT = 1_000
_SHORTEST_PERIOD_SECONDS = 900
_EVENTS_PER_PERIOD = 2_000
_SCORES_PER_PERIOD = 20_000
# Candidates wait until there are this many periods' worth, so that small batches share one sort.
_PENDING_PERIODS = 8


def events_per_period(classes: int) -> int:
    """How many events a period offers. One more is stored, whose priority is the threshold."""
    return min(_EVENTS_PER_PERIOD, _SCORES_PER_PERIOD // classes)


class CandidateSampler:
    """The candidates among the batches added so far, by the start of their period."""

    def __init__(self, window_size: int, classes: int) -> None:
        self._period = max(window_size, _SHORTEST_PERIOD_SECONDS)
        self._rows = events_per_period(classes) + 1
        self._limits: dict[int, float] = {}
        self._pieces: list[pl.DataFrame] = []
        self._compacted_rows = 0

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        return int(sum(piece.estimated_size() for piece in self._pieces))

    def add(
        self, batch: Batch, segment_names: Mapping[str, Sequence[str]], group_names: Sequence[str]
    ) -> None:
        """Events that have no id, or have a label already, are no candidates."""
        if batch.ids is None or not len(batch):
            return
        draws = (scramble(batch.ids.hash(seed=0).to_numpy()) + 1.0) * 2.0**-64
        priorities = draws.copy() if batch.weights is None else draws / batch.weights
        if batch.ids.null_count():
            priorities[batch.ids.is_null().to_numpy()] = np.nan
        if batch.labels is not None:
            priorities[batch.labels >= 0] = np.nan
        periods = batch.times // (self._period * MICROSECONDS) * self._period
        rows = self._within_limits(periods, priorities)
        if not len(rows):
            return
        segments = [
            _named(column, segment_names[field], rows) for field, column in batch.segments.items()
        ]
        group = _named(batch.groups, group_names, rows) if batch.groups else pl.lit("")
        piece = pl.DataFrame(
            {
                "period": periods[rows],
                "priority": priorities[rows],
                "id": batch.ids.gather(rows),
                "time": batch.times[rows] // MICROSECONDS,
                "weight": np.ones(len(rows)) if batch.weights is None else batch.weights[rows],
                "scores": as_matrix(batch.scores[rows]),
            }
        ).with_columns(
            part=group.fill_null(""),  # The stored name of the reference group.
            segments=pl.concat_list([pl.lit(ALL), *segments]).list.drop_nulls(),
        )
        if batch.shown is not None:
            piece = piece.with_columns(shown=batch.shown.gather(rows))
        self._pieces.append(piece)
        if sum(map(len, self._pieces)) > 2 * self._compacted_rows + _PENDING_PERIODS * self._rows:
            self._compact()

    def periods(self) -> dict[int, pl.DataFrame]:
        """The candidates of the newest periods that are kept."""
        if not self._pieces:
            return {}
        frames = self._compact().partition_by("period", as_dict=True)
        return {start: frame for (start,), frame in sorted(frames.items())[-PERIODS_KEPT:]}

    def _within_limits(self, periods: Array, priorities: Array) -> Array:
        """The rows that may yet be among their period's lowest."""
        numbers, codes = distinct(periods // self._period)
        starts = (numbers * self._period).tolist()
        limits = np.array([self._limits.get(start, np.inf) for start in starts])
        rows = np.flatnonzero(priorities <= limits.take(codes))
        for code in np.flatnonzero(np.bincount(codes[rows]) > self._rows):
            own = np.unique(priorities[rows[codes[rows] == code]])
            if len(own) >= self._rows:
                limits[code] = self._limits[starts[code]] = own[self._rows - 1]
        return rows[priorities[rows] <= limits[codes[rows]]]

    def _compact(self) -> pl.DataFrame:
        kept = lowest(self._pieces)
        self._pieces, self._compacted_rows = [kept], len(kept)
        full = kept.group_by("period").agg(pl.col("priority").max(), pl.len())
        self._limits.update(full.filter(pl.col("len") == self._rows).drop("len").iter_rows())
        return kept


def lowest(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Each period's candidates, in order. Of events that share an id, the earliest is one."""
    rows = pl.concat(frames, how="diagonal")
    cap = events_per_period(rows["scores"].to_numpy().shape[1])
    return (
        rows.sort("period", "priority", "time", pl.col("scores").arr.last())
        .unique(["period", "id"], keep="first", maintain_order=True)
        .filter(pl.int_range(pl.len()).over("period") <= cap)
    )


def offered(candidates: pl.DataFrame) -> tuple[pl.DataFrame, float | None]:
    """A period's events to choose from, and the priority that they are all below, if any."""
    cap = events_per_period(candidates["scores"].to_numpy().shape[1])
    if len(candidates) <= cap:
        return candidates, None
    return candidates.head(cap), candidates["priority"][cap]


def to_bytes(candidates: pl.DataFrame) -> bytes:
    """An Arrow IPC file."""
    oldest = pl.CompatLevel.oldest()
    return candidates.write_ipc(None, compression="zstd", compat_level=oldest).getvalue()


def from_bytes(blob: bytes) -> pl.DataFrame:
    return pl.read_ipc(bytes(blob))


def _named(column: Categorical, names: Sequence[str], rows: Array) -> pl.Series:
    """The names of these rows' values; null where they have none."""
    return pl.Series([*names, None], dtype=pl.String).gather(column.codes[rows].astype(np.int64))
