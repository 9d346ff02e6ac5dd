"""Reframing a JSON array, or indented objects one after another, as JSON Lines.

Only braces and strings are followed. Outside them, commas and brackets part the elements, so
the cursor rests after an element and an array may grow by having its `]` overwritten.
"""

from typing import NamedTuple

import numpy as np

from monitor.events.batch import MAX_RECORD_BYTES, TextChunk
from monitor.events.formats.framing import Framed, LastRecord, StreamCursor
from monitor.quantifiers.sample import Array

_FLATTEN = bytes.maketrans(b"\r\n", b"  ")


class _ScanState(NamedTuple):
    """Where a scan stands within an element. It is stored in `StreamCursor.mid_record`."""

    depth: int = 0
    in_string: int = 0
    escaped: int = 0


def cut_array(data: bytes, origin: str, cursor: StreamCursor, last: LastRecord) -> Framed | None:
    """The first whole elements, one a line and numbered as such. None if there is none yet."""
    if not data:
        return None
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
    if rest and (last is LastRecord.TAKE or len(rest) > MAX_RECORD_BYTES):
        elements.append(rest)
        end, mid_record = len(data), state_after
    elif not end and len(data) > MAX_RECORD_BYTES:
        end = len(data) - len(rest)
    if not end:
        return None

    elements = list(filter(None, elements))
    text = b"\n".join([*elements, b""])  # The decoder refuses an element that is too long.
    cursor_after = StreamCursor(cursor.offset + end, cursor.line + len(elements), mid_record)
    return Framed([TextChunk(origin, cursor.line, text)] if text else [], cursor_after)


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
