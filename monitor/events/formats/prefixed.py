"""JSON Lines as container runtimes and loggers keep them: behind a prefix, or in an envelope.

    2026-03-01T12:00:00.1Z stdout F {"score": 0.9}                     CRI: containerd, CRI-O
    {"log":"{\\"score\\": 0.9}\\n","stream":"stdout","time":"2026-..."}    Docker's json-file
    web-1  | 12:00:00 INFO scored {"score": 0.9}                       any text before the object

The runtimes cut a long line into parts. The parts are joined on the line of the first, and the
others are left blank, so that every record keeps its line's number.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from monitor.events.batch import MAX_RECORD_BYTES, TextChunk
from monitor.events.columns import as_mask, leads_to, null_column
from monitor.events.formats.framing import Framed, LastRecord, StreamCursor
from monitor.events.formats.lines import cut_lines
from monitor.events.formats.records import LineIndex
from monitor.events.paths.json_text import object_members
from monitor.events.paths.listing import loaded

_CRI = r"^\d{4}-\d\d-\d\dT\S+ (stdout|stderr) ([FP])(?::\S*)?(?: |$)"
_CRI_START = re.compile(_CRI.encode(), re.MULTILINE)
DOCKER_START = b'{"log":'
_DOCKER_KEYS = {"log", "stream", "time", "attrs"}
_BEFORE_OBJECT = r'^(?:[^{\[]|\[+\s*[^{\[\s])[^{]*(\{\s*")'  # A list of objects has no prefix.
_PREFIXED_LINE = re.compile(rb'(?m)^[^{\r\n]{1,1000}(\{[ \t]*"[^\r\n]*\})[ \t]*\r?$')
_LINES_TRIED = 100
_LONGEST_WAIT = 2 * MAX_RECORD_BYTES  # A line whose end is further on is too long anyway.


def is_container_log(first_line: bytes) -> bool:
    if first_line.startswith(DOCKER_START):
        record = loaded(first_line)
        return isinstance(record, dict) and "stream" in record and record.keys() <= _DOCKER_KEYS
    return bool(_CRI_START.match(first_line))


def has_prefixed_events(head: bytes, fields: Sequence[str]) -> bool:
    """Whether a line ends in an object with one of the fields, or in any if none are given."""
    for _, line in zip(range(_LINES_TRIED), _PREFIXED_LINE.finditer(head), strict=False):
        record = loaded(line[1])
        if record and (not fields or any(leads_to(key, fields) for key in record)):
            return True
    return False


def cut_prefixed(data: bytes, origin: str, cursor: StreamCursor, last: LastRecord) -> Framed | None:
    """The first whole records as plain JSON Lines. A line waits for its last part."""
    unended = data[data.rfind(b"\n") + 1 :]
    if last is LastRecord.TAKE_IF_WHOLE and loaded(unended[max(0, unended.find(b"{")) :]) is None:
        last = LastRecord.WAIT
    framed = cut_lines(data, origin, cursor, None, last)
    if not (framed and framed.chunks and isinstance(chunk := framed.chunks[0], TextChunk)):
        return framed
    lines = LineIndex(chunk.data)
    log = _Log(lines.as_text())
    if (waiting := log.first_unfinished()) is not None and last is not LastRecord.TAKE:
        end = int(lines.starts[waiting])
        if len(data) - end <= _LONGEST_WAIT:
            return cut_prefixed(data[:end], origin, cursor, LastRecord.WAIT) if end else None
    return replace(framed, chunks=[replace(chunk, data=log.as_json_lines(), line_ends=None)])


@dataclass(slots=True)
class _CutLine:
    rows: list[int]
    is_whole: bool = False


class _Log:
    """What a program has written, taken out of its lines."""

    def __init__(self, lines: pl.Series) -> None:
        self._lines = lines
        is_docker = lines.str.starts_with(DOCKER_START.decode())
        envelopes = lines.zip_with(is_docker, lines.clear(len(lines)))
        members = object_members(envelopes, ["log", "stream"])
        logged, streams = (members.get(key, null_column(len(lines))) for key in ("log", "stream"))
        cri_streams, tags = lines.str.extract_groups(_CRI).struct.unnest()
        self._is_docker = logged.is_not_null()
        self._texts = logged.zip_with(self._is_docker, lines.str.replace(_CRI, ""))
        self._streams = streams.zip_with(self._is_docker, cri_streams).fill_null("")
        self._is_part = as_mask(tags == "P") | as_mask(~logged.str.ends_with("\n"))
        self._cut = self._cut_lines() if self._is_part.any() else []

    def _cut_lines(self) -> list[_CutLine]:
        """Only JSON is waited for: a progress bar may leave its line open for hours."""
        cut: list[_CutLine] = []
        for stream in self._streams.filter(self._is_part).unique():
            rows = np.flatnonzero(as_mask(self._streams == stream))
            is_part = self._is_part[rows]
            line = None
            for row in rows[is_part | np.append(False, is_part[:-1])].tolist():
                if line is None and self._is_part[row] and '{"' in self._texts[row]:
                    cut.append(line := _CutLine([]))
                if line is not None:
                    line.rows.append(row)
                    line.is_whole = not self._is_part[row] or self._lacks_only_newline(line)
                    line = None if line.is_whole else line
        return cut

    def _lacks_only_newline(self, line: _CutLine) -> bool:
        """Docker marks a part by the lack of a newline, which a log shipper may have removed."""
        first = line.rows[0]
        is_alone = len(line.rows) == 1 and self._is_docker[first]
        return is_alone and loaded(self._texts[first]) is not None

    def first_unfinished(self) -> int | None:
        """The row from which on lines wait: none before it has a part in it or later."""
        first = min((line.rows[0] for line in self._cut if not line.is_whole), default=None)
        for line in sorted(self._cut, key=lambda line: -line.rows[0]):
            if first is not None and line.rows[0] < first <= line.rows[-1]:
                first = line.rows[0]
        return first

    def as_json_lines(self) -> bytes:
        texts = self._texts.clone()
        if cut := [line.rows for line in self._cut if len(line.rows) > 1]:
            joined = dict.fromkeys((row for rows in cut for row in rows), "")
            joined |= {rows[0]: "".join(texts.gather(rows)) for rows in cut}
            texts = texts.scatter(sorted(joined), [joined[row] for row in sorted(joined)])
        texts = texts.str.strip_chars().str.replace(_BEFORE_OBJECT, "${1}")
        if self._is_docker.any():
            texts = self._with_envelopes(texts.str.replace_all("\n", " ", literal=True))
        return f"{texts.str.join(chr(10)).item()}\n".encode()

    def _with_envelopes(self, texts: pl.Series) -> pl.Series:
        """Docker's `time`, `stream` and `log` stay fields. Of two equal keys the first counts."""
        is_object = self._is_docker & texts.str.contains(r'^\{\s*".*\}$')
        envelopes = self._lines
        if cut := sorted(line.rows[0] for line in self._cut if len(line.rows) > 1):
            rest = envelopes.gather(cut).str.replace(r'^\{"log":\s*"(?:[^"\\]|\\.)*"', "")
            whole = pl.DataFrame({"log": texts.gather(cut)}).to_struct().struct.json_encode()
            envelopes = envelopes.clone().scatter(cut, whole.str.head(-1) + rest)
        merged = texts.str.head(-1) + "," + envelopes.str.slice(1)
        return merged.zip_with(is_object, texts)
