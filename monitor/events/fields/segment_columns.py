"""Each event's value for every entry of `segments`, be it a field or a crossing."""

from collections.abc import Callable, Sequence

import numpy as np

from monitor.events.batch import Categorical
from monitor.events.crossings import MAX_SEGMENT_NAME, Crossing, escaped, fields_of
from monitor.events.fields.validator import RowValidator
from monitor.events.lookalikes import usual_form
from monitor.events.reasons import Reason
from monitor.events.rejects import shown

_MOST_COUNTED = 1 << 16  # With no more possible pairs, counting them is quicker than sorting.


def read_segments(validator: RowValidator, entries: Sequence[str]) -> dict[str, Categorical]:
    """An event is in a crossing's segment only if it has a value in each of its fields."""
    fields = dict.fromkeys(field for entry in entries for field in fields_of(entry))
    columns = {field: _mapped(validator.values(field), usual_form) for field in fields}
    leading = {entry.fields[0] for entry in entries if isinstance(entry, Crossing)}
    segments = {}
    for entry in entries:
        if isinstance(entry, Crossing):
            column = _crossed(entry, [columns[field] for field in entry.fields])
        elif entry in leading:
            column = _mapped(columns[entry], _unlike_a_crossing)
        else:
            column = columns[entry]
        _refuse_overlong(validator, entry, column)
        segments[entry] = column
    return segments


def _unlike_a_crossing(value: str) -> str:
    return escaped(value) if "," in value and "=" in value else value


def _mapped(column: Categorical, change: Callable[[str], str]) -> Categorical:
    """Values that become equal share a code, and one that becomes empty is none."""
    values = list(map(change, column.values))
    if values == column.values:
        return column
    codes = {value: code for code, value in enumerate(filter(None, dict.fromkeys(values)))}
    renumbered = np.array([*(codes.get(value, -1) for value in values), -1])
    return Categorical(renumbered[column.codes], list(codes))


def _crossed(crossing: Crossing, columns: Sequence[Categorical]) -> Categorical:
    rows = np.flatnonzero(np.logical_and.reduce([column.codes >= 0 for column in columns]))
    codes = np.zeros(len(rows), dtype=np.int64)
    combinations: list[tuple[str, ...]] = [()]
    for column in columns:  # Renumbered at each step, so that no product of sizes can overflow.
        width = max(len(column.values), 1)
        pairs = codes * width + column.codes[rows]
        if len(combinations) * width <= _MOST_COUNTED:
            present = np.bincount(pairs) > 0
            found, codes = np.flatnonzero(present), (present.cumsum() - 1)[pairs]
        else:
            found, codes = np.unique(pairs, return_inverse=True)
        combinations = [
            (*combinations[pair // width], column.values[pair % width]) for pair in found.tolist()
        ]
    every = np.full(len(columns[0].codes), -1, dtype=np.intp)
    every[rows] = codes
    return Categorical(every, [crossing.value(values) for values in combinations])


def _refuse_overlong(validator: RowValidator, entry: str, column: Categorical) -> None:
    room = MAX_SEGMENT_NAME - len(fields_of(entry)[0]) - 1
    if max(map(len, column.values), default=0) <= room:
        return
    overlong = np.array([*(len(value) > room for value in column.values), False])
    validator.refuse(
        Reason.BAD_SEGMENT,
        np.flatnonzero(overlong[column.codes]),
        lambda row: (
            f"its segment by {entry}, {shown(column.values[column.codes[row]])}, has a name past "
            f"the limit of {MAX_SEGMENT_NAME} characters"
        ),
    )
