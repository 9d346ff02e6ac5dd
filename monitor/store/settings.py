"""The `[database]` table of the configuration."""

from pathlib import Path

from pydantic import Field, SecretStr, ValidationInfo, field_validator
from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from monitor.settings import PositiveDuration, Section, beside_configuration

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mariadb": "mariadb+pymysql",
    "mysql": "mariadb+pymysql",
}
# The servers limit their timeouts: PostgreSQL's are milliseconds in 32 bits.
_LONGEST_TAKEOVER_SECONDS = 86_400


class DatabaseConfig(Section):
    """Where the history is kept, and how soon a silent worker loses its locks to another."""

    url: SecretStr = Field(default=SecretStr("sqlite:///prevalence.db"), validate_default=True)
    takeover_after: PositiveDuration = 60

    @field_validator("takeover_after")
    @classmethod
    def _within_the_servers_range(cls, seconds: int) -> int:
        if seconds > _LONGEST_TAKEOVER_SECONDS:
            raise ValueError("this must be at most 1d")
        return seconds

    @field_validator("url")
    @classmethod
    def _resolve(cls, written: SecretStr, info: ValidationInfo) -> SecretStr:
        try:
            url = make_url(written.get_secret_value())
        except (ArgumentError, ValueError):
            raise ValueError(
                "this is not a database URL: write sqlite:///FILE, "
                "postgresql://USER:PASSWORD@HOST/NAME or mariadb://USER:PASSWORD@HOST/NAME"
            ) from None
        if "@" in f"{url.host or ''}" or (url.host and "@" in (url.database or "")):
            # Otherwise the password's tail is taken for the host, and errors would show it.
            raise ValueError("write an @ or / in the password as %40 or %2F")
        backend = url.drivername.partition("+")[0].lower()
        if backend not in _DRIVERS:
            raise ValueError(f"{backend!r} is not supported: use sqlite, postgresql or mariadb")
        url = url.set(drivername=_DRIVERS[backend])
        if backend == "sqlite":
            if url.host or url.database in (None, "", ":memory:"):
                raise ValueError("SQLite needs a file, as in sqlite:///prevalence.db")
            path = beside_configuration(Path(url.database or ""), info)
            url = url.set(database=str(path.absolute()))
        return SecretStr(url.render_as_string(hide_password=False))

    @property
    def address(self) -> URL:
        return make_url(self.url.get_secret_value())
