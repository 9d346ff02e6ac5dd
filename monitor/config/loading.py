"""From a TOML file to a validated configuration, or to one message that lists its faults."""

import os
import re
import socket
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor.config.root import Config
from monitor.errors import UserError
from monitor.events.formats.encodings import decode_text
from monitor.validation import KeyPath, describe_faults, name_of

# Far above any real configuration. It stops a file of events, named by mistake, from being parsed.
MAX_CONFIG_BYTES = 4 << 20
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def load_config(path: Path) -> Config:
    """Read and validate the whole file. Relative paths in it are anchored at its folder."""
    problems: list[str] = []
    try:
        written = tomllib.loads(_read(path))
        document = _expand(written, (), problems)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise UserError(f"{path}: its values are nested too deeply") from None
    if not problems:
        try:
            context = {"folder": path.absolute().parent, "origin": str(path)}
            context["identity"] = _identity(path, written.get("monitor"), document.get("monitor"))
            return Config.model_validate(document, context=context)
        except ValidationError as error:
            problems = describe_faults(error)
    raise UserError("\n".join(f"{path}: {problem}" for problem in dict.fromkeys(problems)))


def _identity(path: Path, written: Any, expanded: Any) -> str:
    """Monitors whose names come from the environment make one file several configurations."""
    pairs = zip(written, expanded, strict=True) if isinstance(written, list) else ()
    names = [b["name"] for a, b in pairs if isinstance(a, dict) and a.get("name") != b.get("name")]
    return ascii([socket.gethostname(), os.path.abspath(path), *names])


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


def _expand(value: Any, keys: KeyPath, problems: list[str]) -> Any:
    """Replace `${NAME}` in values, after parsing, so that a variable cannot inject TOML."""
    if isinstance(value, dict):
        return {key: _expand(item, (*keys, key), problems) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, (*keys, index), problems) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value
    problems.extend(
        f"{name_of(keys)}: the environment variable {name} is not set"
        for name in _VARIABLE.findall(value)
        if name not in os.environ
    )
    return _VARIABLE.sub(lambda match: os.environ.get(match[1], ""), value)
