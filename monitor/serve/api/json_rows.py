"""The rows of a small JSON body, in whichever of the usual forms a client wrote them."""

import json
import re
from dataclasses import dataclass, field

from monitor.errors import UserError

# Numbers stay text, so that a long id keeps its digits. As in events, 7.0 is 7.
_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=lambda number: number.removesuffix(".0"),
    parse_constant=lambda word: None if word == "NaN" else word,
)
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True, slots=True)
class BrokenLine:
    """Stands for a line of JSON Lines that is not JSON."""

    why: str


@dataclass(frozen=True, slots=True)
class JsonRows:
    rows: list[object]
    shared: dict[str, object] = field(default_factory=dict)
    """The other keys of an object that holds the rows."""


def read_json_rows(body: bytes, key: str, limit: int) -> JsonRows:
    """An array, an object with the array under `key`, or objects one after another.

    It stops soon after `limit` rows. Raises UserError if the rows cannot be told apart.
    """
    encoding = json.detect_encoding(body)
    text = body.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    try:
        values = _values(text, limit)
    except ValueError as error:
        lines = [line for line in text.split("\n") if line.strip()][: limit + 1]
        # Some lines of a broken document may be whole objects, which must not pass for all of it.
        is_document = re.match(r"\s*(\[|\{\s*\n)", text) or re.search(rf'"{key}"\s*:\s*\[', text)
        rows = [] if is_document else [_line(line) for line in lines]
        if not any(isinstance(row, dict) for row in rows):
            raise UserError(f"the body is neither JSON nor JSON Lines: {error}") from None
        return JsonRows(rows)
    match values:
        case []:
            raise UserError("the body is empty: send a JSON array, or JSON Lines")
        case [list() as rows]:
            return JsonRows(rows)
        case [dict() as shared] if isinstance(shared.get(key), list):
            return JsonRows(shared.pop(key), shared)
    return JsonRows(values)


def _values(text: str, limit: int) -> list[object]:
    """Line breaks between them are optional, since `curl --data` drops them."""
    values: list[object] = []
    at = 0
    while (at := _after_space(text, at)) < len(text) and len(values) <= limit:
        try:
            value, at = _DECODER.raw_decode(text, at)
        except RecursionError:
            raise ValueError("its values are nested too deeply") from None
        values.append(value)
    return values


def _after_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _line(line: str) -> object:
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        return BrokenLine(f"not JSON: {error.msg}: column {error.colno}")
    except RecursionError:
        return BrokenLine("its values are nested too deeply")
