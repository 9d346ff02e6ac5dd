"""What reading from any broker takes: time-outs, batch sizes, and errors without secrets."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit

from monitor.errors import UnavailableError, UserError
from monitor.sources.broker.settings import BrokerConfig

TIMEOUT = 10.0
"""Seconds that a broker has to answer a request."""
READ_WAIT = 0.25
"""Seconds that one read waits for messages."""
READ_BYTES = 4 << 20
SAMPLE_SIZE = 1_000
"""The most messages that a probe looks at."""

_SECRET_NAME = re.compile(r"pass|secret|token|seed|jaas|key.*(pem|data)|oauthbearer\.config", re.I)


class ReadSize:
    """How many messages to ask for, so that a read holds a few megabytes."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.messages = min(64, most)

    def learn(self, sample: Sequence[bytes]) -> None:
        if sample:
            mean = sum(map(len, sample)) / len(sample) + 1
            self.messages = max(1, min(int(READ_BYTES / mean), 8 * self.messages, self._most))


class Places(Sequence[Any]):
    """Each message's place, spelled out from its columns only if the message is rejected."""

    def __init__(self, spell: Callable[..., int | str], *columns: Sequence[Any]) -> None:
        self._spell = spell
        self._columns = columns

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, index: Any) -> Any:
        parts = [column[index] for column in self._columns]
        return Places(self._spell, *parts) if isinstance(index, slice) else self._spell(*parts)


class Failures:
    """Words a source's errors. Raise them `from None`: a client's own may quote a secret."""

    def __init__(self, config: BrokerConfig, address: str, url: str = "") -> None:
        self.place = f"{config.origin!r} at {address}"
        self.once = False
        self.has_worked = False
        self._waited = 0.0
        secrets = {*_secrets_in_url(url), *_secrets_in_options(config.options)}
        spellings = {spelling for s in secrets for spelling in (s, unquote(s), quote_plus(s)) if s}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def unavailable(self, cause: object) -> UnavailableError:
        return UnavailableError(f"cannot read {self.place}: {self._scrub(cause)}")

    def mistake(self, cause: object, way_out: str) -> UserError:
        return UserError(f"cannot read {self.place}: {self._scrub(cause)}; {way_out}")

    def refused(self, cause: object) -> Exception:
        """Credentials that have worked may work again, so a running daemon keeps trying them."""
        if self.has_worked:
            return self.unavailable(cause)
        return self.mistake(cause, "check the credentials, permissions and TLS settings")

    def missing(self, noun: str) -> Exception:
        """A daemon waits for its producers to create the stream. A single run has nobody to."""
        if self.once:
            return self.mistake(f"there is no such {noun}", "check its name, or create it")
        return self.unavailable(f"there is no such {noun} yet")

    def note_progress(self) -> None:
        self._waited = 0.0

    def note_silence(self) -> None:
        """Count a read that brought nothing though messages are due, and give up after many."""
        self._waited += READ_WAIT
        if self._waited > 3 * TIMEOUT:
            self._waited = 0.0
            raise self.unavailable(f"messages are waiting, but none came for {3 * TIMEOUT:.0f} s")

    def _scrub(self, cause: object) -> str:
        text = str(cause) or type(cause).__name__
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text.rstrip(". ")


def address_of(url: str) -> str:
    """The host and port, or the socket's path."""
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2] or parts.path


def _secrets_in_url(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    # A lone name before the @ is a token.
    yield parts.password or parts.username or ""
    for name, value in parse_qsl(parts.query):
        if _SECRET_NAME.search(name) or _SECRET_NAME.search(value):
            yield value


def _secrets_in_options(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, Mapping):
            yield from _secrets_in_options(value)
        elif _SECRET_NAME.search(name) and not isinstance(value, bool):
            yield str(value)
