"""From a TOML file to a validated configuration, or to one message that lists its faults."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.root import Config
from monitor.errors import UserError
from monitor.events.formats.encodings import decode_text
from monitor.spelling import suggestion

MAX_CONFIG_BYTES = 4 << 20
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_PLAIN_WORDS = {
    "missing": "this key is required",
    "union_tag_not_found": "the key `kind` is required",
    "model_type": "this must be a table, as in { key = value }",
    "model_attributes_type": "this must be a table, as in { key = value }",
    "string_type": "this must be text in quotes",
    "string_pattern_mismatch": "this must not hold control characters",
    "tuple_type": 'this must be a list, as in ["a", "b"], or a [[table]] in double brackets',
}

Location = Sequence[str | int]


def load_config(path: Path) -> Config:
    """Read and validate the whole file. Relative paths in it are anchored at its folder."""
    problems: list[str] = []
    try:
        document = _expand(tomllib.loads(_read(path)), (), problems)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise UserError(f"{path}: its values are nested too deeply") from None
    if not problems:
        try:
            context = {"folder": path.absolute().parent, "origin": str(path)}
            return Config.model_validate(document, context=context)
        except ValidationError as error:
            problems = [
                _describe(details, document) for details in error.errors() if _is_cause(details)
            ]
    raise UserError("\n".join(f"{path}: {problem}" for problem in dict.fromkeys(problems)))


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        raise UserError(
            f"{path}: no such file. Name the configuration with -c, "
            "or write one with `prevmon init`"
        ) from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise UserError(f"{path}: over {MAX_CONFIG_BYTES >> 20} MB, so not a configuration")
    text = decode_text(data)
    if text is None:
        raise UserError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8")
    return text


def _expand(value: Any, location: Location, problems: list[str]) -> Any:
    """Replace `${NAME}` in values, after parsing, so that a variable cannot inject TOML."""
    if isinstance(value, dict):
        return {key: _expand(item, (*location, key), problems) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, (*location, index), problems) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    problems.extend(
        f"{_spell(location)}: the environment variable {name} is not set"
        for name in _VARIABLE.findall(value)
        if name not in os.environ
    )
    return _VARIABLE.sub(lambda match: os.environ.get(match[1], ""), value)


def _is_cause(details: ErrorDetails) -> bool:
    """pydantic also calls a list too short when it only lost its invalid items."""
    if details["type"] != "too_short" or "actual_length" not in details.get("ctx", {}):
        return True
    return len(details["input"]) < details["ctx"]["min_length"]


def _describe(details: ErrorDetails, document: Any) -> str:
    message = _PLAIN_WORDS.get(details["type"], details["msg"].removeprefix("Value error, "))
    if details["type"] == "union_tag_invalid":
        kind, kinds = details["ctx"]["tag"], re.findall(r"'(\w+)'", details["ctx"]["expected_tags"])
        message = f"unknown kind {kind!r}: {suggestion(kind, kinds)}"
    message = re.sub(r"^(Input|Value|Tuple|String) should", "this must", message)
    key = _spell(_without_kinds(details["loc"], document))
    return f"{key}: {message.replace(' after validation', '')}" if key else message


def _without_kinds(location: Location, node: Any) -> Location:
    """pydantic puts a table's `kind` into the path, where the file has no such key."""
    keys = []
    for key in location:
        if isinstance(node, dict) and key == node.get("kind"):
            node = {name: value for name, value in node.items() if name != "kind"}
            continue
        keys.append(key)
        if isinstance(node, dict):
            node = node.get(key)
        elif isinstance(node, list) and isinstance(key, int):
            node = node[key]
    return keys


def _spell(location: Location) -> str:
    steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in location)
    return "".join(steps).removeprefix(".")
