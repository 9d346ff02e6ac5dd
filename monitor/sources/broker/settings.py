"""The settings that every source with a broker has."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar
from urllib.parse import SplitResult, parse_qsl, urlsplit

from pydantic import Field, SecretStr, StringConstraints, field_validator

from monitor.settings import Name
from monitor.sources.settings import SourceConfig

# With its kind and partition, a position's key must fit in 255 characters.
StreamName = Annotated[str, StringConstraints(min_length=1, max_length=230, pattern=r"^\P{Cc}*$")]

_SECRET_NAME = re.compile(r"pass|secret|token|seed|jaas|key.*(pem|data)|oauthbearer\.config", re.I)


class BrokerConfig(SourceConfig):
    duplicate_advice = "remove one, or give one a `position_key` if they hold different events"

    position_key: Name | None = None  # Tells apart two brokers that hold a stream of one name.
    options: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Handed to the client library. They may hold secrets."""

    @property
    @abstractmethod
    def origin(self) -> str:
        """The name of the topic, stream or queue."""

    @property
    @abstractmethod
    def address(self) -> str:
        """Where the broker is, without credentials."""

    @property
    def key(self) -> str:
        """It has no address in it, so a broker that moves is not read twice."""
        return f"{self.kind}:{self.position_key or self.origin}"

    def secrets(self) -> Iterator[str]:
        """What no message may show."""
        return _secrets_in(self.options)


class BrokerUrlConfig(BrokerConfig):
    """The settings of a source whose broker is named by a URL, which may hold credentials."""

    schemes: ClassVar[tuple[str, ...]]

    url: SecretStr

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: SecretStr) -> SecretStr:
        # The parser's own messages quote the URL, so none of them is passed on.
        try:
            parts = urlsplit(url.get_secret_value())
            readable = parts.scheme == "unix" or (parts.hostname and parts.port != 0)
        except ValueError:
            readable = False
        if not readable or parts.scheme not in cls.schemes or _is_cut_short(parts):
            raise ValueError(
                f"write {cls.schemes[0]}://user:password@host:port, with the scheme "
                f"{' or '.join(cls.schemes)}, and percent-encode any / ? # or @ in the password"
            )
        return url

    @property
    def address(self) -> str:
        parts = urlsplit(self.url.get_secret_value())
        return parts.netloc.rpartition("@")[2] or parts.path

    def secrets(self) -> Iterator[str]:
        yield from super().secrets()
        parts = urlsplit(self.url.get_secret_value())
        # A lone name before the @ is a token.
        yield parts.password or parts.username or ""
        for name, value in parse_qsl(parts.query):
            if _SECRET_NAME.search(name) or _SECRET_NAME.search(value):
                yield value


def _secrets_in(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets_in(value)
        elif _SECRET_NAME.search(name) and not isinstance(value, bool):
            yield str(value)


def _is_cut_short(parts: SplitResult) -> bool:
    """A bare / ? or # in a password would make its start the host, which errors show."""
    rest = parts.path + parts.query + parts.fragment
    return ":" in parts.netloc and "@" not in parts.netloc and "@" in rest.partition("=")[0]
