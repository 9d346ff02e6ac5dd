"""Who may write and how much, on a route that only echoes its body."""

import gzip
import socket
from contextlib import contextmanager

import httpx
import pytest
from fastapi import Depends, FastAPI, Request, Response
from pydantic import ValidationError

from monitor.config.root import ServerConfig
from monitor.serve.api import bodies
from monitor.serve.guard import Access
from monitor.serve.refusal import RefusalError
from monitor.serve.server import Server, bind
from tests.serve.served import serving

LIMIT = 1000
WRITER = {"Authorization": "Bearer write"}
HEAD = b"POST / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer write\r\n"


@contextmanager
def echoing(**tokens):
    app, access = FastAPI(), Access(ServerConfig(**tokens))
    app.add_exception_handler(RefusalError, lambda _, error: error.response)

    @app.post("/", dependencies=[Depends(access.require_writer)])
    async def echo(request: Request):
        return Response(await bodies.read_body(request, LIMIT))

    server = Server(app, bind("127.0.0.1", 0))
    try:
        with httpx.Client(base_url=server.url, trust_env=False) as client:
            yield client
    finally:
        server.stop()


@pytest.fixture(scope="module")
def client():
    with echoing(token="read", write_token="write") as running:
        yield running


def status_of_unfinished(client, request):
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=30) as connection:
        connection.sendall(request)
        return int(connection.recv(12).split()[1])


@pytest.mark.parametrize("tokens", [{}, {"token": "write"}])
def test_without_a_write_token_nothing_is_written_even_on_loopback(tokens):
    with echoing(**tokens) as client:
        for headers in ({}, WRITER):
            answer = client.post("/", headers=headers)
            assert (answer.status_code, answer.json()["reason"]) == (403, "no_write_token")


@pytest.mark.parametrize(
    ("header", "status"),
    [("", 401), ("Bearer", 401), ("Bearer writ", 401), ("Basic write", 401), ("Bearer read", 403)],
)
def test_only_the_write_token_writes(client, header, status):
    answer = client.post("/", headers={"Authorization": header})
    assert answer.status_code == status
    assert "server.write_token" in answer.json()["detail"]


def test_the_write_token_also_reads_and_alone_locks_no_reader_out(eventful):
    with serving(eventful, token="read", write_token="write") as served:
        for path in ("/metrics", "/api/v1/current"):
            assert served.client.get(path, headers=WRITER).status_code == 200
    with serving(eventful, write_token="write") as served:
        assert served.client.get("/api/v1/current").status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://box:81", "Host": "box:80"}, 403),
        ({"Origin": "http://box:80", "Host": "box:80"}, 200),
        ({"Origin": "http://proxy.example", "X-Forwarded-Host": "proxy.example"}, 200),
        ({"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200),
    ],
)
def test_another_site_cannot_write_even_if_a_proxy_adds_the_token(client, headers, status):
    assert client.post("/", headers=WRITER | headers).status_code == status


@pytest.mark.parametrize("write_token", ["s3cret", " s3cret2", "s3cret2\n", ""])
def test_a_write_token_that_cannot_work_is_refused_and_not_shown(write_token):
    with pytest.raises(ValidationError, match="write_token") as refusal:
        ServerConfig(token="s3cret", write_token=write_token)
    assert "s3cret" not in str(refusal.value)


def test_a_body_may_reach_the_limit_and_not_pass_it(client):
    assert client.post("/", content=b"x" * LIMIT, headers=WRITER).content == b"x" * LIMIT
    refused = client.post("/", content=b"x" * (LIMIT + 1), headers=WRITER)
    assert (refused.status_code, "1,000 bytes" in refused.text) == (413, True)


@pytest.mark.parametrize(
    ("request_start", "status"),
    [
        (HEAD + b"Content-Length: 9999999999\r\n\r\n", 413),
        (
            HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + (b"ff\r\n" + b"x" * 255 + b"\r\n") * 4,
            413,
        ),
        (HEAD.replace(b"write", b"wrong") + b"Content-Length: 10\r\n\r\n", 401),
    ],
    ids=["declared", "chunked", "no token"],
)
def test_a_refusal_does_not_wait_for_the_end_of_the_body(client, request_start, status):
    assert status_of_unfinished(client, request_start) == status


def test_a_body_that_stalls_is_given_up(client, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.05)
    assert status_of_unfinished(client, HEAD + b"Content-Length: 10\r\n\r\nhalf") == 408


def test_gzip_is_inflated_only_up_to_the_limit(client):
    def post(body, encoding="gzip"):
        return client.post("/", content=body, headers=WRITER | {"Content-Encoding": encoding})

    assert post(gzip.compress(b"one ") + gzip.compress(b"two")).content == b"one two"
    assert post(gzip.compress(b"x" * 100 * LIMIT)).status_code == 413
    assert post(gzip.compress(b"one")[:-4]).status_code == 400
    assert post(b"plain").status_code == 400
    assert post(b"plain", "br").status_code == 415
