"""RabbitMQ, whose queues and streams have little in common but the connection."""

from monitor.clock import Clock
from monitor.config.events import EventSchema
from monitor.config.sources import RabbitMQSourceConfig
from monitor.sources.protocol import Source
from monitor.sources.rabbitmq_queue import QueueSource
from monitor.sources.rabbitmq_stream import StreamSource


def rabbitmq_source(
    config: RabbitMQSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
) -> Source:
    return QueueSource(config) if config.queue else StreamSource(config)
