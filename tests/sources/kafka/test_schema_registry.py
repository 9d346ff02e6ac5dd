"""Avro and JSON with a Schema Registry header, against a small registry on loopback."""

import base64
import io
import json
import logging
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from pydantic import ValidationError

from monitor.errors import UnavailableError, UserError
from monitor.events.batch import MessageChunk
from monitor.sources.broker.client import BrokerErrors
from monitor.sources.kafka.schema_registry import RegistryReader
from testkit.feeds import KafkaFeed
from tests.sources.reader import Reader, configured, decode, events

PLACE = {"type": "enum", "name": "Place", "symbols": ["eu", "us"]}
FIELDS = [
    {"name": "id", "type": "long"},
    {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "score", "type": ["null", "double"]},
    {"name": "raw", "type": "bytes"},
]


def event_schema(region):
    return {"type": "record", "name": "E", "fields": [*FIELDS, {"name": "region", "type": region}]}


ANSWERS = {
    "/schemas/ids/1": {
        "schema": json.dumps(event_schema("Place")),
        "references": [{"name": "Place", "subject": "place", "version": 1}],
    },
    "/subjects/place/versions/1": {
        "subject": "place",
        "version": 1,
        "id": 9,
        "schema": json.dumps(PLACE),
    },
    "/schemas/ids/10": {"schemaType": "JSON", "schema": '{"type": "object"}'},
    "/schemas/ids/3": {"schemaType": "PROTOBUF", "schema": "message E {}"},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        status, answer = 200, ANSWERS.get(path)
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:s3c/ret').decode()}":
            status, answer = 401, {"error_code": 401, "message": "no: wr0ng"}
        elif path in self.server.failing:
            status, answer = 503, {"error_code": 50003, "message": "down, s3c/ret"}
        elif answer is None:
            status, answer = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.failing, server.url = set(), f"http://me:s3c%2Fret@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def header(schema):
    return b"\0" + schema.to_bytes(4)


def avro(number):
    time, body = datetime(2026, 3, 1, tzinfo=UTC), io.BytesIO()
    event = {"id": number, "ts": time, "score": 0.25, "raw": b"\xff", "region": "eu"}
    fastavro.schemaless_writer(body, event_schema(PLACE), event)
    return header(1) + body.getvalue()


def settings(url):
    return configured({"kind": "kafka", "brokers": "k:1", "topic": "t", "schema_registry": url})


def read(url, *bodies):
    config = settings(url)
    reader = RegistryReader(config.schema_registry, BrokerErrors(config))
    try:
        return decode(reader.read([MessageChunk("t", bodies, range(len(bodies)))]))
    finally:
        reader.close()


def test_messages_with_a_header_were_all_refused(registry):
    plain, framed = events([1, 2])
    bad = [avro(7)[:9], header(3) + b"\0\x08", header(404) + b"x", header(10) + b'{"id": ']
    ids, rejects = read(registry.url, *bad, avro(0), plain, header(10) + framed)
    assert ids == [0, 1, 2]
    details = {reject.place: reject.detail for reject in rejects}
    for place, cause in enumerate(["does not fit", "PROTOBUF", "schema 404", "not JSON"]):
        assert cause in details.pop(f"t:{place}")
    assert not details


def test_without_a_registry_json_is_read_and_avro_is_named():
    ids, [reject] = decode([MessageChunk("t", [header(10) + events([5])[0], avro(0)], [0, 1])])
    assert ids == [5]
    assert "`schema_registry`" in reject.detail


def test_a_registry_that_is_down_loses_nothing_and_shows_no_secret(registry, store, caplog):
    caplog.set_level(logging.INFO)
    with KafkaFeed(compression="none") as feed:
        feed.publish(map(avro, range(20)))
        with Reader(feed.source() | {"schema_registry": registry.url}, store, once=True) as reader:
            registry.failing = {"/subjects/place/versions/1"}
            with pytest.raises(UnavailableError, match="status 503") as error:
                reader.round()
            reader.commit()
            registry.failing = set()
            reader.reopen()
            reader.round()
    assert (store.counted(), store.rejects) == (list(range(20)), [])
    assert "s3c" not in f"{error.value}{caplog.text}{settings(registry.url)!r}"


def test_the_wrong_registry_or_password_refuses_no_message(registry):
    with pytest.raises(UserError, match="no schema with the id 404"):
        read(registry.url, header(404) + b"x")
    with pytest.raises(UserError, match="check the credentials") as error:
        read({"url": registry.url, "basic": {"auth.user.info": "me:wr0ng"}}, avro(0))
    assert "wr0ng" not in str(error.value)
    with pytest.raises(ValidationError, match="percent-encode") as error:
        settings("http://me:s3c/ret@host")
    assert "s3c" not in str(error.value)
