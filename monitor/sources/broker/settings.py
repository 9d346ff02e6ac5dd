"""The settings that every source with a broker has."""

from abc import abstractmethod
from typing import Annotated, Any
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, Field, SecretStr, StringConstraints

from monitor.settings import Name
from monitor.sources.settings import SourceConfig

# With its kind and partition, a position's key must fit in 255 characters.
StreamName = Annotated[str, StringConstraints(min_length=1, max_length=230, pattern=r"^\P{Cc}*$")]


class BrokerConfig(SourceConfig):
    """The settings of a source that reads a topic, stream or queue."""

    position_key: Name | None = None
    """Tells apart two brokers that hold a stream of one name."""
    options: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Handed to the client library. They may hold secrets."""

    @property
    @abstractmethod
    def origin(self) -> str:
        """The name of the topic, stream or queue."""

    @property
    def key(self) -> str:
        """It has no address in it, so a broker that moves is not read twice."""
        return f"{self.kind}:{self.position_key or self.origin}"

    def check_beside(self, other: SourceConfig) -> None:
        if self.key == other.key:
            raise ValueError(
                f"two sources read {self.key}: remove one, or give one a `position_key` "
                "if they hold different events"
            )


def url_with_scheme(*schemes: str) -> AfterValidator:
    """Validates a broker's URL without ever quoting it."""

    def check(url: SecretStr) -> SecretStr:
        # The parser's own messages quote the URL, so none of them is passed on.
        try:
            parts = urlsplit(url.get_secret_value())
            readable = parts.scheme == "unix" or (parts.hostname and parts.port != 0)
        except ValueError:
            readable = False
        if not readable or parts.scheme not in schemes or _is_cut_short(parts):
            raise ValueError(
                f"write {schemes[0]}://user:password@host:port, with the scheme "
                f"{' or '.join(schemes)}, and percent-encode any / ? # or @ in the password"
            )
        return url

    return AfterValidator(check)


def _is_cut_short(parts: SplitResult) -> bool:
    """A bare / ? or # in a password would make its start the host, which errors show."""
    rest = parts.path + parts.query + parts.fragment
    return ":" in parts.netloc and "@" not in parts.netloc and "@" in rest.partition("=")[0]
