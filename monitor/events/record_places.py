"""Where a chunk's records came from, and its refused ones as rejects that say so."""

from dataclasses import replace

from monitor.events.batch import (
    MAX_REJECTS_PER_BATCH,
    FrameChunk,
    RecordChunk,
    Rejects,
    TextChunk,
)
from monitor.events.fields.validator import RowValidator
from monitor.events.rejects import collect


def place_of(chunk: RecordChunk, index: int) -> str:
    """Where the record at an index of the chunk lies."""
    chunk, index = part_with(chunk, index)
    at = chunk.first_line + index if isinstance(chunk, TextChunk) else chunk.places[index]
    if isinstance(chunk, FrameChunk) and chunk.unit:
        return f"{chunk.origin}: {chunk.unit} {at}"
    return f"{chunk.origin}:{at}"


def part_with(chunk: RecordChunk, index: int) -> tuple[RecordChunk, int]:
    """The chunk that a record came in, and its index there."""
    if not chunk.parts:
        return chunk, index
    part = chunk.parts.of(index)
    return chunk.parts.chunks[part], index - int(chunk.parts.starts[part])


def rejects_of(
    validator: RowValidator,
    chunk: RecordChunk,
    examples: int = MAX_REJECTS_PER_BATCH,
) -> Rejects:
    """The records that the validator has refused."""
    records = validator.records

    def describe(index: int) -> tuple[str, str | bytes]:
        if records.items is None:
            return place_of(chunk, index), records.text(index)
        place = place_of(chunk, records.items.record_of(index)) + records.items.suffix(index)
        return place, records.text(index)

    rejects = collect(validator.take_faults(), describe, examples)
    return replace(rejects, skipped=records.skipped, why_skipped=records.why_skipped)
