"""One HTTP request to a receiver. Nothing of its address or its answer is ever repeated."""

import logging
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import httpx

from monitor.alerts.records import Alert
from monitor.notify import formats as notify_formats
from monitor.notify.settings import NotifyConfig

_ALERTS_PATH = "/api/v2/alerts"
_BODY_REFUSED = (400, 413, 422)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

# At INFO it logs each request's URL, which for Slack is the credential.
logging.getLogger("httpx").setLevel(logging.WARNING)


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str
    body_refused: bool = False
    """The receiver is up but objects to these alerts, so others may still get through."""
    retry_after: int = 0


class Receiver:
    def __init__(self, config: NotifyConfig, valid_for: int) -> None:
        self._config, self._valid_for = config, valid_for

    def send(self, alerts: Sequence[Alert], now: int) -> Failure | None:
        try:
            url, body = self._request(alerts, now)
            # The body of the answer is not read, so one without end cannot hold us up.
            with self._client(url) as client, client.stream("POST", url, json=body) as response:
                return _failure(response)
        except httpx.TimeoutException:
            return Failure(f"no answer within {self._config.timeout}s")
        except httpx.ConnectError as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            return Failure("its TLS certificate is not trusted" if untrusted else "cannot connect")
        except Exception as error:  # Its text may quote the URL or a header.
            return Failure(f"the request failed ({type(error).__name__})")

    def _request(self, alerts: Sequence[Alert], now: int) -> tuple[httpx.URL, object]:
        url = httpx.URL(self._config.url.get_secret_value())
        if self._config.kind == "alertmanager":
            path = url.path.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH
            body = notify_formats.for_alertmanager(alerts, now, self._valid_for)
            return url.copy_with(path=path), body
        if self._config.kind == "slack":
            return url, notify_formats.for_slack(alerts)
        return url, notify_formats.for_webhook(alerts[0])

    def _client(self, url: httpx.URL) -> httpx.Client:
        headers = httpx.Headers({"User-Agent": f"prevmon/{version('prevalence-monitor')}"})
        headers.update(
            {name: value.get_secret_value() for name, value in self._config.headers.items()}
        )
        return httpx.Client(
            headers=headers,
            timeout=self._config.timeout,
            verify=_tls_context(),
            trust_env=url.host not in _LOOPBACK,  # A proxy's loopback is not ours.
        )


@cache
def _tls_context() -> ssl.SSLContext:
    """Trusts the system's certificates, or those of SSL_CERT_FILE."""
    return ssl.create_default_context()


def _failure(response: httpx.Response) -> Failure | None:
    if response.is_success:
        return None
    status, wait = response.status_code, response.headers.get("Retry-After", "")
    return Failure(
        f"it answered HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip(),
        body_refused=status in _BODY_REFUSED,
        retry_after=int(wait[:9]) if wait.isdecimal() else 0,
    )
