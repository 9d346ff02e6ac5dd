"""The whole configuration, and the tables that belong to no monitor."""

from typing import Any, Self

from pydantic import Field, PrivateAttr, SecretStr, field_validator, model_validator

from monitor.config.monitor import MonitorConfig, refuse_repeats
from monitor.errors import UserError
from monitor.logs import LogFormat
from monitor.notify.receivers.registry import Receivers
from monitor.settings import Section
from monitor.sources.settings import check_distinct_consumers
from monitor.spelling import suggestion
from monitor.store.settings import DatabaseConfig


class ServerConfig(Section):
    listen: str = "127.0.0.1:9753"
    token: SecretStr | None = Field(default=None, min_length=1)
    write_token: SecretStr | None = Field(default=None, min_length=1)

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        _, colon, port = listen.rpartition(":")
        if not (colon and port.isdecimal() and int(port) < 65_536) or "/" in listen:
            raise ValueError(f'{listen!r} is not HOST:PORT, as in "127.0.0.1:9753"')
        return listen

    @model_validator(mode="after")
    def _usable_write_token(self) -> Self:
        if self.write_token is None:
            return self
        if self.write_token == self.token:
            raise ValueError("write_token is the same as token, so every reader could write")
        secret = self.write_token.get_secret_value()
        if secret != secret.strip() or not secret.isprintable():
            raise ValueError(
                "write_token has a control character, or a space at one end, "
                "which no HTTP header can carry"
            )
        return self

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]") or "127.0.0.1"

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])


class LogConfig(Section):
    format: LogFormat = "text"


class Config(Section):
    database: DatabaseConfig = Field(default={}, validate_default=True)
    server: ServerConfig = ServerConfig()
    log: LogConfig = LogConfig()
    monitors: tuple[MonitorConfig, ...] = Field(alias="monitor", min_length=1)
    notify: Receivers = ()

    _origin: str = PrivateAttr()
    _identity: str = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._origin = (context or {}).get("origin", "the configuration")
        self._identity = (context or {}).get("identity", self._origin)

    @property
    def origin(self) -> str:
        """The file that it was read from, for messages."""
        return self._origin

    @property
    def identity(self) -> str:
        """Tells it from other configurations on the same database, however it is edited."""
        return self._identity

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        refuse_repeats("monitors", (monitor.name for monitor in self.monitors))
        events = [(m.name, source) for m in self.monitors for source in m.sources]
        labels = [(f"{m.name} (labels)", each) for m in self.monitors for each in m.labels.sources]
        check_distinct_consumers([*events, *labels])
        return self

    @model_validator(mode="after")
    def _posts_can_be_made(self) -> Self:
        for monitor in self.monitors if self.server.write_token is None else ():
            if any(source.kind == "http" for source in monitor.sources):
                raise ValueError(
                    f"monitor {monitor.name!r} has an http source, and nothing can be posted "
                    'without a token: set write_token = "${PREVMON_WRITE_TOKEN}" under [server]'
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
