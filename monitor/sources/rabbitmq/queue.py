"""The source that reads a classic or quorum queue."""

import logging
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from monitor.events.batch import MessageChunk
from monitor.sources.broker.client import MOMENT, READ_WAIT
from monitor.sources.protocol import Probe, Read, RoundEnd, StoredPositions
from monitor.sources.rabbitmq.inbox import Inbox
from monitor.sources.rabbitmq.redeliveries import Redeliveries
from monitor.sources.rabbitmq.source import SIZE_SAMPLE, RabbitMQSource

log = logging.getLogger(__name__)

_PROBED_MESSAGES = 100  # Few, since each is marked as redelivered.
_CAREFUL_PREFETCH = 100  # Bounds the loss while it is in doubt that messages will be committed.
_CRASH_NOTICED_WITHIN = 3.0  # Seconds to wait for a queue's other consumers to go.
_LINGERING_ROUNDS = 4  # A cancelled consumer of ours counts until its messages are acknowledged.
_PASSED_OVER_AFTER = 4  # Waits in vain for ready messages, after which they count as another's.
# Past the broker's default `consumer_timeout`, so that no other consumer can still hold a message
# from before. A queue that has been empty for this long is idle, whoever is its active consumer.
_IDLE_AFTER_SECONDS = 35 * 60
_NOT_SAMPLED = (
    "no message was sampled: a quorum queue counts each look towards a message's delivery limit"
)


class QueueSource(RabbitMQSource):
    """A queue has no positions: what is not acknowledged comes again.

    Delivery tags count a channel's messages from 1, so they mark progress within a connection.
    On a quorum queue a connection begins with two messages, and takes more only after a commit. So
    a process that cannot commit spends the deliveries of two, however often it starts.
    """

    limits_redelivery = True

    _consumer: str
    _consumer_began_after: int  # A delivery tag, as is the next.
    _served_after: int
    """A later delivery shows that the broker serves this consumer. AMQP has no other way to tell
    a single active consumer from one that stands by."""
    _stands_by = False

    def open(self, stored: StoredPositions, once: bool) -> None:
        super().open(stored, once)
        self._returned = self._acknowledged = self._end = 0
        self._rounds = self._shared_rounds = self._vain_waits = 0
        self._empty_since = time.monotonic()
        self._size_sample: Sequence[bytes] = ()
        self._is_classic = self._amqp.is_classic_queue()
        self._inbox = Inbox(self._amqp.shrink_prefetch, self._redeliveries.received)
        # A crashed worker's messages come back only when the broker has noticed its death.
        is_patient = once or self._redeliveries.awaits_messages
        deadline = time.monotonic() + (_CRASH_NOTICED_WITHIN if is_patient else 0)
        while others := self._amqp.counts(self._channel).consumer_count:
            if time.monotonic() >= deadline:
                self._redeliveries.forget_given_back()
                break
            self._amqp.run(READ_WAIT)
        if self._is_classic:
            self._consume(self._amqp.fitting_prefetch(self._amqp.sample(SIZE_SAMPLE).bodies))
        else:
            self._amqp.get(self._channel, self._inbox, 1)
            if self._amqp.has_single_active_consumer:
                self._channel = self._amqp.channel()
            self._consume(prefetch=1)
        if not others:
            self._served_after = -1
        self._errors.has_worked = True

    def close(self) -> None:
        super().close()
        self._redeliveries.disconnected()

    def begin_round(self) -> None:
        self._rounds += 1
        self._end = self._present_end()
        if self._errors.once:
            # No later round would find what a quorum queue has handed out but not yet sent.
            self._amqp.wait(lambda: self._inbox.is_full, READ_WAIT)
            self._end = self._present_end()

    def read(self) -> Read | RoundEnd:
        if self._returned >= self._end:
            return self._end_round()
        if self._amqp.prefetch < self.least_ahead or (self._acknowledged and not self._is_classic):
            self._widen()
        room = self._acknowledged + self._amqp.prefetch - self._returned
        if room <= 0:
            # An empty read makes the ingest loop commit, which lets the broker send more.
            self._amqp.run(MOMENT)
            return Read()
        self._await_messages(min(room, self._end - self._returned))
        if not self._inbox.bodies:
            self._note_silence()
            return Read()
        self._vain_waits = 0
        self._errors.check_progress(True)
        bodies, _, self._returned = self._inbox.take()
        self._size_sample = bodies[:SIZE_SAMPLE]
        return Read(self._chunks(bodies, self._returned), receipt=self._returned)

    def acknowledge(self, receipts: Sequence[Any]) -> None:
        tag = max(filter(None, receipts), default=0)
        if tag > self._acknowledged:
            self._acknowledged = tag
            self._redeliveries.acknowledged(tag)
            self._amqp.acknowledge(self._channel, tag)

    def backlog(self) -> int | None:
        return max(0, self._end - self._returned)

    @cached_property
    def _redeliveries(self) -> Redeliveries:
        return Redeliveries(self._config.key)

    @property
    def _may_stand_by(self) -> bool:
        """A quorum queue does not count those that do, and a classic one hides its setting."""
        return self._is_shared if self._is_classic else self._amqp.has_single_active_consumer

    def _sample(self) -> Probe:
        ready = self._amqp.counts(self._channel).message_count
        description = f"RabbitMQ queue {self._errors.place}: {ready:,} messages"
        if not self._amqp.is_classic_queue():
            return Probe(description, warning=_NOT_SAMPLED)
        sample = self._amqp.sample(_PROBED_MESSAGES)
        return Probe(description, self._chunks(sample.bodies, sample.last_tag))

    def _consume(self, prefetch: int) -> None:
        self._consumer_began_after = self._served_after = self._inbox.last_tag
        self._amqp.prefetch = prefetch
        self._consumer = self._amqp.consume(self._channel, self._inbox, prefetch)

    def _widen(self) -> None:
        """Replace the consumer, whose prefetch is fixed, if that holds messages back."""
        prefetch = self._amqp.fitting_prefetch(self._size_sample)
        if self._redeliveries.holds_worn_messages or not self._acknowledged:
            prefetch = min(prefetch, _CAREFUL_PREFETCH)
        if self._amqp.prefetch < self.least_ahead:  # Or else neither side could go on.
            prefetch = max(prefetch, 2 * self.least_ahead)
        held = self._inbox.last_tag - max(self._acknowledged, self._consumer_began_after)
        # Only a full one can be cancelled safely: pika rejects what is still on its way.
        if held < self._amqp.prefetch or prefetch < 2 * self._amqp.prefetch:
            return
        if self._amqp.counts(self._channel).message_count:
            narrow = self._consumer
            self._consume(prefetch)
            self._amqp.cancel(self._channel, narrow)

    def _present_end(self) -> int:
        """The delivery tag that the queue's last message will get."""
        ready = self._amqp.counts(self._channel).message_count
        # Messages that had left the queue, but not its channel, arrive before a second answer.
        self._is_shared = self._amqp.counts(self._channel).consumer_count > 1
        if not self._may_stand_by:
            self._served_after = -1
        if ready:
            self._empty_since = time.monotonic()
        return self._inbox.last_tag + ready

    def _note_silence(self) -> None:
        """Other consumers, or a time to live, may have taken what was counted."""
        self._end = min(self._end, self._present_end())
        if self._inbox.bodies or self._returned >= self._end:
            return
        if not (self._is_shared or self._may_stand_by):
            self._errors.check_progress(False)
            return
        self._vain_waits += 1
        if self._vain_waits >= _PASSED_OVER_AFTER:
            self._vain_waits = 0
            self._end = self._served_after = self._returned

    def _end_round(self) -> Read | RoundEnd:
        self._shared_rounds = self._shared_rounds + 1 if self._is_shared else 0
        if self._is_shared:
            if self._shared_rounds > _LINGERING_ROUNDS:
                self._redeliveries.forget_given_back()
        # The first round may end before what a quorum queue has handed out arrives.
        elif (self._rounds > 1 or self._errors.once) and (gap := self._redeliveries.take_gap()):
            return Read(gaps=[gap])
        is_idle = time.monotonic() - self._empty_since > _IDLE_AFTER_SECONDS
        stands_by = (
            self._may_stand_by and self._inbox.last_tag <= self._served_after and not is_idle
        )
        if stands_by and not self._stands_by:
            log.info("%s: standing by while another consumer gets its messages", self._config.key)
        self._stands_by = stands_by
        return RoundEnd(finished=()) if stands_by else RoundEnd()

    def _chunks(self, bodies: list[bytes], last_tag: int) -> list[MessageChunk]:
        tags = range(last_tag + 1 - len(bodies), last_tag + 1)
        return [MessageChunk(self._config.origin, bodies, tags)] if bodies else []
