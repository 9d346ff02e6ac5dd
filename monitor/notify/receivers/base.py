"""The contract of a receiver, and the keys that every kind has."""

import math
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from monitor.alerts.records import Alert
from monitor.settings import Name, NamedTable, OneOrMore, PositiveDuration


class Pacing:
    """When a receiver gets what. This default sends each notification once, as soon as it can.

    It lives as long as the process. Delivery calls it from one thread.
    """

    resend_at = math.inf
    """From this time on, `resend` is called once nothing waits."""

    def next_batch(self, waiting: Sequence[Alert]) -> tuple[int, float]:
        """How many of these go in the next request, and the seconds to wait before sending it."""
        return len(waiting), 0.0

    def resend(self, firing: Sequence[Alert], now: int) -> list[Alert]:
        """What to send again, given the alerts that it was told of and that still fire."""
        return []

    def delivered(self, alerts: Sequence[Alert], now: int) -> None:
        """These were accepted for the first time."""

    def end_turn(self, failed: bool) -> None:
        """Delivery to this receiver rests for now. `failed` tells that a request has failed."""


class Receiver(NamedTable):
    """A `[[notify]]` table. A kind defines `body`, and may add keys. It does no I/O.

    Delivery sends the requests, one at a time and in order, and repeats each until it is accepted.
    Only the label is ever shown. The URL, and any other secret, is a `SecretStr`.
    """

    batch_size: ClassVar[int] = 1
    """The most alerts in one request."""
    api_path: ClassVar[str] = ""
    """Added to the configured URL, unless that ends with it."""
    pacing_class: ClassVar[type[Pacing]] = Pacing

    url: SecretStr
    headers: dict[str, SecretStr] = Field(default={})
    timeout: Annotated[PositiveDuration, Field(le=60)] = 10
    monitors: OneOrMore[Name] | None = None
    alerts: OneOrMore[Name] | None = None

    @abstractmethod
    def body(self, alerts: Sequence[Alert], now: int, once: bool) -> object:
        """The JSON to post. `once` tells that the process exits after it has sent what waits.

        It must tell a firing from a resolution. Names and messages hold text from events, which
        must not become markup or a mention.
        """

    def wants(self, alert: Alert) -> bool:
        of_monitor = self.monitors is None or alert.monitor in self.monitors
        return of_monitor and (self.alerts is None or alert.alert in self.alerts)

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value().strip()
        try:
            parts = urlsplit(text)
            usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:  # Its message would quote the URL.
            usable = False
        if not usable or not text.isprintable() or " " in text:
            raise ValueError('write an http or https address, as in "http://127.0.0.1:9093"')
        return SecretStr(text)

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        values = {name: value.get_secret_value().strip() for name, value in headers.items()}
        for name, value in values.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
                raise ValueError("a header's name takes only letters, digits, - and _")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"the value of {name} must be one line of ASCII text")
        return {name: SecretStr(value) for name, value in values.items()}
