import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from monitor.config.root import ServerConfig
from monitor.errors import UserError
from monitor.serve.api import core as api
from monitor.serve.api import report, series
from monitor.serve.server import bind, is_loopback
from testkit.project import START, make_events, wait_for
from tests.serve.served import serving

TOKEN = "s3cret-tökén"


def test_the_server_does_not_bind_every_interface_by_default():
    with bind(ServerConfig().host, 0) as listener:
        assert is_loopback(listener)


def test_a_taken_port_names_the_setting(served, eventful):
    taken = f"127.0.0.1:{served.server.port}"
    refused = pytest.raises(UserError, match=r"has that port.*`listen`")
    with refused, serving(eventful, listen=taken):
        pass


def test_the_port_is_free_again_after_a_stop(eventful):
    with serving(eventful) as first:
        first.client.get("/healthz")
    with serving(eventful, listen=f"127.0.0.1:{first.server.port}") as second:
        assert second.client.get("/healthz").status_code == 200


@pytest.mark.parametrize(
    ("health", "statuses"),
    [
        ({}, (200, 200)),
        ({"ready": False}, (200, 503)),
        ({"database_up": False}, (200, 503)),
        ({"stalled": "secret: ingest is stuck"}, (503, 200)),
    ],
)
def test_probes(served, health, statuses):
    served.report(**health)
    answers = [served.client.get(path) for path in ("/healthz", "/readyz")]
    assert tuple(answer.status_code for answer in answers) == statuses
    assert "secret" not in answers[0].text
    assert served.client.head("/readyz").status_code == statuses[1]


def test_the_token_covers_all_data_and_nothing_else(eventful):
    with serving(eventful, token=TOKEN) as served:

        def status(path, header=None):
            headers = {"Authorization": header.encode()} if header else {}
            return served.client.get(path, headers=headers).status_code

        routes = served.client.get("/openapi.json").json()["paths"]
        assert {status(path) for path, methods in routes.items() if "get" in methods} == {401}
        for path in ("/metrics", "/api/v1/monitors", "/api/v1/history"):
            for wrong in (None, "Bearer", "Bearer s3cret", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
                assert status(path, wrong) == 401
            assert status(path, f"Bearer {TOKEN}") == 200
        for path in ("/", "/page/main.js", "/healthz", "/readyz", "/openapi.json"):
            assert status(path) == 200
            assert "mail" not in served.client.get(path).text


@pytest.mark.parametrize(
    ("keys", "warns"),
    [({}, False), ({"listen": "0.0.0.0:0"}, True), ({"listen": "0.0.0.0:0", "token": "t"}, False)],
)
def test_listening_beyond_loopback_without_a_token_warns(eventful, caplog, keys, warns):
    with serving(eventful, **keys):
        assert ("without a token" in caplog.text) == warns


def test_a_rebound_web_site_cannot_read_a_loopback_server(served, eventful):
    def status(server, host, **headers):
        return server.client.get("/api/v1/monitors", headers={"Host": host, **headers}).status_code

    for host in ("rebound.example:9753", "localhost.example", "127.0.0.1.example", "[bad"):
        assert status(served, host) == 403
    for host in ("localhost:9753", "127.0.0.1", "[::1]:9753", "host.docker.internal:9753"):
        assert status(served, host) == 200
    with serving(eventful, token="t") as proxied:
        assert status(proxied, "prevmon.example", Authorization="Bearer t") == 200


def test_nothing_can_be_written_and_no_other_file_read(served):
    for method in ("POST", "PUT", "DELETE"):
        assert served.client.request(method, "/api/v1/history").status_code == 405
    for path in ("/docs", "/redoc", "/page/%2e%2e/app.py", "/page/vendor/README.md"):
        assert served.client.get(path).status_code == 404


def test_slow_queries_do_not_delay_a_scrape(served, monkeypatch):
    release, running = threading.Event(), []

    def stuck(*_, **__):
        running.append(1)
        release.wait(60)
        return [], None

    monkeypatch.setattr(api, "history_page", stuck)
    with ThreadPoolExecutor(50) as clients:
        try:
            answers = [clients.submit(served.api, "history") for _ in range(50)]
            wait_for(lambda: len(running) == 2)
            assert served.samples("prevmon_prevalence_ratio")
            assert served.client.get("/readyz").status_code == 200
            assert len(running) == 2
        finally:
            release.set()
        assert all(answer.result()["rows"] == [] for answer in answers)


@pytest.mark.parametrize(
    ("module", "work", "route"),
    [
        (report, "ReportReader", "report"),
        (series, "thinned_series", "series?monitor=mail&quantifier=auto&class=spam"),
    ],
)
def test_slow_routes_leave_a_query_slot_free_and_drop_what_nobody_waits_for(
    served, monkeypatch, module, work, route
):
    release, made, path = threading.Event(), [], f"/api/v1/{route}"

    def stuck(*_):
        made.append(1)
        release.wait(60)
        raise UserError("enough")

    monkeypatch.setattr(module, work, stuck)
    with ThreadPoolExecutor(2) as clients:
        try:
            answers = [clients.submit(served.client.get, path)]
            wait_for(lambda: made)
            with socket.create_connection(("127.0.0.1", served.server.port)) as impatient:
                impatient.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                assert served.api("history", limit=1)["rows"]
            answers.append(clients.submit(served.client.get, path))
            assert served.api("history", limit=1)["rows"]
            assert len(made) == 1
        finally:
            release.set()
        assert [answer.result().status_code for answer in answers] == [400, 400]
    assert len(made) == 2


def slow_reader(port, request):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    client.connect(("127.0.0.1", port))
    client.sendall(request)
    return client


def test_a_slow_client_delays_neither_a_scrape_nor_ingest_nor_a_stop(project):
    quantifiers = (f'[[monitor.quantifier]]\nmethod = "cc"\nname = "q{n}"\n' for n in range(20))
    project.configure(window='size = "1s", lateness = "0s"', tables="".join(quantifiers))
    project.append(make_events(500, 500))  # 20,000 rows, more than the sockets' buffers hold
    project.run_once()
    whole = b"GET /api/v1/history?limit=20000 HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with project.daemon() as daemon:
        port = httpx.URL(daemon.url).port
        clients = [slow_reader(port, request) for request in [whole] * 3 + [whole[:20]] * 3]
        try:
            assert all(client.recv(12) == b"HTTP/1.1 200" for client in clients[:3])
            project.append(make_events(50, 5, start=START + 500))
            wait_for(lambda: daemon.metric("prevmon_events_total") == 550)
            assert daemon.stop() == 0
        finally:
            for client in clients:
                client.close()
        assert "Traceback" not in daemon.log
