"""The kinds of source, and how a `[[monitor.source]]` table becomes one."""

from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Annotated

from monitor.errors import missing_extra
from monitor.events.schema import EventSchema
from monitor.settings import by_kind
from monitor.sources.protocol import Source
from monitor.sources.settings import SourceConfig
from monitor.times import Clock

SOURCES = {
    "file": "monitor.sources.file.settings:FileSourceConfig",
    "http": "monitor.sources.http.settings:HttpSourceConfig",
    "kafka": "monitor.sources.kafka.settings:KafkaSourceConfig",
    "nats": "monitor.sources.nats.settings:NatsSourceConfig",
    "rabbitmq": "monitor.sources.rabbitmq.settings:RabbitMQSourceConfig",
    "redis": "monitor.sources.redis.settings:RedisSourceConfig",
}
"""Each kind's settings class. It is imported when a configuration names the kind."""

AnySourceConfig = Annotated[SourceConfig, by_kind(SOURCES)]
"""The type of a field that takes a source of any registered kind."""


def create_source(
    config: SourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
) -> Source:
    """The source for this configuration, not yet connected."""
    package = config.client_package
    if package and find_spec(package) is None:
        raise missing_extra(
            f"source {config.label!r} needs the Python package {package}, which is not installed",
            config.kind,
        )
    return resolve_name(config.source_class)(config, schema, monitor_name, clock)
