"""Which class reads which kind of source."""

from importlib import import_module
from importlib.util import find_spec

from monitor.clock import Clock
from monitor.config.events import EventSchema
from monitor.config.sources import SourceConfig
from monitor.errors import UserError
from monitor.sources.protocol import Source

# kind -> (its class, its client library). The module and the extra are named after the kind.
_SOURCES = {
    "file": ("FileSource", None),
    "kafka": ("KafkaSource", "confluent_kafka"),
    "redis": ("RedisSource", "redis"),
    "rabbitmq": ("RabbitMQSource", "pika"),
    "nats": ("NatsSource", "nats"),
}


def create_source(
    config: SourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
) -> Source:
    """The source for this configuration, not yet connected."""
    class_name, client = _SOURCES[config.kind]
    if client and find_spec(client) is None:
        raise UserError(
            f"source {config.label!r} needs the Python package {client}, which is not installed: "
            f"run  pip install 'prevalence-monitor[{config.kind}]'  "
            f"(in a clone:  pip install '.[{config.kind}]')"
        )
    source_class = getattr(import_module(f"monitor.sources.{config.kind}"), class_name)
    return source_class(config, schema, monitor_name, clock)
