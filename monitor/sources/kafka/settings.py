"""The settings of a source of kind `kafka`."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Annotated, Any

from pydantic import Field, ValidatorFunctionWrapHandler, field_validator

from monitor.settings import Name
from monitor.sources.broker.settings import BrokerConfig, StreamName
from monitor.sources.kafka.registry_settings import RegistryOptions

# The positions in the database are what counts events once, and these would work against them.
_RESERVED_OPTIONS = {
    "bootstrap.servers": "set `brokers`",
    "metadata.broker.list": "set `brokers`",
    "group.id": "set `group`",
    "auto.offset.reset": "set `start`",
    "enable.auto.commit": "offsets are kept in the database",
    "enable.auto.offset.store": "offsets are kept in the database",
    "enable.partition.eof": "the end of a partition must be seen",
}


class KafkaSourceConfig(BrokerConfig):
    source_class = "monitor.sources.kafka.source:KafkaSource"
    client_package = "confluent_kafka"
    sharing_advice = "give each its own `group`"

    brokers: tuple[Name, ...] = Field(min_length=1)
    topic: Annotated[StreamName, Field(pattern=r"^[A-Za-z0-9._-]+$")]
    group: StreamName | None = None  # By default `prevmon-<monitor>-<topic>`.
    schema_registry: RegistryOptions | None = Field(default=None, repr=False)

    @field_validator("brokers", mode="wrap")
    @classmethod
    def _check_brokers(cls, given: object, validate: ValidatorFunctionWrapHandler) -> object:
        brokers = validate(given.split(",") if isinstance(given, str) else given)
        if any("@" in broker for broker in brokers):
            raise ValueError("write host:port; credentials go in `options`, as sasl.username")
        return brokers

    @field_validator("options")
    @classmethod
    def _flatten_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        flat = dict(_dotted(options))
        for option, advice in _RESERVED_OPTIONS.items():
            if option in flat:
                raise ValueError(f"{option} cannot be set here: {advice}")
        return flat

    def choice(self, option: str, default: str) -> str:
        """An option that names one of a few values. librdkafka takes those in any case."""
        return str(self.options.get(option, default)).lower()

    @property
    def origin(self) -> str:
        return self.topic

    @property
    def address(self) -> str:
        return ",".join(self.brokers)

    def secrets(self) -> Iterator[str]:
        yield from super().secrets()
        for name, value in (self.schema_registry or {}).items():
            if name.endswith(("user.info", "password", "secret", "token", "proxy")):
                yield str(value)

    @property
    def shared_consumer(self) -> Hashable | None:
        return (frozenset(self.brokers), self.topic, self.group) if self.group else None


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    """TOML reads an unquoted `sasl.username` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
