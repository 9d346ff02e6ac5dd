"""The settings of a source of kind `rabbitmq`: a classic or quorum queue, or a stream."""

from collections.abc import Hashable
from typing import Self

from pydantic import Field, model_validator

from monitor.settings import PositiveDuration
from monitor.sources.broker.settings import BrokerUrlConfig, StreamName

MAX_PREFETCH = 65_535  # AMQP has 16 bits for it.


class RabbitMQSourceConfig(BrokerUrlConfig):
    client_package = "pika"
    schemes = ("amqp", "amqps")
    sharing_advice = "bind one queue for each to the exchange"

    queue: StreamName | None = None
    stream: StreamName | None = None
    deduplicate_for: PositiveDuration = 3_600  # For a queue. A stream needs no ids, so it must ask.
    prefetch: int = Field(default=20_000, ge=1, le=MAX_PREFETCH)
    """The most messages that may await their commit."""

    @model_validator(mode="after")
    def _queue_or_stream(self) -> Self:
        if (self.queue is None) == (self.stream is None):
            raise ValueError("set either `queue` (classic or quorum) or `stream`")
        if self.queue and self.start == "latest":
            raise ValueError(
                'a queue has no positions, so it cannot start at "latest": purge it instead'
            )
        return self

    @property
    def origin(self) -> str:
        return self.queue or self.stream or ""

    @property
    def source_class(self) -> str:  # type: ignore[override]
        name = "queue:QueueSource" if self.queue else "stream:StreamSource"
        return f"monitor.sources.rabbitmq.{name}"

    @property
    def has_positions(self) -> bool:
        return not self.queue

    @property
    def id_horizon(self) -> int:
        is_wanted = self.queue or "deduplicate_for" in self.model_fields_set
        return self.deduplicate_for if is_wanted else 0

    @property
    def shared_consumer(self) -> Hashable | None:
        return (self.url.get_secret_value(), self.queue) if self.queue else None
