"""RabbitMQ, whose queues and streams have little in common but the connection."""

from monitor.clock import Clock
from monitor.events.schema import EventSchema
from monitor.sources.protocol import Source
from monitor.sources.rabbitmq.queue import QueueSource
from monitor.sources.rabbitmq.stream import StreamSource
from monitor.sources.settings import RabbitMQSourceConfig


def rabbitmq_source(
    config: RabbitMQSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
) -> Source:
    return QueueSource(config) if config.queue else StreamSource(config)
