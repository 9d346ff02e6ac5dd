"""Bring a database's tables up to this release, or say why not."""

from pathlib import Path

import sqlalchemy as sa

from monitor.errors import UserError

_IN_WHEEL = Path(__file__).with_name("migrations")
MIGRATIONS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "migrations"
VERSION_TABLE = "alembic_version"


def known_revisions() -> list[str]:
    """Oldest first. Read from the file names, which spares most starts the import of Alembic."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def stored_revision(connection: sa.Connection, where: str) -> str | None:
    """The database's revision, None if it has none yet. Refuses one that we do not know."""
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    revision = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if revision is not None and revision not in known_revisions():
        raise UserError(
            f"{where} has the schema revision {revision!r}, so a newer release of "
            "prevalence-monitor or another program wrote it. Upgrade prevalence-monitor, "
            "or point database.url at another database"
        )
    return revision


def upgrade(connection: sa.Connection, revision: str = "head") -> None:
    """Apply the missing migrations within the connection's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)
