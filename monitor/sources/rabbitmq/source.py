"""What reading a RabbitMQ queue and reading a stream have in common."""

from functools import cached_property

from monitor.sources.broker.limits import READ_WAIT
from monitor.sources.broker.source import BrokerSource
from monitor.sources.rabbitmq.amqp import AmqpConnection, Inbox, Prefetch
from monitor.sources.rabbitmq.settings import RabbitMQSourceConfig


class RabbitMQSource(BrokerSource[RabbitMQSourceConfig]):
    """Holds the connection, and the channel that messages are consumed on."""

    def keep_alive(self) -> None:
        self._amqp.run()

    @cached_property
    def _prefetch(self) -> Prefetch:
        """It outlives a connection, so that the next one starts with what was learnt."""
        return Prefetch(self._config.prefetch)

    def _connect(self) -> None:
        self._amqp = AmqpConnection(self._config, self._errors, self._prefetch)
        self._on_close.callback(self._amqp.close)
        self._amqp.connect()
        self._channel = self._amqp.channel()

    def _await_messages(self, inbox: Inbox, due: int) -> None:
        """Wait for a quarter of the prefetch at most, so that the broker sends on meanwhile."""
        enough = min(due, max(1, self._prefetch.messages // 4))
        self._amqp.wait(lambda: inbox.is_full or len(inbox.bodies) >= enough, READ_WAIT)
