"""Which class reads which kind of source."""

from importlib import import_module
from importlib.util import find_spec

from monitor.clock import Clock
from monitor.errors import UserError
from monitor.events.schema import EventSchema
from monitor.sources.protocol import Source
from monitor.sources.settings import SourceConfig

# kind -> (what builds it, its client library). Its module and extra are named after it.
_SOURCES = {
    "file": ("FileSource", None),
    "kafka": ("KafkaSource", "confluent_kafka"),
    "redis": ("RedisSource", "redis"),
    "rabbitmq": ("rabbitmq_source", "pika"),
    "nats": ("NatsSource", "nats"),
}


def create_source(
    config: SourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
) -> Source:
    """The source for this configuration, not yet connected."""
    builder_name, client = _SOURCES[config.kind]
    if client and find_spec(client) is None:
        raise UserError(
            f"source {config.label!r} needs the Python package {client}, which is not installed: "
            f"run  pip install 'prevalence-monitor[{config.kind}]'  "
            f"(in a clone:  pip install '.[{config.kind}]')"
        )
    build = getattr(import_module(f"monitor.sources.{config.kind}.source"), builder_name)
    return build(config, schema, monitor_name, clock)
