"""Many seeks by the estimates' primary key in one statement.

Each seek has its own constants. MariaDB would scan a whole segment for a correlated subquery, and
a statement for each segment would spend its time on round trips.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import sqlalchemy as sa

from monitor.store.statements import pieces
from monitor.store.tables import estimates

_AT_ONCE = 50  # Always this many, so that the statement is compiled and prepared once.
_NO_SEGMENT = -1
_e = estimates.c


def _value(seek: int, place: int) -> sa.BindParameter[int]:
    return sa.bindparam(f"seek_{seek}_{place}")


AT_WINDOWS = sa.or_(
    *((_e.segment_id == _value(n, 0)) & (_e.window_end == _value(n, 1)) for n in range(_AT_ONCE))
)
"""A condition that takes the `batches` of pairs of a segment id and a window end."""


def batches(seeks: Sequence[tuple[int, ...]]) -> Iterator[dict[str, int]]:
    """The parameters of each statement. The last is filled up with seeks that find nothing."""
    for piece in pieces(seeks, _AT_ONCE):
        filler = [(_NO_SEGMENT, *piece[0][1:])] * (_AT_ONCE - len(piece))
        yield {
            f"seek_{seek}_{place}": value
            for seek, values in enumerate([*piece, *filler])
            for place, value in enumerate(values)
        }


def last_ends(
    connection: sa.Connection,
    spans: Sequence[tuple[int, int, int]],
    estimated_by: str | None = None,
) -> dict[int, int]:
    """The end of the newest window in each (segment id, from, to) that has one, by segment id.

    With `estimated_by`, only a window in which that quantifier has an estimate counts. That reads
    every row of the span that is newer.
    """
    query = _last_ends(estimated_by is not None)
    ends = (
        end
        for batch in batches(spans)
        for end in connection.execute(query, {**batch, "quantifier": estimated_by}).one()
    )
    return {span[0]: end for span, end in zip(spans, ends, strict=False) if end is not None}


@cache
def _last_ends(estimated: bool) -> sa.Executable:
    newest = sa.select(_e.window_end).order_by(_e.window_end.desc()).limit(sa.literal_column("1"))
    if estimated:
        newest = newest.where(_e.quantifier == sa.bindparam("quantifier"))
        newest = newest.where(_e.prevalence.is_not(None))
    each = (
        newest.where(
            _e.segment_id == _value(n, 0), _e.window_end.between(_value(n, 1), _value(n, 2))
        )
        for n in range(_AT_ONCE)
    )
    return sa.select(*(query.scalar_subquery() for query in each))
