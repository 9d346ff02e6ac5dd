"""Reframing a JSON array, or indented objects one after another, as JSON Lines.

Only braces and strings are followed. Outside them, commas and brackets part the elements, so
the cursor rests after an element and an array may grow by having its `]` overwritten.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.events.batch import MAX_RECORD_BYTES, Chunk, TextChunk
from monitor.events.formats import framing
from monitor.events.formats.framing import TOO_LONG, Framed, LastRecord, StreamCursor, reject_at
from monitor.events.formats.streams import ByteStream
from monitor.events.reasons import Reason
from monitor.quantifiers.sample import Array

_FLATTEN = bytes.maketrans(b"\r\n", b"  ")


class _ScanState(NamedTuple):
    """Where a scan stands within an element. It is stored in `StreamCursor.mid_record`."""

    depth: int = 0
    in_string: int = 0
    escaped: int = 0


def frame_array(
    stream: ByteStream, origin: str, cursor: StreamCursor, last: LastRecord
) -> Iterator[Framed | None]:
    """The elements up to the present end, one a line. A line's number is its element's."""
    first_size = size = max(framing.CHUNK_BYTES // 4, 1)  # A scan takes many times this in memory.
    while True:
        data = yield from stream.read(cursor.offset, size)
        at_end = len(data) < size
        framed = _cut(data, origin, cursor, at_end and last is LastRecord.TAKE) if data else None
        if framed:
            cursor, size = framed.cursor, first_size
            yield framed
        elif at_end:
            return
        else:
            size *= 2


def _cut(data: bytes, origin: str, cursor: StreamCursor, take_rest: bool) -> Framed | None:
    """The whole elements at the start of the data, or None if there is none yet."""
    state = _ScanState(*map(int, cursor.mid_record.split()))
    stops, resumes, after = _scan(data, state)
    state_after = " ".join(map(str, after))
    if cursor.mid_record:
        if len(stops):
            return Framed((), StreamCursor(cursor.offset + int(stops[0]), cursor.line))
        return Framed((), StreamCursor(cursor.offset + len(data), cursor.line, state_after))

    flat = data.translate(_FLATTEN)
    starts = np.concatenate(([0], resumes))
    used = np.flatnonzero(stops > starts[:-1])
    spans = list(zip(starts[used].tolist(), stops[used].tolist(), strict=True))
    elements = [flat[start:stop].strip() for start, stop in spans]
    while elements and not elements[-1]:
        elements.pop()
    end, mid_record = spans[len(elements) - 1][1] if elements else 0, ""
    rest = flat[starts[-1] :].lstrip()
    if rest and (take_rest or len(rest) > MAX_RECORD_BYTES):
        elements.append(rest)
        end, mid_record = len(data), state_after
    elif not end and len(data) > MAX_RECORD_BYTES:
        end = len(data) - len(rest)
    if not end:
        return None

    elements = list(filter(None, elements))
    chunks: list[Chunk] = []
    if elements and max(map(len, elements)) > MAX_RECORD_BYTES:
        for index, element in enumerate(elements):
            if len(element) > MAX_RECORD_BYTES:
                chunks.append(
                    reject_at(origin, cursor.line + index, Reason.TOO_LONG, element, TOO_LONG)
                )
                elements[index] = b""
    if any(elements):
        chunks.insert(0, TextChunk(origin, cursor.line, b"\n".join(elements) + b"\n"))
    return Framed(
        chunks, StreamCursor(cursor.offset + end, cursor.line + len(elements), mid_record)
    )


def _scan(data: bytes, state: _ScanState) -> tuple[Array, Array, _ScanState]:
    """Where each element stops, where the next may begin, and the state after the last byte."""
    # Blanking the escapes, left to right, leaves only the quotes that bound strings.
    text = b"_" + data[1:] if state.escaped else data
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(text, np.uint8)
    structural = np.zeros(256, bool)
    structural[list(b'"{}[],')] = True
    places = np.flatnonzero(structural[codes])
    signs = codes[places]
    in_string = np.logical_xor.accumulate(signs == ord('"')) ^ bool(state.in_string)
    keep = ~in_string & (signs != ord('"'))
    places, signs = places[keep], signs[keep]

    closes = signs == ord("}")
    depths = state.depth + np.cumsum((signs == ord("{")).astype(np.int64) - closes)
    depths -= np.minimum(np.minimum.accumulate(depths), 0)  # A stray `}` closes nothing.
    outside = depths == 0
    after = _ScanState(
        int(depths[-1]) if len(depths) else state.depth,
        int(in_string[-1]) if len(in_string) else state.in_string,
        int(text.endswith(b"\\")),
    )
    return places[outside] + closes[outside], places[outside] + 1, after
