"""The settings of a source of kind `http`: events posted to `/api/v1/events`."""

from typing import Literal

from pydantic import field_validator

from monitor.settings import PositiveDuration
from monitor.sources.settings import SourceConfig

_KEYS_KEPT_SECONDS = 86_400


class HttpSourceConfig(SourceConfig):
    source_class = "monitor.sources.http.source:HttpSource"
    duplicate_advice = "remove one, since a request names only its monitor"

    kind: Literal["http"] = "http"
    deduplicate_for: PositiveDuration = 3_600

    @field_validator("start")
    @classmethod
    def _has_no_backlog(cls, start: str) -> str:
        if start == "latest":
            raise ValueError("posted events have no backlog to pass over: remove `start`")
        return start

    @property
    def key(self) -> str:
        return "http"

    @property
    def has_positions(self) -> bool:
        return False

    @property
    def key_horizon(self) -> int:
        """For how many seconds a request's `Idempotency-Key` is remembered."""
        return max(self.deduplicate_for, _KEYS_KEPT_SECONDS)
