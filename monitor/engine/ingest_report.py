"""What one source's ingest has done in this process, for the log and the health metrics."""

import logging
import math
import time
from collections import Counter

from monitor.errors import UnavailableError, UserError
from monitor.events.batch import Batch, Reject, Rejects
from monitor.events.paths.where import explain_no_match
from monitor.events.rejects import describe_reject
from monitor.labels.given import Outcome
from monitor.logs import Throttle

log = logging.getLogger(__name__)

# A segment field that none of the first so many events has is probably misspelt.
_EVENTS_BEFORE_WARNING = 30
_SKIPPED_BEFORE_WARNING = 100  # Among fewer, a metric may well be missing by chance.
# For this long after a refused transaction, a read does not show that the database is usable.
# It is longer than the longest wait between two tries.
_DISTRUST_SECONDS = 30
_EXPECTED = UnavailableError | UserError  # These need no traceback, and hold no secret.


class IngestReport:
    """Counts and logs what happens to one source. Its own thread writes it, and any may read."""

    def __init__(self, monitor: str, source: str) -> None:
        self.where = f"{monitor}, source {source}"
        self.events = self.labels = 0
        self.late_events = self.early_events = 0  # In a final pane, and ahead of the clock.
        self.skipped, self._why_skipped = 0, ""
        self.rejects: Counter[str] = Counter()
        self.first_reject: Reject | None = None
        self.up = False
        self.error: str | None = None
        self.missing: str | None = None  # Why a source that is up has nothing to read.
        self.database_error: str | None = None
        self._refused_at = -math.inf
        self.backlog: int | None = None
        self._largest_backlog = 0
        self.rounds = 0  # How many times the source was read to its end.
        self.last_progress = time.monotonic()
        self._throttle = Throttle()
        self._segment_fields: set[str] = set()
        """The segment fields that were seen, or whose absence was reported."""

    @property
    def share_read(self) -> float:
        """How much of the largest backlog seen so far has been read."""
        if not self._largest_backlog:
            return min(self.rounds, 1)
        return 1 - (self.backlog or 0) / self._largest_backlog

    def heartbeat(self, pause: float = 0.0) -> None:
        """The loop is alive, and is about to pause for that long on purpose."""
        self.last_progress = time.monotonic() + pause

    def decoded(self, batch: Batch) -> None:
        self.events += len(batch)
        for field, column in batch.segments.items():
            if column.values:
                self._segment_fields.add(field)
            elif self.events >= _EVENTS_BEFORE_WARNING and field not in self._segment_fields:
                self._segment_fields.add(field)
                self.warn(
                    f"no event that this process has read has the segment field {field!r}, "
                    "so they count only in `all`"
                )
        self._refused(batch.rejects, "event")
        self.skipped += batch.rejects.skipped
        self._why_skipped = batch.rejects.why_skipped or self._why_skipped
        if self.skipped >= _SKIPPED_BEFORE_WARNING:
            self.warn_if_all_skipped()

    def warn_if_all_skipped(self) -> None:
        if self._why_skipped and not self.events and self._throttle.allows("skipped"):
            self.warn(explain_no_match(self.skipped, self._why_skipped))

    def decoded_labels(self, count: int, rejects: Rejects) -> None:
        self.labels += count
        self._refused(rejects, "label")

    def stored_labels(self, outcomes: Counter[Outcome]) -> None:
        for outcome in (Outcome.ON_EVENT, Outcome.CONTRADICTED, Outcome.CLOSED):
            if outcomes[outcome] and self._throttle.allows(outcome):
                self.warn(f"{outcomes[outcome]:,} labels are not used. {outcome.explanation}")

    def _refused(self, rejects: Rejects, noun: str) -> None:
        self.rejects += rejects.counts
        if not rejects.examples:
            return
        example = rejects.examples[0]
        self.first_reject = self.first_reject or example
        if not self._throttle.allows("rejects"):
            return
        described, total = describe_reject(example), self.rejects.total()
        if self.events or self.labels:
            self.warn(f"{total:,} refused so far (see `prevmon rejects`), such as {described}")
        else:
            message = "%s: this process has refused every %s that it has read so far. %s"
            log.error(message, self.where, noun, described)

    def overflowed(self, limit: int) -> None:
        if self._throttle.allows("overflow"):
            self.warn(
                f"more than max_segments ({limit}) segments: further values are pooled in an "
                "overflow segment"
            )

    def source_reached(self, backlog: int | None) -> None:
        """After a failure this proves nothing: the next read or commit may fail as before."""
        self._largest_backlog = max(self._largest_backlog, backlog or 0)
        self.backlog = backlog
        self.up = self.error is None

    def source_misses(self, missing: str | None) -> None:
        if missing and not self.missing and self._throttle.allows("missing"):
            self.warn(missing)
        self.missing = missing

    def succeeded(self) -> None:
        """A commit went through, or the source was read to its end."""
        if self.error is not None:
            log.info("%s: reading again", self.where)
        self.up, self.error = True, None
        self._refused_at = -math.inf
        self.database_reached()

    def source_failed(self, error: BaseException) -> None:
        is_new = self.error is None
        self.up, self.error = False, _shown(error)
        if self._throttle.allows("source") or is_new:
            traceback = None if isinstance(error, _EXPECTED) else error
            log.error("%s: %s; trying again", self.where, error, exc_info=traceback)

    def database_reached(self) -> None:
        if time.monotonic() - self._refused_at < _DISTRUST_SECONDS:
            return
        if self.database_error is not None:
            log.info("%s: the database is back", self.where)
        self.database_error = None

    def database_failed(self, error: BaseException) -> None:
        if self._throttle.allows("database") or self.database_error is None:
            traceback = None if isinstance(error, _EXPECTED) else error
            log.error("%s: %s; ingest waits for it", self.where, error, exc_info=traceback)
        self.database_error = _shown(error)

    def transaction_failed(self, error: BaseException) -> None:
        """The database may well answer, and yet store nothing."""
        self.database_failed(error)
        self._refused_at = time.monotonic()
        if not isinstance(error, UnavailableError):
            self.up, self.error = False, _shown(error)

    def conflicted(self, conflict: Exception) -> None:
        log.info("%s: %s; resuming from the database", self.where, conflict)

    def warn(self, message: str) -> None:
        log.warning("%s: %s", self.where, message)


def _shown(error: BaseException) -> str:
    return str(error) if isinstance(error, _EXPECTED) else f"{type(error).__name__}: see the log"
