"""The events that an audit can choose from: a bounded sample of each period, by hash of id.

An event's draw, a number in (0, 1), is the hash of its id, and its priority is that over its
weight. A period keeps the events of lowest priority, and twice as many that are the lowest of
their stratum, so that rare scores are there too. Their order of arrival does not matter.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from monitor.events.batch import Batch, Categorical
from monitor.labels.strata import STRATA, stratum_of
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
_BY_STRATUM = 2  # times as many, so that one period can serve an audit of 2,000 for a rare class
# Candidates wait until there are this many periods' worth, so that small batches share one sort.
_PENDING_PERIODS = 8
# A release without strata stored some periods full. Their rare scores are lost, so they stay a
# uniform sample, and have this in place of a stratum.
_UNSTRATIFIED = STRATA - 1
# A *key* is the stratum above the priority's other bits, so one sort of integers orders both.
_STRATUM_BITS = 7
_PRIORITY_BITS = 63 - _STRATUM_BITS
_PRIORITY_MASK = (1 << _PRIORITY_BITS) - 1
_FIRST_KEYS = np.arange(STRATA) << _PRIORITY_BITS
_NO_LIMITS = np.full(STRATA, np.inf)


def events_per_period(classes: int) -> int:
    """How many events a period offers whatever their scores."""
    return min(_EVENTS_PER_PERIOD, _SCORES_PER_PERIOD // classes)


def priorities_of(batch: Batch) -> Array | None:
    """Each event's, whatever its scores and labels. NaN if it has no id."""
    if batch.ids is None:
        return None
    priorities = scramble(batch.ids.hash(seed=0).to_numpy()).astype(np.float64)
    priorities += 1.0
    priorities *= 2.0**-64
    if batch.weights is not None:
        priorities /= batch.weights
    if batch.ids.null_count():
        priorities[batch.ids.is_null().to_numpy()] = np.nan
    return priorities


class CandidateSampler:
    """The candidates among the batches added so far, by the start of their period."""

    def __init__(self, window_size: int, classes: int) -> None:
        self._period = max(window_size, _SHORTEST_PERIOD_SECONDS)
        self._cap = events_per_period(classes)
        self._thresholds: dict[int, Array] = {}  # By start, for the periods that have overflowed.
        self._pieces: list[pl.DataFrame] = []
        self._compacted_rows = 0
        # Text and lists are slow to build, so a piece has codes until its rows are known to stay.
        self._code_of = {"": 0, ALL: 1}

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        return int(sum(piece.estimated_size() for piece in self._pieces))

    def add(
        self,
        batch: Batch,
        segment_names: Mapping[str, Sequence[str]],
        group_names: Sequence[str],
        priorities: Array | None = None,
    ) -> None:
        """Events that have no id, or have a label already, are no candidates.

        `priorities` are `priorities_of` the batch, if the caller has them.
        """
        priorities = priorities_of(batch) if priorities is None else priorities
        if batch.ids is None or priorities is None or not len(batch):
            return
        if batch.labels is not None:
            priorities = np.where(batch.labels >= 0, np.nan, priorities)
        strata = stratum_of(batch.scores)
        rows = self._contenders(batch.times, strata, priorities)
        if not len(rows):
            return
        times = batch.times[rows] // MICROSECONDS
        columns = {
            "period": times // self._period * self._period,
            "priority": priorities[rows],
            "id": batch.ids[rows],
            "time": times,
            "weight": np.ones(len(rows)) if batch.weights is None else batch.weights[rows],
            "scores": as_matrix(batch.scores[rows]),
            "part": self._codes(batch.groups, group_names, rows),
            "segments": self._segment_codes(batch.segments, segment_names, rows),
            "stratum": strata[rows],
        }
        if batch.shown is not None:
            columns["shown"] = batch.shown[rows]
        self._pieces.append(pl.DataFrame(columns))
        if sum(map(len, self._pieces)) > 2 * self._compacted_rows + _PENDING_PERIODS * self._cap:
            self._compact()

    def periods(self) -> dict[int, pl.DataFrame]:
        """The candidates of the newest periods that are kept."""
        if not self._pieces:
            return {}
        kept = self._with_names(self._compact())
        periods = kept["period"].to_numpy()
        # A slice would share its lists with all the periods, which makes it slow to write.
        rows = np.arange(len(kept))
        return {int(periods[run.start]): kept[rows[run]] for run in _runs(periods)}

    def _codes(self, column: Categorical | None, names: Sequence[str], rows: Array) -> Array:
        """Of these rows' groups or segments; 0 where one has none."""
        if column is None:
            return np.zeros(len(rows), dtype=np.uint32)
        known = [self._code_of.setdefault(name, len(self._code_of)) for name in names]
        return np.array([*known, 0], dtype=np.uint32)[column.codes[rows]]

    def _segment_codes(
        self, segments: Mapping[str, Categorical], names: Mapping[str, Sequence[str]], rows: Array
    ) -> Array:
        codes = np.full((len(rows), 1 + len(segments)), self._code_of[ALL], dtype=np.uint32)
        for place, (field, column) in enumerate(segments.items(), 1):
            codes[:, place] = self._codes(column, names[field], rows)
        return codes

    def _with_names(self, kept: pl.DataFrame) -> pl.DataFrame:
        """As it is stored: each row has its group under `part`, and a list of its segments."""
        names, codes = pl.Series(list(self._code_of)), kept["segments"].to_numpy()
        flat = names.clone().scatter(0, None)[codes.ravel()]
        lists = flat.reshape(codes.shape).arr.to_list()
        segments = lists.list.drop_nulls() if flat.null_count() else lists
        return kept.with_columns(part=names[kept["part"]], segments=segments)

    def _contenders(self, times: Array, strata: Array, priorities: Array) -> Array:
        """The rows that may yet be among their period's candidates."""
        length = self._period * MICROSECONDS
        if (first := int(times.min()) // length) == int(times.max()) // length:
            starts, cells = [first * self._period], strata
        else:
            numbers, codes = distinct(times // length)
            starts, cells = (numbers * self._period).tolist(), codes * STRATA + strata
        thresholds = np.array([self._thresholds.get(start, _NO_LIMITS) for start in starts])
        rows = np.flatnonzero(priorities <= thresholds.take(cells))
        if len(rows) <= _BY_STRATUM * self._cap:
            return rows
        cells, priorities = cells[rows], priorities[rows]
        keys, codes = _keys(strata[rows], priorities), cells >> _STRATUM_BITS
        for code in np.flatnonzero(np.bincount(codes) > _BY_STRATUM * self._cap):
            own = np.sort(keys if len(starts) == 1 else keys[codes == code])
            found = _thresholds(own[_differ(own)], self._cap)
            thresholds[code] = self._thresholds[starts[code]] = np.minimum(found, thresholds[code])
        return rows[priorities <= thresholds.take(cells)]

    def _compact(self) -> pl.DataFrame:
        kept, self._thresholds = _lowest(self._pieces)
        self._pieces, self._compacted_rows = [kept], len(kept)
        return kept


def lowest(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Each period's candidates, in order. Of an event that was read twice, the earliest is one.

    Each stratum has one more than it offers, whose priority is its threshold.
    """
    return _lowest(frames)[0]


def offered(candidates: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """A period's events to choose from, and by stratum the priority that they are all below.

    Given the other events, an event is offered exactly if its priority is below that threshold.
    """
    strata, priorities = candidates["stratum"].to_numpy(), candidates["priority"].to_numpy()
    thresholds = _thresholds(np.sort(_keys(strata, priorities)), _cap(candidates))
    thresholds = _truncated(thresholds)
    events = candidates.filter(priorities < thresholds[strata])
    if strata[0] != _UNSTRATIFIED:
        return events, thresholds
    events = events.with_columns(stratum=stratum_of(events["scores"].to_numpy()))
    return events, np.full(STRATA, thresholds[_UNSTRATIFIED])


def to_bytes(candidates: pl.DataFrame) -> bytes:
    """An Arrow IPC file."""
    oldest = pl.CompatLevel.oldest()
    return candidates.write_ipc(None, compression="zstd", compat_level=oldest).getvalue()


def from_bytes(blob: bytes) -> pl.DataFrame:
    candidates = pl.read_ipc(bytes(blob))
    if "stratum" in candidates.columns:
        return candidates
    strata = stratum_of(candidates["scores"].to_numpy())
    if len(candidates) > _cap(candidates):
        strata[:] = _UNSTRATIFIED
    return candidates.with_columns(stratum=strata)


def _lowest(frames: Iterable[pl.DataFrame]) -> tuple[pl.DataFrame, dict[int, Array]]:
    """As `lowest`, with the thresholds of the periods that are full."""
    rows = pl.concat(frames, how="diagonal", rechunk=True)
    cap, periods, strata = _cap(rows), rows["period"].to_numpy(), rows["stratum"].to_numpy()
    if len(uniform := periods[strata == _UNSTRATIFIED]):
        strata = np.where(np.isin(periods, uniform), np.uint8(_UNSTRATIFIED), strata)
        rows = rows.with_columns(stratum=strata)
    priorities = rows["priority"].to_numpy()
    keys = _keys(strata, priorities)
    order = _in_order(periods, keys, rows)
    kept, thresholds = [], {}
    for run in _runs(periods[order])[-PERIODS_KEPT:]:
        own = order[run]
        if len(own) > cap:
            found = thresholds[int(periods[own[0]])] = _thresholds(keys[own], cap)
            own = own[priorities[own] <= found.take(strata[own])]
        kept.append(own)
    return rows[np.concatenate(kept)], thresholds


def _in_order(periods: Array, keys: Array, rows: pl.DataFrame) -> Array:
    """The rows' indexes by period and key, with only the earliest of those that share both."""
    order = keys.argsort()
    if not _differ(keys[order]).all():
        order = np.lexsort((rows["scores"].to_numpy()[:, -1], rows["time"].to_numpy(), keys))
    codes = distinct(periods // _SHORTEST_PERIOD_SECONDS)[1]
    codes = codes.astype(np.min_scalar_type(codes.max()))  # Small integers sort much faster.
    order = order[codes[order].argsort(kind="stable")]
    return order[_differ(keys[order]) | _differ(codes[order])]


def _thresholds(keys: Array, cap: int) -> Array:
    """By stratum, the highest priority that a period keeps, from its sorted and distinct keys."""
    if len(keys) <= cap:
        return _NO_LIMITS
    priorities = keys & _PRIORITY_MASK
    firsts = keys.searchsorted(_FIRST_KEYS)
    counts = np.append(firsts[1:], len(keys)) - firsts
    quota = 0 if counts[_UNSTRATIFIED] else _quota(counts, _BY_STRATUM * cap)
    own = priorities.take(firsts + quota, mode="clip")
    highest = np.maximum(own, np.partition(priorities, cap)[cap])
    rounded_up = ((highest + 1 << _STRATUM_BITS) - 1).view(np.float64)
    return np.where(counts > quota, rounded_up, np.inf)


def _quota(counts: Array, total: int) -> int:
    """The most that each stratum may keep, for all to keep at most `total`. It only ever falls."""
    ascending = np.sort(counts)
    smaller = ascending.cumsum() - ascending
    return int(((total - smaller) // np.arange(len(counts), 0, -1)).max())


def _keys(strata: Array, priorities: Array) -> Array:
    """The bits of a positive float sort as it does. The lowest few make room for the stratum."""
    keys = priorities.view(np.int64) >> _STRATUM_BITS
    keys |= _FIRST_KEYS.take(strata)
    return keys


def _truncated(priorities: Array) -> Array:
    """Without the bits that a key lacks."""
    return (priorities.view(np.int64) >> _STRATUM_BITS << _STRATUM_BITS).view(np.float64)


def _differ(values: Array) -> Array:
    """Whether each value differs from the one before it."""
    return np.append(True, values[1:] != values[:-1])


def _runs(values: Array) -> list[slice]:
    """The stretches of equal values."""
    return [
        slice(*ends) for ends in pairwise([*np.flatnonzero(_differ(values)).tolist(), len(values)])
    ]


def _cap(candidates: pl.DataFrame) -> int:
    return events_per_period(candidates["scores"].to_numpy().shape[1])
