"""What every broker's client keeps to: how long it waits, how much it asks for, how it fails."""

from urllib.parse import quote_plus, unquote

from monitor.errors import UnavailableError, UserError
from monitor.sources.broker.settings import BrokerConfig

# Waits, in seconds.
TIMEOUT = 10.0  # For an answer. A busy broker meets it, and a dead one is soon noticed.
STALL_WAIT = 30  # For messages that are due. Longer than TIMEOUT, so that a client can retry.
READ_WAIT = 0.25  # For one read's messages. Short, since it delays commits and stopping.
CLOSE_WAIT = 2  # For an orderly close. Short, since it delays a restart and the daemon's exit.
REPLICA_WAIT = 1  # For a replica to catch up, before a log that is too short counts as restored.
MOMENT = 0.002  # Enough to let a client answer a ping, and to keep a loop from spinning.

READ_BYTES = 4 << 20  # What a read aims at. Several are in memory while they are decoded.
SAMPLE_SIZE = 1_000  # The most messages that a probe looks at, so that `check` stays quick.


class BrokerErrors:
    """Makes one source's errors. Raise them `from None`: a client's own may quote a secret."""

    def __init__(self, config: BrokerConfig) -> None:
        self.place = f"{config.origin!r} at {config.address}"
        self.once = False  # Whether this is a single run, which does not wait for what is missing.
        self.has_worked = False  # Whether the broker has ever let this source read.
        self._waited = 0.0
        secrets = filter(None, config.secrets())
        spellings = {spelling for s in secrets for spelling in (s, unquote(s), quote_plus(s))}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def unavailable(self, cause: object) -> UnavailableError:
        return UnavailableError(f"cannot read {self.place}: {self._scrub(cause)}")

    def mistake(self, cause: object, advice: str) -> UserError:
        return UserError(f"cannot read {self.place}: {self._scrub(cause)}; {advice}")

    def refused(self, cause: object) -> Exception:
        """Credentials that have worked may work again, so that refusal is taken to be passing."""
        if self.has_worked:
            return self.unavailable(cause)
        return self.mistake(cause, "check the credentials, permissions and TLS settings")

    def missing(self, noun: str) -> Exception:
        """A daemon waits for its producers to create the stream. A single run does not."""
        if self.once:
            return self.mistake(f"there is no such {noun}", "check its name, or create it")
        return self.unavailable(f"there is no such {noun} yet")

    def check_progress(self, got_messages: bool) -> None:
        """Note a wait for messages that are due, and raise if too many in a row brought none."""
        self._waited = 0.0 if got_messages else self._waited + READ_WAIT
        if self._waited > STALL_WAIT:
            self._waited = 0.0
            raise self.unavailable(f"messages are waiting, but none came for {STALL_WAIT} s")

    def _scrub(self, cause: object) -> str:
        text = str(cause) or type(cause).__name__
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text.rstrip(". ")
