"""The whole configuration, and the tables that belong to no monitor."""

from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, ValidationInfo, field_validator, model_validator
from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from monitor.config.base import PositiveDuration, Section, beside_configuration, suggestion
from monitor.config.monitor import MonitorConfig, refuse_repeats
from monitor.config.notify import Receivers
from monitor.config.sources import check_distinct_consumers
from monitor.errors import UserError

_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mariadb": "mariadb+pymysql",
    "mysql": "mariadb+pymysql",
}


class DatabaseConfig(Section):
    url: SecretStr = Field(default=SecretStr("sqlite:///prevalence.db"), validate_default=True)
    takeover_after: PositiveDuration = 60

    @field_validator("takeover_after")
    @classmethod
    def _within_the_servers_range(cls, seconds: int) -> int:
        if seconds > 86_400:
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


class ServerConfig(Section):
    listen: str = "127.0.0.1:9753"
    token: SecretStr | None = Field(default=None, min_length=1)

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        _, colon, port = listen.rpartition(":")
        if not (colon and port.isdecimal() and int(port) < 65_536) or "/" in listen:
            raise ValueError(f'{listen!r} is not HOST:PORT, as in "127.0.0.1:9753"')
        return listen

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]") or "127.0.0.1"

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])


class Config(Section):
    database: DatabaseConfig = Field(default={}, validate_default=True)
    server: ServerConfig = ServerConfig()
    monitors: tuple[MonitorConfig, ...] = Field(alias="monitor", min_length=1)
    notify: Receivers = ()

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        refuse_repeats("monitors", (monitor.name for monitor in self.monitors))
        check_distinct_consumers(
            (monitor.name, source) for monitor in self.monitors for source in monitor.sources
        )
        return self

    @model_validator(mode="after")
    def _receivers_name_what_exists(self) -> Self:
        monitors = {monitor.name for monitor in self.monitors}
        alerts = {alert.label for monitor in self.monitors for alert in monitor.alerts}
        for index, receiver in enumerate(self.notify):
            for key, known in (("monitors", monitors), ("alerts", alerts)):
                for name in set(getattr(receiver, key) or ()) - known:
                    raise ValueError(
                        f"notify[{index}].{key}: there is no {name!r}: {suggestion(name, known)}"
                    )
        return self

    def select(self, name: str | None) -> tuple[MonitorConfig, ...]:
        """The monitor of that name, or all of them."""
        chosen = tuple(monitor for monitor in self.monitors if name in (None, monitor.name))
        if not chosen:
            names = ", ".join(monitor.name for monitor in self.monitors)
            raise UserError(f"there is no monitor {name!r}: the configuration has {names}")
        return chosen
