"""A stream on each kind of broker, which can be filled again with what a release read from it.

Tests share the servers, so each stream has a name of its own and `position_key` stands for it. Only
Kafka's test cluster is private, and its position has the default key.
"""

from contextlib import ExitStack, contextmanager

from testkit.feeds import KafkaFeed, NatsFeed, RabbitMQFeed, RedisFeed

KAFKA_TOPIC = "scores"
KAFKA_PARTITIONS = 3


class Brokers:
    def __init__(self, stack):
        self._kafka = stack.enter_context(KafkaFeed())
        self._redis = stack.enter_context(RedisFeed())
        self._nats = stack.enter_context(NatsFeed())
        self._stream = stack.enter_context(RabbitMQFeed("stream"))
        self._queue = stack.enter_context(RabbitMQFeed("classic"))
        self.variables = {
            "KAFKA_BROKERS": self._kafka.source()["brokers"],
            "REDIS_URL": self._redis.source()["url"],
            "REDIS_STREAM": self._redis.name,
            "NATS_URL": self._nats.source()["url"],
            "NATS_STREAM": self._nats.name,
            "RABBITMQ_URL": self._stream.source()["url"],
            "RABBITMQ_STREAM": self._stream.name,
            "RABBITMQ_QUEUE": self._queue.name,
        }

    def publish(self, messages):
        """Fill the empty streams. A message gets the same id, offset and time at every call."""
        for number, body in enumerate(messages, 1):
            partition = number % KAFKA_PARTITIONS
            self._kafka.producer.produce(KAFKA_TOPIC, body, partition=partition, timestamp=number)
            self._redis.client.xadd(self._redis.name, {"event": body}, id=f"{number}-0")
        self._kafka.producer.flush(60)
        for feed in (self._nats, self._stream, self._queue):
            feed.publish(messages)

    def publish_again(self, messages):
        """As `publish`, for a database that has read the first of the messages before.

        NATS stamps each message itself, and a first message with another stamp means another
        stream. So the first is dropped, as retention would. To the queue's reader, the messages
        that it has seen are redeliveries.
        """
        self.publish(messages)
        self._nats.keep_last(len(messages) - 1)


@contextmanager
def empty_brokers():
    with ExitStack() as stack:
        yield Brokers(stack)
