"""One HTTP request to a receiver. Nothing of its address or its answer is ever repeated."""

import logging
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import httpx

from monitor.alerts.records import Alert
from monitor.notify.receivers.base import Receiver
from monitor.tls import is_certificate_error

# These are about the address, the credentials or the pace, so any other request would fail too.
_NOT_ABOUT_THE_BODY = (401, 403, 404, 405, 407, 408, 410, 421, 425, 426, 429, 431)
_LOOPBACK = ("127.0.0.1", "::1", "localhost")

# At INFO it logs each request's URL, which for Slack is the credential.
logging.getLogger("httpx").setLevel(logging.WARNING)


@dataclass(frozen=True, slots=True)
class SendFailure:
    """Why a request failed, in words that are safe to log."""

    reason: str
    body_refused: bool = False
    """The receiver is up but objects to these alerts, so others may still get through."""
    retry_after: int = 0
    forbidden: bool = False
    """It may be the credentials, or a firewall that objects to some text in these alerts."""


def send(receiver: Receiver, alerts: Sequence[Alert], now: int, once: bool) -> SendFailure | None:
    """Post the alerts. Returns None if they were accepted, and never raises."""
    try:
        url, body = httpx.URL(receiver.url.get_secret_value()), receiver.body(alerts, now, once)
        if api_path := receiver.api_path:
            url = url.copy_with(path=url.path.rstrip("/").removesuffix(api_path) + api_path)
        headers = {name: value.get_secret_value() for name, value in receiver.headers.items()}
        client = httpx.Client(
            headers={"User-Agent": f"prevmon/{version('prevalence-monitor')}"},
            timeout=receiver.timeout,
            verify=_tls_context(),
            trust_env=url.host not in _LOOPBACK,  # A proxy's loopback is not ours.
        )
        # The body of the answer is not read, so one without end cannot hold us up.
        with client, client.stream("POST", url, json=body, headers=headers) as response:
            return _failure(response)
    except httpx.TimeoutException:
        return SendFailure(f"no answer within {receiver.timeout}s")
    except httpx.ConnectError as error:
        untrusted = is_certificate_error(error)
        return SendFailure("its TLS certificate is not trusted" if untrusted else "cannot connect")
    except Exception as error:  # Its text may quote the URL or a header.
        return SendFailure(f"the request failed ({type(error).__name__})")


@cache
def _tls_context() -> ssl.SSLContext:
    """Trusts the system's certificates, or those of SSL_CERT_FILE."""
    return ssl.create_default_context()


def _failure(response: httpx.Response) -> SendFailure | None:
    if response.is_success:
        return None
    status, wait = response.status_code, response.headers.get("Retry-After", "")
    return SendFailure(
        f"it answered HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip(),
        body_refused=response.is_client_error and status not in _NOT_ABOUT_THE_BODY,
        retry_after=int(wait[:9]) if wait.isdecimal() else 0,
        forbidden=status == httpx.codes.FORBIDDEN,
    )
