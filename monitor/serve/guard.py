"""Access control: the two tokens, the checks of host and origin, and headers for browsers."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.root import ServerConfig
from monitor.serve.refusal import RefusalError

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
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_Credentials = HTTPAuthorizationCredentials | None
_bearer = Depends(
    HTTPBearer(
        auto_error=False,
        description="`server.token` reads, if it is set. `server.write_token` reads and writes.",
    )
)


class Access:
    """What each token allows. Routes take these methods as dependencies."""

    def __init__(self, config: ServerConfig) -> None:
        self._token = config.token
        self._write_token = config.write_token

    async def require_reader(self, given: _Credentials = _bearer) -> None:
        """Refuse a request that has neither token, if `token` is set."""
        if self._token and not (_matches(given, self._token) or _matches(given, self._write_token)):
            raise RefusalError(401, _how_to_send("token"), _CHALLENGE)

    async def require_writer(self, request: Request, given: _Credentials = _bearer) -> None:
        """Refuse a request that may not write, before its body is read."""
        if refusal := await self.write_refusal(request, given):
            raise refusal

    async def write_refusal(
        self, request: Request, given: _Credentials = _bearer
    ) -> RefusalError | None:
        """Why the request may not write, for a route that also serves readers."""
        if self._write_token is None:
            detail = "this needs a write token: set `write_token` under [server], and restart"
            return RefusalError(403, detail, reason="no_write_token")
        if _is_cross_site(request.headers):
            detail = (
                "a page of another site may not do this. If it is this daemon's own page behind "
                "a proxy, have the proxy send X-Forwarded-Host"
            )
            return RefusalError(403, detail, reason="cross_site")
        if _matches(given, self._write_token):
            return None
        if _matches(given, self._token):
            detail = f"server.token only reads: {_how_to_send('write_token')}"
            return RefusalError(403, detail, reason="read_only")
        return RefusalError(401, _how_to_send("write_token"), _CHALLENGE)


def _matches(given: _Credentials, token: SecretStr | None) -> bool:
    if given is None or token is None:
        return False
    sent = given.credentials.encode("latin-1")  # the header's own bytes
    return hmac.compare_digest(sent, token.get_secret_value().encode())


def _how_to_send(key: str) -> str:
    return f"send the value of server.{key} in the header 'Authorization: Bearer TOKEN'"


def _is_cross_site(headers: Headers) -> bool:
    """Whether a browser sent this for another site's page.

    Such a page cannot know the token, but a proxy may add it to whatever the browser sends.
    """
    if site := headers.get("sec-fetch-site"):  # Browsers send it only over HTTPS and to loopback.
        return site not in ("same-origin", "none")
    if (origin := headers.get("origin")) is None:
        return False
    hosts = [headers.get("host", ""), *headers.get("x-forwarded-host", "").split(",")]
    return origin.partition("://")[2].lower() not in {h.strip().lower() for h in hosts if h}


class BrowserGuard:
    """Middleware that adds security headers, and can refuse public hosts to stop DNS rebinding."""

    def __init__(self, app: ASGIApp, private_names_only: bool) -> None:
        self._app = app
        self._private_names_only = private_names_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _BROWSER_HEADERS.items():
                    headers.setdefault(name, value)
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
