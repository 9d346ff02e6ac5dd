"""The settings of a source of kind `nats`: a JetStream stream."""

from typing import Annotated

from pydantic import Field

from monitor.sources.broker.settings import BrokerUrlConfig, StreamName


class NatsSourceConfig(BrokerUrlConfig):
    source_class = "monitor.sources.nats.source:NatsSource"
    client_package = "nats"
    schemes = ("nats", "tls")

    stream: Annotated[StreamName, Field(pattern=r"^[^\s.*>/\\\p{Cc}]+$")]
    subject: Annotated[StreamName, Field(pattern=r"^[^\s\p{Cc}]+$")] | None = None

    @property
    def origin(self) -> str:
        return self.stream
