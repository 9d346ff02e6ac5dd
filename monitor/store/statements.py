"""Statements that the three databases spell differently, or limit in size."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite

Item = TypeVar("Item")


def pieces(items: Sequence[Item], size: int = 500) -> Iterator[Sequence[Item]]:
    """Slices small enough for one statement's parameters."""
    return (items[start : start + size] for start in range(0, len(items), size))


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    adding: tuple[str, ...] = (),
) -> None:
    """Insert rows, or overwrite those with their primary keys. Columns in `adding` accumulate."""
    if rows:
        connection.execute(_upsert(connection.dialect.name, table, tuple(rows[0]), adding), rows)


@cache
def _upsert(
    dialect: str, table: sa.Table, columns: tuple[str, ...], adding: tuple[str, ...]
) -> sa.Insert:
    def changes(incoming: Any) -> dict[str, Any]:
        names = [name for name in columns if not table.c[name].primary_key] or columns
        return {
            name: table.c[name] + incoming[name] if name in adding else incoming[name]
            for name in names
        }

    if dialect == "mariadb":
        insert = mysql.insert(table)
        return insert.on_duplicate_key_update(changes(insert.inserted))
    standard = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return standard.on_conflict_do_update(
        index_elements=list(table.primary_key), set_=changes(standard.excluded)
    )
