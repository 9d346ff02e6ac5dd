"""Receivers on loopback: one that records, and the real Alertmanager."""

import json
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from testkit.project import wait_for


class Recorder(ThreadingHTTPServer):
    """`answer(body)` gives the status. Only what was accepted goes into `bodies`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda body: 200
        self.answer_headers = {}
        self.bodies, self.requests = [], []


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers))
        status = self.server.answer(body)
        if status == 200:
            self.server.bodies.append(body)
        self.send_response(status)
        for name, value in self.server.answer_headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def recording(tls=None):
    with Recorder() as server:
        if tls is not None:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def receiver(kind, url, keys=""):
    return f'[[notify]]\nkind = "{kind}"\nurl = "{url}"\n{keys}\n'


class Alertmanager:
    """Holds its port, closed to connections, until it is started. It forwards to `webhook`."""

    def __init__(self, folder, webhook):
        self._program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
        if self._program is None:
            pytest.skip("Alertmanager is not installed")
        self._folder = folder
        self._holder = socket.socket()
        self._holder.bind(("127.0.0.1", 0))
        self._address = f"127.0.0.1:{self._holder.getsockname()[1]}"
        self.url = f"http://{self._address}"
        route = {
            "receiver": "hook",
            "group_by": ["..."],
            "group_wait": "0s",
            "group_interval": "1s",
        }
        hook = {"name": "hook", "webhook_configs": [{"url": webhook, "send_resolved": True}]}
        (folder / "alertmanager.yml").write_text(json.dumps({"route": route, "receivers": [hook]}))

    @contextmanager
    def running(self):
        self._holder.close()
        process = subprocess.Popen(
            [
                self._program,
                f"--config.file={self._folder / 'alertmanager.yml'}",
                f"--storage.path={self._folder / 'alertmanager'}",
                f"--web.listen-address={self._address}",
                "--cluster.listen-address=",
            ],
            stderr=subprocess.DEVNULL,
        )
        try:
            wait_for(lambda: self.active() is not None, "Alertmanager")
            yield
        finally:
            process.kill()
            process.wait()

    def active(self):
        try:
            return httpx.get(f"{self.url}/api/v2/alerts", trust_env=False, timeout=30).json()
        except httpx.ConnectError:
            return None
