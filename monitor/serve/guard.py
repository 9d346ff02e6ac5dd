"""Access control: the bearer token, the check of the host name, and headers for browsers."""

import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BROWSER_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_PRIVATE_SUFFIXES = (".localhost", ".localdomain", ".local", ".internal")
_bearer = Depends(HTTPBearer(auto_error=False, description="Needed only if `server.token` is set."))


def token_check(token: str | None) -> Callable[..., Awaitable[None]]:
    """A dependency that refuses a request without the token, if there is one."""

    async def check(given: HTTPAuthorizationCredentials | None = _bearer) -> None:
        sent = given.credentials.encode("latin-1") if given else b""  # the header's own bytes
        if token is not None and not (given and hmac.compare_digest(sent, token.encode())):
            advice = "send the value of server.token in the header 'Authorization: Bearer TOKEN'"
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    return check


class BrowserGuard:
    """Middleware that adds security headers, and can refuse public hosts to stop DNS rebinding."""

    def __init__(self, app: ASGIApp, private_names_only: bool) -> None:
        self._app = app
        self._private_names_only = private_names_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_BROWSER_HEADERS)
            await send(message)

        app = self._app
        if self._private_names_only and not _is_private(Headers(scope=scope).get("host", "")):
            detail = (
                "without a token, this server answers only to localhost and to addresses: "
                "set server.token, or have the proxy send 'Host: localhost'"
            )
            app = JSONResponse({"detail": detail}, 403)
        await app(scope, receive, send_with_headers)


def _is_private(host: str) -> bool:
    """Whether the host is an address or a local name, which no public web site can have."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if "." in name and not name.endswith(_PRIVATE_SUFFIXES):
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
