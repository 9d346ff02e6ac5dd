"""Moves the partitions' cursors by what a Kafka consumer gave: messages, ends and truncations."""

import re
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from monitor.sources.cursor import Cursor, Extent
from monitor.sources.kafka.buffer import MessageBuffer
from monitor.sources.kafka.cluster import head_of
from monitor.sources.protocol import Gap

# librdkafka gives a truncation the same code as an offset out of range. Only its text says more.
_TRUNCATION = re.compile(r"broker end offset is (-?\d+)")


def advance(cursors: Mapping[int, Cursor], buffer: MessageBuffer) -> set[int]:
    """Gives the partitions that the consumer has stopped reading, for want of their position."""
    for partition, last in buffer.lasts.items():
        cursor = cursors[partition]
        cursor.offset, cursor.epoch = (last.offset() or 0) + 1, last.leader_epoch()
        cursor.head = cursor.head or head_of(buffer.firsts[partition])
    stopped = set()
    notice: Any
    for notice in buffer.notices:
        error, noticed = notice.error(), cursors.get(notice.partition())
        if noticed and error.code() == KafkaError._PARTITION_EOF:
            # The last offsets may be no messages: a transaction's marker, or compacted away.
            if notice.offset() > noticed.offset:
                noticed.offset, noticed.epoch = notice.offset(), None
        elif noticed and error.code() == KafkaError._AUTO_OFFSET_RESET:
            stopped.add(notice.partition())
            if truncation := _TRUNCATION.search(error.str()):
                _note_truncation(noticed, int(truncation[1]))
            noticed.epoch = None  # The leader has said all that it can.
        else:
            raise KafkaException(error)
    return stopped


def may_have_diverged(cursor: Cursor, extent: Extent) -> bool:
    """Whether the log is now too short, and its leader can tell which of its messages are new."""
    is_short = extent.end < cursor.offset
    return is_short and cursor.epoch is not None and not cursor.is_of_another_log(extent)


def _note_truncation(cursor: Cursor, diverged_at: int) -> None:
    """From `diverged_at` on, the log holds other messages than were read. -1 is unknown."""
    if 0 <= diverged_at < cursor.offset:
        outcome = (
            f"offsets {diverged_at} to {cursor.offset - 1} were counted and are gone from it, and "
            "what has taken their place is read"
        )
        cursor.offset = diverged_at
    else:
        outcome = f"messages before offset {cursor.offset} may have been replaced unread"
    detail = f"{cursor.key} was truncated, as by an unclean leader election: {outcome}"
    cursor.gaps.append(Gap(detail))
