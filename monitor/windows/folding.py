"""Adding up, once, the events that several monitors would each put in the same cell of a pane."""

import math
from collections.abc import Sequence

import numpy as np

from monitor.events.batch import Batch, Categorical
from monitor.quantifiers.grid import CELLS
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS
from monitor.windows.summary_builder import EncodedRecords

USUAL_UNIT = 60  # Seconds. Nearly every step is a multiple, so nearly all monitors share a fold.
_EVENTS_PER_SUM = 2  # With fewer, folding costs more than it saves.


def fold(batch: Batch, records: EncodedRecords, unit: int) -> tuple[Batch, EncodedRecords] | None:
    """One stand-in for the events of each `unit` of seconds, segments, group and cell.

    Its record has their sums, so it gives the same panes for any step that is a multiple of the
    unit. None if the events have many classes, or too little in common.
    """
    length, (earliest, latest) = unit * MICROSECONDS, batch.time_span
    first = earliest // length
    columns = [*batch.segments.values(), *filter(None, [batch.groups])]
    shape = latest // length - first + 1, *(len(column.values) + 1 for column in columns), CELLS
    if records.rows is not None or math.prod(shape) * _EVENTS_PER_SUM > len(batch):
        return None
    keys = batch.times // length - first
    for codes, size in zip([*(c.codes + 1 for c in columns), records.keys], shape[1:], strict=True):
        keys *= size
        keys += codes
    sums = np.zeros((len(records.columns), math.prod(shape)), dtype=np.int64)
    for row, values in zip(sums, records.columns, strict=True):
        np.add.at(row, keys, values)
    found = np.flatnonzero(sums[0])
    units, *codes_from_one, cells = np.unravel_index(found, shape)
    stand_ins = _stand_ins(batch, (units + first) * length, columns, codes_from_one)
    return stand_ins, EncodedRecords(cells, sums.take(found, axis=1), None)


def _stand_ins(
    batch: Batch, times: Array, columns: Sequence[Categorical], codes_from_one: Sequence[Array]
) -> Batch:
    coded = [
        Categorical(codes - 1, column.values)
        for codes, column in zip(codes_from_one, columns, strict=True)
    ]
    groups = coded.pop() if batch.groups else None
    segments = dict(zip(batch.segments, coded, strict=True))
    return Batch(times, np.full(len(times), np.nan), segments=segments, groups=groups)
