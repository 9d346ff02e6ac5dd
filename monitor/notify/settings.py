"""`[[notify]]`: where alerts are sent."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator

from monitor.alerts.settings import Labelled, Names, with_distinct_labels
from monitor.settings import PositiveDuration

MAX_RECEIVERS = 50


class NotifyConfig(Labelled):
    """A receiver. Its URL and header values are secrets: only its label is ever shown."""

    kind: Literal["alertmanager", "webhook", "slack"]
    url: SecretStr
    headers: dict[str, SecretStr] = Field(default={})
    timeout: Annotated[PositiveDuration, Field(le=60)] = 10
    monitors: Names | None = None
    """Only the alerts of these monitors."""
    alerts: Names | None = None
    """Only the alerts of the rules with these names."""

    def wants(self, monitor: str, alert: str) -> bool:
        return (self.monitors is None or monitor in self.monitors) and (
            self.alerts is None or alert in self.alerts
        )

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


Receivers = Annotated[
    tuple[NotifyConfig, ...], Field(max_length=MAX_RECEIVERS), AfterValidator(with_distinct_labels)
]
