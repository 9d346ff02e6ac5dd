"""The HTTP server, on a thread of its own."""

import asyncio
import errno
import ipaddress
import logging
import socket
from collections.abc import Callable
from threading import Thread

import uvicorn
from starlette.types import ASGIApp

from monitor.config.root import ServerConfig
from monitor.errors import UserError
from monitor.serve.api.events import Inboxes
from monitor.serve.app import create_app
from monitor.serve.health import Health
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.times import Clock

log = logging.getLogger(__name__)

_GRACE_SECONDS = 2  # for requests under way at a stop; short, so that no client can delay it
_BACKLOG = 512  # connections that may wait to be accepted, so that a burst is not refused


def bind(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free one."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        advice = (
            "another program, perhaps another prevmon, has that port. Stop it, or set another"
            if error.errno == errno.EADDRINUSE
            else f"{error.strerror}. Set another"
        )
        raise UserError(
            f"cannot listen on {_address(host, port)}: {advice} address as `listen` under [server]"
        ) from None
    # Accepted sockets inherit this. Without it a body waits for its headers' delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    """Whether only this machine can reach the socket."""
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _SleepingServer(uvicorn.Server):
    """Sleeps until it is stopped. Uvicorn's own loop wakes ten times a second, even when idle."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stopping = asyncio.Event()

    async def main_loop(self) -> None:
        await self.stopping.wait()


class Server:
    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        host, self.port = listener.getsockname()[:2]
        self.url = f"http://{_address(host, self.port)}"
        # Its warnings are about clients' malformed requests, so anyone could fill the log.
        logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
        self._server = _SleepingServer(
            uvicorn.Config(
                app,
                http="h11",
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                date_header=False,
            )
        )
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._serve, args=(listener,), name="server", daemon=True)
        self._thread.start()

    def _serve(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._server.serve(sockets=[listener]))

    def stop(self) -> None:
        """Close the port. Requests under way get a moment to end; then their clients are cut."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._begin_stopping)
            self._thread.join(2 * _GRACE_SECONDS)

    def _begin_stopping(self) -> None:
        self._server.stopping.set()
        self._loop.call_later(_GRACE_SECONDS, self._cut_clients)

    def _cut_clients(self) -> None:
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()


def start_server(
    config: ServerConfig,
    snapshots: SnapshotCache,
    health: Callable[[], Health],
    clock: Clock,
    on_labels: Callable[[str], None] = lambda monitor: None,
    inboxes: Inboxes = dict,
) -> Server:
    """Serve on a thread of its own. Raises UserError if the address cannot be had.

    `on_labels` gets the name of a monitor after each post of its labels.
    """
    listener = bind(config.host, config.port)
    loopback = is_loopback(listener)
    if config.token is None and not loopback:
        log.warning(
            "Listening on %s without a token, so anyone who can reach this port can read the "
            "estimates and alerts. Set `token` under [server].",
            config.listen,
        )
    app = create_app(snapshots, health, clock, config, loopback, on_labels, inboxes)
    return Server(app, listener)
