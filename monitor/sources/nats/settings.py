"""The settings of a source of kind `nats`."""

from typing import Annotated

from pydantic import Field, SecretStr

from monitor.sources.broker.settings import BrokerUrlConfig, StreamName, url_with_scheme
from monitor.sources.protocol import Source


class NatsSourceConfig(BrokerUrlConfig):
    """A NATS JetStream stream."""

    client_package = "nats"

    url: Annotated[SecretStr, url_with_scheme("nats", "tls")]
    stream: Annotated[StreamName, Field(pattern=r"^[^\s.*>/\\\p{Cc}]+$")]
    subject: Annotated[StreamName, Field(pattern=r"^[^\s\p{Cc}]+$")] | None = None

    @property
    def origin(self) -> str:
        return self.stream

    def source_class(self) -> type[Source]:
        from monitor.sources.nats.source import NatsSource

        return NatsSource
