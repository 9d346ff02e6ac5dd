"""What the sources that read RabbitMQ's queues and its streams share."""

from functools import cached_property

from monitor.sources.broker.client import READ_WAIT
from monitor.sources.broker.source import BrokerSource
from monitor.sources.rabbitmq.amqp import AmqpConnection
from monitor.sources.rabbitmq.inbox import Inbox
from monitor.sources.rabbitmq.settings import RabbitMQSourceConfig

SIZE_SAMPLE = 5  # Messages whose sizes set the prefetch.


class RabbitMQSource(BrokerSource[RabbitMQSourceConfig]):
    """Holds the connection, and the channel that messages are consumed on."""

    _inbox: Inbox

    def keep_alive(self) -> None:
        self._amqp.run()

    @cached_property
    def _amqp(self) -> AmqpConnection:
        """Kept when the source closes, so that it reconnects with the prefetch that it learnt."""
        return AmqpConnection(self._config, self._errors)

    def _connect(self) -> None:
        self._amqp.connect(self._on_close)
        self._channel = self._amqp.channel()

    def _await_messages(self, due: int) -> None:
        """Wait for a quarter of the prefetch at most, so that the broker sends on meanwhile."""
        inbox, enough = self._inbox, min(due, max(1, self._amqp.prefetch // 4))
        self._amqp.wait(lambda: inbox.is_full or len(inbox.bodies) >= enough, READ_WAIT)
