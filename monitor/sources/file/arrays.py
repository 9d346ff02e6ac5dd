"""Reframing a JSON array, or indented objects one after another, as JSON Lines.

Only braces and strings are followed. Outside them, commas and brackets part the elements, so
the cursor rests after an element and an array may grow by having its `]` overwritten.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.events.batch import MAX_RECORD_BYTES, Chunk, TextChunk
from monitor.quantifiers.sample import Array
from monitor.sources.file import piece
from monitor.sources.file.content import Content
from monitor.sources.file.piece import Cursor, Ending, Piece, too_long

_FLATTEN = bytes.maketrans(b"\r\n", b"  ")


class _State(NamedTuple):
    depth: int = 0
    in_string: int = 0
    escaped: int = 0


def frame_array(
    content: Content, origin: str, cursor: Cursor, ending: Ending
) -> Iterator[Piece | None]:
    """Pieces up to the present end. A line's number is that of its element."""
    first_size = size = max(piece.CHUNK_BYTES // 4, 1)  # The scan takes many times this in memory.
    while True:
        data = yield from content.read(cursor.offset, size)
        at_end = len(data) < size
        found = _cut(data, origin, cursor, at_end and ending is Ending.TAKE) if data else None
        if found:
            cursor, size = found.cursor, first_size
            yield found
        elif at_end:
            return
        else:
            size *= 2


def _cut(data: bytes, origin: str, cursor: Cursor, take_rest: bool) -> Piece | None:
    state = _State(*map(int, cursor.inside.split()))
    stops, resumes, after = _scan(data, state)
    note = " ".join(map(str, after))
    if cursor.inside:
        if len(stops):
            return Piece((), Cursor(cursor.offset + int(stops[0]), cursor.line))
        return Piece((), Cursor(cursor.offset + len(data), cursor.line, note))

    flat = data.translate(_FLATTEN)
    starts = np.concatenate(([0], resumes))
    used = np.flatnonzero(stops > starts[:-1])
    spans = list(zip(starts[used].tolist(), stops[used].tolist(), strict=True))
    elements = [flat[start:stop].strip() for start, stop in spans]
    while elements and not elements[-1]:
        elements.pop()
    end, inside = spans[len(elements) - 1][1] if elements else 0, ""
    rest = flat[starts[-1] :].lstrip()
    if rest and (take_rest or len(rest) > MAX_RECORD_BYTES):
        elements.append(rest)
        end, inside = len(data), note
    elif not end and len(data) > MAX_RECORD_BYTES:
        end = len(data) - len(rest)
    if not end:
        return None

    elements = list(filter(None, elements))
    chunks: list[Chunk] = []
    if elements and max(map(len, elements)) > MAX_RECORD_BYTES:
        for index, element in enumerate(elements):
            if len(element) > MAX_RECORD_BYTES:
                chunks.append(too_long(f"{origin}:{cursor.line + index}", element))
                elements[index] = b""
    if any(elements):
        chunks.insert(0, TextChunk(origin, cursor.line, b"\n".join(elements) + b"\n"))
    return Piece(chunks, Cursor(cursor.offset + end, cursor.line + len(elements), inside))


def _scan(data: bytes, state: _State) -> tuple[Array, Array, _State]:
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
    after = _State(
        int(depths[-1]) if len(depths) else state.depth,
        int(in_string[-1]) if len(in_string) else state.in_string,
        int(text.endswith(b"\\")),
    )
    return places[outside] + closes[outside], places[outside] + 1, after
