"""The `[database]` table of the configuration."""

import re
from itertools import zip_longest
from pathlib import Path

from pydantic import Field, SecretStr, ValidationInfo, field_validator
from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from monitor.settings import PositiveDuration, Section, beside_configuration
from monitor.store.budget import FEWEST_CONNECTIONS

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mariadb": "mariadb+pymysql",
    "mysql": "mariadb+pymysql",
}
# The servers limit their timeouts: PostgreSQL's are milliseconds in 32 bits.
_LONGEST_TAKEOVER_SECONDS = 86_400
_DEFAULT_PORTS = {"postgresql": 5432, "mariadb": 3306}
# SQLAlchemy cannot parse libpq's HOST:PORT,HOST:PORT, so those move into the query.
_SEVERAL_HOSTS = re.compile(
    r"(?P<start>[\w+]+://(?:[^@]*@)?)(?P<hosts>[^@/?]*,[^@/?]*)([/?][^@]*)?"
)


class DatabaseConfig(Section):
    """Where the history is kept, and how a process shares it with others."""

    url: SecretStr = Field(default=SecretStr("sqlite:///prevalence.db"), validate_default=True)
    takeover_after: PositiveDuration = 60
    connections: int = Field(default=20, ge=FEWEST_CONNECTIONS, strict=True)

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
            url = _parse(written.get_secret_value())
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

    @property
    def path(self) -> Path | None:
        """The file, if it is SQLite's."""
        url = self.address
        return Path(url.database or "") if url.get_backend_name() == "sqlite" else None

    @property
    def hosts(self) -> list[tuple[str, int]]:
        """The hosts that the URL's query lists, in the order in which they are tried."""
        url = self.address
        names, ports = (_listed(url, key) for key in ("host", "port"))
        default = _DEFAULT_PORTS[url.get_backend_name()]
        ports = ports * len(names) if len(ports) == 1 else ports
        given = dict(enumerate(ports))
        found = []
        for index, name in enumerate(names):
            host, port = name.split(":") if name.count(":") == 1 else (name, given.get(index))
            found.append((host, int(port or default)))
        return found

    @property
    def description(self) -> str:
        """Where it is, without any secret."""
        if self.path:
            return str(self.path)
        url = self.address
        names = _listed(url, "host") or [url.host or ""]
        ports = _listed(url, "port") or [str(url.port or "")]
        pairs = zip_longest(names, ports[: len(names)])
        hosts = ",".join(f"{name}:{port}" if port else name for name, port in pairs)
        return f"{url.get_backend_name()}://{hosts}/{url.database or ''}"


def _parse(text: str) -> URL:
    if not (match := _SEVERAL_HOSTS.fullmatch(text)) or text.lower().startswith("sqlite"):
        return make_url(text)
    each = [make_url(f"any://{host}") for host in match["hosts"].split(",")]
    hosts = ",".join(one.host or "" for one in each)
    ports = ",".join(str(one.port or "") for one in each)
    url = make_url(match["start"] + (match[3] or ""))
    return url.update_query_dict({"host": hosts} | ({"port": ports} if ports.strip(",") else {}))


def _listed(url: URL, key: str) -> list[str]:
    return [item for value in url.normalized_query.get(key, ()) for item in value.split(",")]
