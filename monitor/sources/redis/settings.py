"""The settings of a source of kind `redis`."""

from typing import Annotated

from pydantic import SecretStr

from monitor.settings import Name
from monitor.sources.broker.settings import BrokerUrlConfig, StreamName, url_with_scheme
from monitor.sources.protocol import Source


class RedisSourceConfig(BrokerUrlConfig):
    """A Redis stream."""

    client_package = "redis"

    url: Annotated[SecretStr, url_with_scheme("redis", "rediss", "unix")]
    stream: StreamName
    field: Name | None = None
    """The entry's field that holds the event as JSON."""

    @property
    def origin(self) -> str:
        return self.stream

    def source_class(self) -> type[Source]:
        from monitor.sources.redis.source import RedisSource

        return RedisSource

    @property
    def record_format(self) -> str | None:
        return self.field
