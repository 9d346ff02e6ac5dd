"""Once imported, notes each statement to SQLite that 3.34, which RHEL 9 has, could not run."""

import re
from functools import lru_cache

import sqlalchemy as sa

_NEWER_FUNCTIONS = (
    "ceil ceiling exp ln log log2 log10 mod pi pow power sign sqrt trunc "  # 3.35
    "unixepoch format unhex octet_length timediff concat concat_ws string_agg if unistr "
    r"json_error_position json_pretty jsonb\w*"
)
_NEWER = re.compile(
    r"\bRETURNING\b|\bDROP\s+COLUMN\b|\bMATERIALIZED\b|\bON\s+CONFLICT\s+DO\s+UPDATE\b|->"
    r"|\)\s*STRICT\b|\b(RIGHT|FULL)\s+(OUTER\s+)?JOIN\b|\bIS\s+(NOT\s+)?DISTINCT\s+FROM\b"
    rf"|\b({'|'.join(_NEWER_FUNCTIONS.split())})\(",
    re.IGNORECASE,
)
TOO_NEW: list[str] = []


@lru_cache(maxsize=4096)
def is_too_new(statement: str) -> bool:
    # Alembic's own insert has RETURNING only where SQLite knows it.
    return bool(_NEWER.search(statement)) and "INTO alembic_version" not in statement


@sa.event.listens_for(sa.Engine, "before_cursor_execute")
def _note(connection, _cursor, statement, *_):
    if connection.dialect.name == "sqlite" and is_too_new(statement):
        TOO_NEW.append(statement)
