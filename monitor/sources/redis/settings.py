"""The settings of a source of kind `redis`."""

from monitor.settings import Name
from monitor.sources.broker.settings import BrokerUrlConfig, StreamName


class RedisSourceConfig(BrokerUrlConfig):
    source_class = "monitor.sources.redis.source:RedisSource"
    client_package = "redis"
    schemes = ("redis", "rediss", "unix")

    stream: StreamName
    field: Name | None = None  # The entry's field that holds the event as JSON.

    @property
    def origin(self) -> str:
        return self.stream

    @property
    def record_format(self) -> str | None:
        return self.field
