"""Whether a database server is set up so that a daemon can work on it."""

from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa

from monitor.errors import UserError
from monitor.store import migrate, tables
from monitor.store.failures import is_denied

_SESSION_ID = {"postgresql": "SELECT pg_backend_pid()", "mariadb": "SELECT CONNECTION_ID()"}
# MariaDB checks a privilege before it looks for the table, so none of these does anything.
_ABSENT = "prevmon_no_such_table"
_TO_MIGRATE = {
    "CREATE": f"CREATE TABLE {_ABSENT} LIKE {_ABSENT}_either",
    "ALTER": f"ALTER TABLE {_ABSENT} ADD COLUMN a INT",
    "INDEX": f"CREATE INDEX a ON {_ABSENT} (a)",
    "DROP": f"DROP VIEW {_ABSENT}",
    "CREATE VIEW": f"CREATE VIEW {_ABSENT} AS SELECT * FROM {_ABSENT}_either",
}
_TO_WORK = {
    "SELECT": "EXPLAIN SELECT 1 FROM {table}",
    "INSERT": "EXPLAIN INSERT INTO {table} ({column}) VALUES (1)",
    "UPDATE": "EXPLAIN UPDATE {table} SET {column} = 1",
    "DELETE": "EXPLAIN DELETE FROM {table}",
}
_LACKING_IN_POSTGRESQL = """
SELECT privilege, relname FROM pg_class, unnest(CAST(:privileges AS text[])) AS privilege
WHERE relkind = 'r' AND relname = ANY(:tables) AND pg_table_is_visible(oid)
  AND NOT has_table_privilege(oid, privilege)
UNION ALL
SELECT 'USAGE', relname FROM pg_class
WHERE CASE WHEN relkind = 'S' AND relname = ANY(:sequences) AND pg_table_is_visible(oid)
      THEN NOT has_sequence_privilege(oid, 'USAGE, UPDATE') END
"""
_NOT_OWNED = """
SELECT relname FROM pg_class
WHERE relname = ANY(:tables) AND pg_table_is_visible(oid) AND NOT pg_has_role(relowner, 'USAGE')
"""
_NOT_UTF8_IN_MARIADB = """
SELECT table_name, character_set_name FROM information_schema.columns
WHERE table_schema = DATABASE() AND character_set_name <> 'utf8mb4'
"""
_NAMES_SHOWN = 4


def examine(connection: sa.Connection, another: sa.Connection) -> list[str]:
    """Raise UserError for what rules out a start, and return the lesser problems."""
    refuse_pooler(connection, another)
    refuse_no_schema(connection)
    revision, encoding = migrate.stored_revision(connection, "it"), _wrong_encoding(connection)
    if encoding and revision is None:  # One that has a history must still open.
        raise UserError(encoding)
    problems = [encoding]
    if revision == migrate.known_revisions()[-1]:
        problems.append(_lacking_privileges(connection))
    else:
        _refuse_unable_to_migrate(connection)
    return [problem for problem in problems if problem]


def refuse_pooler(first: sa.Connection, second: sa.Connection) -> None:
    """Raise UserError unless each connection keeps a session of its own between transactions."""
    sessions = []
    # A pooler hands out either the session that was used last, or each in turn.
    for connection in (first, first, second, first):
        with connection.begin():
            sessions.append(connection.scalar(sa.text(_SESSION_ID[connection.dialect.name])))
    if len({*sessions[:2], sessions[3]}) > 1 or sessions[2] == sessions[0]:
        raise UserError(
            "a connection pooler in transaction mode is in the way, and locks would not hold. "
            "Set its pool_mode to session, or point database.url at the server itself"
        )


def refuse_no_schema(connection: sa.Connection) -> None:
    if connection.dialect.name == "mariadb":
        if connection.scalar(sa.text("SELECT DATABASE()")) is None:
            raise UserError("database.url names no database: end it with /NAME")
    elif connection.scalar(sa.text("SELECT current_schema()")) is None:
        query = sa.text("SELECT current_user, current_setting('search_path')")
        role, path = connection.execute(query).one()
        raise UserError(
            f"the role {role} can use no schema in its search_path ({path}). Create one for it, "
            f"or run: GRANT USAGE, CREATE ON SCHEMA public TO {role}"
        )


def _refuse_unable_to_migrate(connection: sa.Connection) -> None:
    """Asked beforehand, since MariaDB cannot undo half of a migration."""
    if connection.dialect.name == "mariadb":
        lacking = [name for name, sql in _TO_MIGRATE.items() if _is_denied(connection, sql)]
        lacking += [
            name
            for name, sql in _TO_WORK.items()
            if _is_denied(connection, sql.format(table=_ABSENT, column="a"))
        ]
        if lacking:
            raise UserError(
                f"cannot create or upgrade the tables, since the user lacks {', '.join(lacking)} "
                "on the database. Grant that to the user in database.url"
            )
        return
    query = (
        "SELECT current_user, current_schema(), has_schema_privilege(current_schema(), 'CREATE')"
    )
    role, schema, may_create = connection.execute(sa.text(query)).one()
    if not may_create:
        raise UserError(
            f"cannot create or upgrade the tables. Run: GRANT CREATE ON SCHEMA {schema} TO {role}"
        )
    if others := connection.scalars(sa.text(_NOT_OWNED), {"tables": _table_names()}).all():
        raise UserError(
            f"cannot upgrade the tables, since the role {role} does not own {_some(list(others))}. "
            "Run once as their owner"
        )


def _lacking_privileges(connection: sa.Connection) -> str | None:
    """What the user may not do to the tables, as a message."""
    by_privilege = defaultdict(list)
    for privilege, table in _lacking(connection):
        by_privilege[privilege].append(table)
    if not by_privilege:
        return None
    listed = "; ".join(f"{name} on {_some(own)}" for name, own in by_privilege.items())
    return f"the user lacks {listed}. Grant that to the user in database.url"


def _wrong_encoding(connection: sa.Connection) -> str | None:
    """Why some text could not be stored, as a message."""
    if connection.dialect.name == "postgresql":
        query = "SELECT current_setting('server_encoding'), current_setting('client_encoding')"
        stored, sent = connection.execute(sa.text(query)).one()
        if stored != "UTF8":
            way_out = "Use a database made with: CREATE DATABASE ... ENCODING 'UTF8'"
            return _not_utf8(f"its encoding is {stored}", f"{way_out} TEMPLATE template0")
        option, is_utf8 = "client_encoding", sent == "UTF8"
    else:
        # The database's own default does not matter, since each table states its character set.
        found = connection.execute(sa.text(_NOT_UTF8_IN_MARIADB))
        if wrong := {table: name for table, name in found if table in tables.metadata.tables}:
            return _not_utf8(
                f"the character set of {_some(list(wrong))} is {min(wrong.values())}",
                "Run: ALTER TABLE ... CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin",
            )
        sent = connection.scalar(sa.text("SELECT @@character_set_connection"))
        option, is_utf8 = "charset", sent == "utf8mb4"
    if is_utf8:
        return None
    return _not_utf8(f"the connection's encoding is {sent}", f"Remove {option} from database.url")


def _not_utf8(cause: str, way_out: str) -> str:
    return f"{cause}, not UTF-8, so one character in an event can stop ingest. {way_out}"


def _lacking(connection: sa.Connection) -> Iterator[tuple[str, str]]:
    if connection.dialect.name == "postgresql":
        names = _table_names()
        sequences = [f"{name}_id_seq" for name in names]
        wanted = {"privileges": list(_TO_WORK), "tables": names, "sequences": sequences}
        rows = connection.execute(sa.text(_LACKING_IN_POSTGRESQL), wanted)
        yield from ((row.privilege, row.relname) for row in rows)
        return
    quote = connection.dialect.identifier_preparer.quote_identifier
    for privilege, statement in _TO_WORK.items():
        for name, table in tables.metadata.tables.items():
            sql = statement.format(table=quote(name), column=quote(table.c[0].name))
            if _is_denied(connection, sql):
                yield privilege, name


def _is_denied(connection: sa.Connection, statement: str) -> bool:
    """On MariaDB, where a failed statement leaves its transaction usable."""
    try:
        connection.exec_driver_sql(statement)
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise
        return is_denied(error)
    return False


def _table_names() -> list[str]:
    return list(tables.metadata.tables)


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
