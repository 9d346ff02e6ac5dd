"""The producer's side of every kind of source. Each feed makes and removes its own stream."""

import asyncio
import json
import time
import uuid
import warnings
from pathlib import Path

import nats
import pika
import redis
from confluent_kafka import Producer

from testkit.http_feed import HttpFeed

HOST = "127.0.0.1"


class Feed:
    """`port` is the broker's. `source(port)` is the configuration that reads through that port."""

    port: int | None = None

    def __init__(self):
        self.name = f"prevmon-test-{uuid.uuid4().hex[:12]}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def recreate(self):
        self.delete()
        self.create()

    def close(self):
        self.delete()


class FileFeed(Feed):
    def __init__(self, folder: Path):
        super().__init__()
        self.path = folder / f"{self.name}.jsonl"
        self.create()

    def source(self, port=None):
        return {"kind": "file", "path": str(self.path)}

    def publish(self, bodies):
        with self.path.open("ab") as file:
            file.write(b"".join(body + b"\n" for body in bodies))

    def create(self):
        self.path.touch()

    def delete(self):
        self.path.unlink(missing_ok=True)


class KafkaFeed(Feed):
    """librdkafka's test cluster, inside this process. It keeps about 5 MB of each partition."""

    partitions = 4

    def __init__(self, compression="zstd"):
        super().__init__()
        self._compression = compression
        self.create()

    def source(self, port=None):
        return {"kind": "kafka", "brokers": f"{HOST}:{port or self.port}", "topic": self.name}

    def publish(self, bodies, partition=None):
        produce = self.producer.produce
        for index, body in enumerate(bodies):
            spread = index % self.partitions if partition is None else partition
            produce(self.name, body, partition=spread)
            if index % 50_000 == 49_999:
                self.producer.flush(60)
        if self.producer.flush(60):
            raise TimeoutError("the test cluster did not take the messages")

    def create(self):
        self.producer = Producer(
            {
                "test.mock.num.brokers": 1,
                "compression.type": self._compression,
                "linger.ms": 200,
                "log_level": 0,
            }
        )
        (broker,) = self.producer.list_topics(self.name, timeout=30).brokers.values()
        self.port = broker.port

    def delete(self):
        self.producer = None


class RedisFeed(Feed):
    """`flat` gives each of an event's fields a field of the entry."""

    port = 6379

    def __init__(self, flat=False):
        super().__init__()
        self.client = redis.Redis(HOST, self.port)
        self._flat = flat
        self.create()

    def source(self, port=None):
        return {"kind": "redis", "url": f"redis://{HOST}:{port or self.port}", "stream": self.name}

    def publish(self, bodies):
        pipeline = self.client.pipeline(transaction=False)
        for body in bodies:
            pipeline.xadd(self.name, self._fields(body))
            if len(pipeline) == 10_000:
                pipeline.execute()
        pipeline.execute()

    def _fields(self, body):
        try:
            return {k: str(v) for k, v in json.loads(body).items()} if self._flat else {"e": body}
        except ValueError:
            return {"e": body}

    def keep_last(self, count):
        self.client.xtrim(self.name, maxlen=count, approximate=False)

    def create(self):
        self.client.xgroup_create(self.name, "creator", mkstream=True)
        self.client.xgroup_destroy(self.name, "creator")

    def delete(self):
        self.client.delete(self.name)


def rabbitmq_connection(port=5672):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return pika.BlockingConnection(pika.ConnectionParameters(HOST, port, heartbeat=0))


class RabbitMQFeed(Feed):
    port = 5672

    def __init__(self, queue_type, arguments=None, port=None):
        super().__init__()
        self.port = port or self.port
        self.queue_type = queue_type
        self._arguments = {"x-queue-type": queue_type, **(arguments or {})}
        self.connection = rabbitmq_connection(self.port)
        self.channel = self.connection.channel()
        self.create()

    def source(self, port=None):
        key = "stream" if self.queue_type == "stream" else "queue"
        url = f"amqp://guest:guest@{HOST}:{port or self.port}"
        return {"kind": "rabbitmq", "url": url, key: self.name}

    def publish(self, bodies):
        """Confirms are awaited in bulk, which only pika's inner channel offers."""
        channel, confirmed = self.connection.channel(), [0]
        ready = []
        channel._impl.confirm_delivery(
            lambda f: confirmed.append(f.method.delivery_tag), ready.append
        )
        sent = 0
        for sent, body in enumerate(bodies, 1):
            channel._impl.basic_publish("", self.name, body)
            if sent % 2_000 == 0:
                self._wait(lambda sent=sent: confirmed[-1] >= sent - 2_000)
        self._wait(lambda: ready and confirmed[-1] >= sent)
        channel.close()

    def _wait(self, done):
        deadline = time.monotonic() + 120
        while not done():
            self.connection.process_data_events(0.002)
            if time.monotonic() > deadline:
                raise TimeoutError("RabbitMQ did not confirm the messages")

    def ready(self):
        return self.channel.queue_declare(self.name, passive=True).method.message_count

    def create(self):
        self.channel.queue_declare(self.name, durable=True, arguments=self._arguments)

    def delete(self):
        self.channel.queue_delete(self.name)

    def close(self):
        self.delete()
        self.connection.close()


class NatsFeed(Feed):
    port = 4222

    def __init__(self, **settings):
        super().__init__()
        self._settings = settings
        self._loop = asyncio.new_event_loop()
        self.run = self._loop.run_until_complete
        self.create()

    def source(self, port=None):
        return {"kind": "nats", "url": f"nats://{HOST}:{port or self.port}", "stream": self.name}

    def call(self, work):
        """On a connection of its own: an idle one would miss the server's pings."""

        async def connected():
            async with await nats.connect(f"nats://{HOST}:{self.port}") as client:
                return await work(client, client.jetstream(timeout=60))

        return self.run(connected())

    def publish(self, bodies, subject="events"):
        subject, bodies = f"{self.name}.{subject}", list(bodies)

        async def send(client, stream):
            for sent, body in enumerate(bodies, 1):
                confirmed = sent % 2_000 == 0 or sent == len(bodies)
                await (stream if confirmed else client).publish(subject, body)

        self.call(send)

    def keep_last(self, count):
        self.call(lambda _, stream: stream.purge_stream(self.name, keep=count))

    def create(self):
        subjects = [f"{self.name}.>"]
        self.call(lambda _, js: js.add_stream(name=self.name, subjects=subjects, **self._settings))

    def delete(self):
        self.call(lambda _, stream: stream.delete_stream(self.name))

    def close(self):
        self.delete()
        self._loop.close()


FEEDS = {
    "file": FileFeed,
    "http": lambda _: HttpFeed(),
    "kafka": lambda _: KafkaFeed(),
    "redis": lambda _: RedisFeed(),
    "redis-fields": lambda _: RedisFeed(flat=True),
    "rabbitmq-classic": lambda _: RabbitMQFeed("classic"),
    "rabbitmq-quorum": lambda _: RabbitMQFeed("quorum"),
    "rabbitmq-stream": lambda _: RabbitMQFeed("stream"),
    "nats": lambda _: NatsFeed(),
}
"""Each takes a scratch folder."""
