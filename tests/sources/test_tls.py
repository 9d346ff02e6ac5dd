"""TLS and credentials, on servers of the tests' own."""

import asyncio
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import HTTPServer

import nats
import pytest
import redis

from monitor.errors import UnavailableError, UserError
from testkit.feeds import RabbitMQFeed
from testkit.servers import HOST, free_port, running
from tests.sources.kafka.test_schema_registry import Handler, avro, read
from tests.sources.reader import Store, events, require, run_once

PASSWORD = "hunter2"


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"no {name}")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    files = "-keyout key.pem -out cert.pem -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), *files.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return str(folder / "cert.pem"), str(folder / "key.pem")


def check(settings, trusting, password=PASSWORD):
    """It reads with the password and the certificate, and is refused without either."""
    store = Store()
    wrong = settings | trusting | {"url": settings["url"].replace(f":{password}@", ":mistyped@")}
    for refused in (settings, wrong):
        with pytest.raises(UserError, match="check the credentials") as error:
            run_once(refused, store)
        assert password not in str(error.value)
        assert "mistyped" not in str(error.value)
    run_once(settings | trusting, store)
    assert store.counted() == [1]


def test_redis(certificate, tmp_path):
    (cert, key), port = certificate, free_port()
    command = [program("redis-server"), "--bind", HOST, "--port", 0, "--tls-port", port]
    command += ["--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with running([*command, "--requirepass", PASSWORD, "--dir", tmp_path], port):
        url = f"rediss://:{PASSWORD}@{HOST}:{port}"
        with redis.Redis.from_url(url, ssl_ca_certs=cert) as client:
            client.xadd("events", {"json": events([1])[0]})
        check(
            {"kind": "redis", "url": url, "stream": "events"}, {"options": {"ssl_ca_certs": cert}}
        )


def test_nats(certificate, tmp_path):
    (cert, key), port = certificate, free_port()
    command = [program("nats-server"), "-a", HOST, "-p", port, "-js", "-sd", tmp_path]
    command += ["--tlscert", cert, "--tlskey", key, "--user", "ann", "--pass", PASSWORD]
    url = f"tls://ann:{PASSWORD}@{HOST}:{port}"

    async def publish():
        async with await nats.connect(url, tls=ssl.create_default_context(cafile=cert)) as client:
            await client.jetstream().add_stream(name="events")
            await client.jetstream().publish("events", events([1])[0])

    with running(command, port):
        asyncio.run(publish())
        check(
            {"kind": "nats", "url": url, "stream": "events"}, {"options": {"tls": {"cafile": cert}}}
        )


NATS_USERS = """
authorization { users = [
  { user: admin, password: %s },
  { user: ann, password: %s, permissions: { publish: [
    "$JS.API.STREAM.INFO.events", "$JS.API.STREAM.MSG.GET.events", "$JS.API.CONSUMER.CREATE.events",
    "$JS.API.CONSUMER.DELETE.events.*", "$JS.API.CONSUMER.MSG.NEXT.events.*"
  ] } }
] }
"""


def test_nats_needs_only_the_permissions_in_the_manual(tmp_path, monkeypatch, store):
    # The client cannot parse every offset from UTC, so the server runs in another zone.
    monkeypatch.setenv("TZ", "America/New_York")
    port, users = free_port(), tmp_path / "users.conf"
    users.write_text(NATS_USERS % (PASSWORD, PASSWORD))
    command = [program("nats-server"), "-a", HOST, "-p", port, "-js", "-sd", tmp_path, "-c", users]

    async def as_admin(subjects):
        async with await nats.connect(f"nats://admin:{PASSWORD}@{HOST}:{port}") as client:
            stream = client.jetstream()
            await stream.add_stream(name="events", subjects=["ours", "theirs"])
            for subject in subjects:
                await stream.publish(subject, events([1])[0])
            return await stream.consumers_info("events")

    settings = {"kind": "nats", "url": f"nats://ann:{PASSWORD}@{HOST}:{port}", "stream": "events"}
    with running(command, port):
        # The last message is another's, so the source must ask whether any of its own is left.
        asyncio.run(as_admin(["ours", "theirs"]))
        run_once(settings | {"subject": "ours"}, store)
        assert not asyncio.run(as_admin([]))
    assert store.counted() == [1]


def test_rabbitmq_behind_a_tls_terminator(certificate):
    require("rabbitmq")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*certificate)
    listener, loop, stop = (
        socket.create_server((HOST, 0)),
        asyncio.new_event_loop(),
        asyncio.Event(),
    )

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        from_broker, to_broker = await asyncio.open_connection(HOST, RabbitMQFeed.port)
        await asyncio.gather(copy(reader, to_broker), copy(from_broker, writer))

    async def serve():
        async with await asyncio.start_server(relay, sock=listener, ssl=context):
            await stop.wait()

    with RabbitMQFeed("classic") as feed, asyncio.Runner(loop_factory=lambda: loop) as runner:
        feed.publish(events([1]))
        settings = feed.source(listener.getsockname()[1])
        settings["url"] = settings["url"].replace("amqp:", "amqps:")
        terminator = threading.Thread(target=runner.run, args=(serve(),))
        terminator.start()
        try:
            check(settings, {"options": {"ssl_options": {"cafile": certificate[0]}}}, "guest")
        finally:
            loop.call_soon_threadsafe(stop.set)
            terminator.join()


def test_schema_registry(certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*certificate)
    with HTTPServer((HOST, 0), Handler) as server:
        server.socket, server.failing = context.wrap_socket(server.socket, server_side=True), set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"https://me:s3c%2Fret@{HOST}:{server.server_port}"
            with pytest.raises(UnavailableError, match=r"not trusted: set ssl\.ca\.location"):
                read(url, avro(0))
            assert read({"url": url, "ssl.ca.location": certificate[0]}, avro(0)) == ([0], [])
        finally:
            server.shutdown()
