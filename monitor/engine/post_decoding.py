"""Decoding several requests as one chunk, and telling each what became of its records.

Most of the cost of decoding a thousand events is fixed, so requests in flight share it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.events.batch import Batch, Reject, Rejects, TextChunk
from monitor.quantifiers.sample import Array
from monitor.sources.http.posts import Post, Receipt

_PLACE = re.compile(r":(\d+)([^:]*)$")  # The line, and with `each` the event within it.


@dataclass(frozen=True, slots=True)
class DecodedPosts:
    """The events of some requests, one after another."""

    batch: Batch
    posts: Sequence[Post]
    receipts: Sequence[Receipt]
    """As they would be if no event were a repeat."""

    def give_receipts(self, counted: Array | None) -> None:
        """`counted` is a mask of the batch's events that were no repeats, if any were."""
        start = 0
        for post, receipt in zip(self.posts, self.receipts, strict=True):
            end = start + receipt.accepted
            repeats = 0 if counted is None else int(np.count_nonzero(~counted[start:end]))
            post.receipt = replace(receipt, accepted=end - start - repeats, duplicates=repeats)
            start = end


def decode_alone(
    post: Post, chunk: TextChunk, decode: Callable[[TextChunk], Batch]
) -> DecodedPosts:
    batch = decode(chunk)
    refused = batch.rejects
    receipt = Receipt(len(batch), 0, refused.skipped, refused.counts.total())
    receipt.rejects = [_entry(reject) for reject in refused.examples]
    return DecodedPosts(batch, [post], [receipt])


def decode_together(
    posts: Sequence[Post], chunks: Sequence[TextChunk], decode: Callable[[TextChunk], Batch]
) -> DecodedPosts | None:
    """For records of one event each. None unless every line is an event or a listed reject."""
    batch = decode(TextChunk(chunks[0].origin, 1, b"".join(chunk.data for chunk in chunks)))
    starts = np.cumsum([0, *(post.lines for post in posts)])
    if len(batch) + len(batch.rejects.examples) != starts[-1]:
        return None
    receipts, placed = [Receipt(post.lines) for post in posts], []
    for reject in batch.rejects.examples:
        line = _line(reject)
        index = int(starts.searchsorted(line)) - 1
        placed.append(replace(reject, place=f"{chunks[index].origin}:{line - starts[index]}"))
        receipts[index].accepted -= 1
        receipts[index].rejected += 1
        receipts[index].rejects.append(_entry(placed[-1]))
    batch = replace(batch, rejects=Rejects(batch.rejects.counts, placed))
    return DecodedPosts(batch, posts, receipts)


def _line(reject: Reject) -> int:
    return int(_PLACE.findall(reject.place)[0][0])


def _entry(reject: Reject) -> dict[str, int | str]:
    ((line, within),) = _PLACE.findall(reject.place)
    detail = f"{within}: {reject.detail}" if within else reject.detail
    return {"record": int(line), "reason": reject.reason, "detail": detail}
