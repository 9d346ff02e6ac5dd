"""librdkafka's test cluster with several brokers, steered through its C interface."""

import ctypes
from pathlib import Path

import confluent_kafka
from confluent_kafka import Producer

from testkit.feeds import KafkaFeed

FETCH, LIST_OFFSETS = 1, 2  # Kafka's numbers for these requests.
_PRODUCER = 0


def _library():
    """The copy that the Python client has loaded."""
    (path,) = Path(confluent_kafka.__file__).parent.with_suffix(".libs").glob("librdkafka*")
    library = ctypes.CDLL(str(path))
    for name in ("rd_kafka_conf_new", "rd_kafka_new", "rd_kafka_mock_cluster_new"):
        getattr(library, name).restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class KafkaCluster(KafkaFeed):
    """Two brokers, and one partition that the first of them leads."""

    partitions = 1

    def create(self):
        self._library = library = _library()
        settings = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", None, ctypes.c_size_t(0))
        owner = library.rd_kafka_new(_PRODUCER, settings, None, ctypes.c_size_t(0))
        self._owner = ctypes.c_void_p(owner)
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._owner, 2))
        self.brokers = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.steer("topic_create", self.name.encode(), self.partitions, 2)
        self.move_leader(1)
        self.producer = Producer({"bootstrap.servers": self.brokers, "log_level": 0})

    def source(self, port=None):
        return {"kind": "kafka", "brokers": self.brokers, "topic": self.name}

    def steer(self, function, *arguments):
        getattr(self._library, f"rd_kafka_mock_{function}")(self._cluster, *arguments)

    def move_leader(self, broker):
        self.steer("partition_set_leader", self.name.encode(), 0, broker)

    def fail_next(self, request, code):
        codes = (ctypes.c_int * 1)(code)
        self.steer("push_request_errors_array", request, ctypes.c_size_t(1), codes)

    def delete(self):
        self.producer = None
        self.steer("cluster_destroy")
        self._library.rd_kafka_destroy(self._owner)
