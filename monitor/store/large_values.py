"""Values that no one statement could carry to MariaDB, whose packets hold 16 MB by default.

Such a value is left empty in its row, and lies in pieces in a second table with the same key.
A foreign key deletes and moves the pieces with their row. The other databases take 1 GB whole.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, AnyStr

import sqlalchemy as sa

from monitor.store.failures import DatabaseUnavailableError
from monitor.store.tables import VALUE_PIECES

# The driver writes a byte as up to two characters, and joins rows into statements of about 1 MB.
LONGEST_WHOLE = 4 << 20
PIECE_BYTES = 1 << 20

_Row = Mapping[str, Any]
_COLUMN_OF = {column.table: column for column in VALUE_PIECES}


def write(
    connection: sa.Connection, statement: sa.Insert, table: sa.Table, rows: Sequence[_Row]
) -> None:
    """Execute an insert or an upsert of these rows, whatever the size of their values."""
    column = _COLUMN_OF.get(table)
    if column is None or connection.dialect.name != "mariadb":
        connection.execute(statement, rows)
        return
    name, fitting, large = column.name, [], []
    for row in rows:
        value = row[name]
        data = value.encode() if isinstance(value, str) else value
        if len(data) > LONGEST_WHOLE:
            large.append(({key.name: row[key.name] for key in table.primary_key}, data))
            row = {**row, name: value[:0]}
        fitting.append(row)
    connection.execute(statement, fitting)
    pieces = VALUE_PIECES[column]
    for key, data in large:
        connection.execute(pieces.delete().filter_by(**key))
        for number, piece in enumerate(cut(data)):
            connection.execute(pieces.insert(), key | {"piece": number, "data": piece})


def cut(data: bytes) -> Iterator[bytes]:
    return (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))


def whole(connection: sa.Connection, column: sa.Column[Any], found: AnyStr, *key: Any) -> AnyStr:
    """The value, given what was `found` in the column of the row with this primary key."""
    if found:
        return found
    pieces = VALUE_PIECES[column]
    # With its row, since a transaction that is no snapshot may meet a newer value by now.
    query = sa.select(column, pieces.c.data).outerjoin_from(column.table, pieces)
    its_row = (part == value for part, value in zip(column.table.primary_key, key, strict=True))
    rows = connection.execute(query.add_columns(pieces.c.piece).where(*its_row)).all()
    if not rows:
        raise DatabaseUnavailableError(f"a row of {column.table.name} went while it was read")
    if rows[0][0] or rows[0].data is None:
        return rows[0][0]
    data = b"".join(row.data for row in sorted(rows, key=lambda row: row.piece))
    return data.decode() if isinstance(found, str) else data


def length(column: sa.Column[bytes]) -> sa.ColumnElement[int]:
    """In bytes, whether the value is whole or in pieces."""
    pieces = VALUE_PIECES[column]
    of_its_row = (pieces.c[key.name] == key for key in column.table.primary_key)
    total = sa.select(sa.func.sum(sa.func.length(pieces.c.data))).where(*of_its_row)
    in_pieces = sa.cast(sa.func.coalesce(total.scalar_subquery(), 0), sa.BigInteger)
    return sa.case((sa.func.length(column) > 0, sa.func.length(column)), else_=in_pieces)
