"""The `[[monitor.source]]` tables."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from monitor.settings import Name, PositiveDuration, Section
from monitor.sources.file.settings import FileSourceConfig

# With its kind and partition, a position's key must fit in 255 characters.
StreamName = Annotated[str, StringConstraints(min_length=1, max_length=230, pattern=r"^\P{Cc}*$")]

# The positions in the database are what counts events once, and these would work against them.
_KAFKA_OPTIONS_OF_OURS = {
    "bootstrap.servers": "set `brokers`",
    "metadata.broker.list": "set `brokers`",
    "group.id": "set `group`",
    "auto.offset.reset": "set `start`",
    "enable.auto.commit": "offsets are kept in the database",
    "enable.auto.offset.store": "offsets are kept in the database",
    "enable.partition.eof": "the end of a partition must be seen",
}


def _is_cut_short(parts: SplitResult) -> bool:
    """A bare / ? or # in a password would make its start the host, which errors show."""
    rest = parts.path + parts.query + parts.fragment
    return ":" in parts.netloc and "@" not in parts.netloc and "@" in rest.partition("=")[0]


def _url_with_scheme(*schemes: str) -> AfterValidator:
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


class QueueConfig(Section):
    """What the sources that read from a broker have in common."""

    kind: str
    name: Name | None = None
    start: Literal["earliest", "latest"] = "earliest"
    """Where to begin while the database has no position."""
    position_key: Name | None = None
    """Tells apart two brokers that hold a stream of one name."""
    options: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Handed to the client library. They may hold secrets."""

    @property
    def origin(self) -> str:
        """The name of the topic, stream or queue."""
        raise NotImplementedError

    @property
    def key(self) -> str:
        """Names the position. It has no address, so a broker that moves is not read twice."""
        return f"{self.kind}:{self.position_key or self.origin}"

    @property
    def label(self) -> str:
        return self.name or self.key


class KafkaSourceConfig(QueueConfig):
    kind: Literal["kafka"]
    brokers: tuple[Name, ...] = Field(min_length=1)
    topic: Annotated[StreamName, Field(pattern=r"^[A-Za-z0-9._-]+$")]
    group: StreamName | None = None
    """By default `prevmon-<monitor>-<topic>`."""

    @field_validator("brokers", mode="before")
    @classmethod
    def _split_brokers(cls, brokers: object) -> object:
        return brokers.split(",") if isinstance(brokers, str) else brokers

    @field_validator("brokers")
    @classmethod
    def _refuse_credentials(cls, brokers: tuple[str, ...]) -> tuple[str, ...]:
        if any("@" in broker for broker in brokers):
            raise ValueError("write host:port; credentials go in `options`, as sasl.username")
        return brokers

    @field_validator("options")
    @classmethod
    def _flatten_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        flat = dict(_dotted(options))
        for option, advice in _KAFKA_OPTIONS_OF_OURS.items():
            if option in flat:
                raise ValueError(f"{option} cannot be set here: {advice}")
        return flat

    @property
    def origin(self) -> str:
        return self.topic


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    """TOML reads an unquoted `sasl.username` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


class RedisSourceConfig(QueueConfig):
    kind: Literal["redis"]
    url: Annotated[SecretStr, _url_with_scheme("redis", "rediss", "unix")]
    stream: StreamName
    field: Name | None = None
    """The entry's field that holds the event as JSON."""

    @property
    def origin(self) -> str:
        return self.stream


class RabbitMQSourceConfig(QueueConfig):
    kind: Literal["rabbitmq"]
    url: Annotated[SecretStr, _url_with_scheme("amqp", "amqps")]
    queue: StreamName | None = None
    stream: StreamName | None = None
    deduplicate_for: PositiveDuration = 3_600
    """How long a queue's event ids are remembered."""
    prefetch: int = Field(default=20_000, ge=1, le=65_535)
    """The most messages that may await their commit."""

    @model_validator(mode="after")
    def _queue_or_stream(self) -> Self:
        if (self.queue is None) == (self.stream is None):
            raise ValueError("set either `queue` (classic or quorum) or `stream`")
        if self.queue and self.start == "latest":
            raise ValueError(
                'a queue has no positions, so it cannot start at "latest": purge it instead'
            )
        if self.stream and "deduplicate_for" in self.model_fields_set:
            raise ValueError("`deduplicate_for` is for queues: a stream counts once by its offsets")
        return self

    @property
    def origin(self) -> str:
        return self.queue or self.stream or ""


class NatsSourceConfig(QueueConfig):
    kind: Literal["nats"]
    url: Annotated[SecretStr, _url_with_scheme("nats", "tls")]
    stream: Annotated[StreamName, Field(pattern=r"^[^\s.*>/\\\p{Cc}]+$")]
    subject: Annotated[StreamName, Field(pattern=r"^[^\s\p{Cc}]+$")] | None = None

    @property
    def origin(self) -> str:
        return self.stream


SourceConfig = Annotated[
    FileSourceConfig
    | KafkaSourceConfig
    | RedisSourceConfig
    | RabbitMQSourceConfig
    | NatsSourceConfig,
    Field(discriminator="kind"),
]


def check_distinct_positions(sources: Iterable[SourceConfig]) -> None:
    """Refuse two sources of one monitor that would keep their positions under one key."""
    keys = [source.key for source in sources if isinstance(source, QueueConfig)]
    for key in keys:
        if keys.count(key) > 1:
            raise ValueError(
                f"two sources read {key}: remove one, or give one a `position_key` "
                "if they hold different events"
            )


def check_distinct_consumers(sources: Iterable[tuple[str, SourceConfig]]) -> None:
    """Refuse two monitors, given by name, that would each get a part of the same messages."""
    readers: dict[tuple[object, ...], str] = {}
    for monitor, source in sources:
        if isinstance(source, KafkaSourceConfig) and source.group:
            shared: tuple[object, ...] = (frozenset(source.brokers), source.topic, source.group)
            way_out = "give each its own `group`"
        elif isinstance(source, RabbitMQSourceConfig) and source.queue:
            shared = (source.url.get_secret_value(), source.queue)
            way_out = "bind one queue for each to the exchange"
        else:
            continue
        if readers.setdefault(shared, monitor) != monitor:
            raise ValueError(
                f"monitors {readers[shared]!r} and {monitor!r} would each get only a part of "
                f"{source.key}: {way_out}"
            )
