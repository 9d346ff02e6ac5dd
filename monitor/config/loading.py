"""From a TOML file to a validated configuration, or to one message that lists its faults."""

import os
import re
import socket
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor.config.root import Config, LogConfig
from monitor.config.substitution import Substitution
from monitor.errors import UserError
from monitor.events.formats.encodings import decode_text
from monitor.logs import choose_format
from monitor.validation import describe_faults

# Far above any real configuration. It stops a file of events, named by mistake, from being parsed.
MAX_CONFIG_BYTES = 4 << 20
_LOG_TABLE = re.compile(r"^[ \t]*\[log\].*\n(?:[ \t]*(?:#.*)?\n)*[ \t]*format\b.*", re.MULTILINE)


def load_config(path: Path) -> Config:
    """Read and validate the whole file. Relative paths in it are anchored at its folder."""
    text, folder = _read(path), path.absolute().parent
    _choose_log_format(text, folder)
    substitution = Substitution(folder)
    try:
        written = tomllib.loads(text)
        document = substitution.expand(written)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise UserError(f"{path}: its values are nested too deeply") from None
    if not (problems := substitution.problems):
        try:
            identity = _identity(path, written.get("monitor"), document.get("monitor"))
            context = {"folder": folder, "origin": str(path), "identity": identity}
            return Config.model_validate(document, context=context)
        except ValidationError as error:
            problems = [substitution.hide(problem) for problem in describe_faults(error)]
    raise UserError("\n".join(f"{path}: {problem}" for problem in dict.fromkeys(problems)))


def _choose_log_format(text: str, folder: Path) -> None:
    """Before anything else, so that the file's own faults are logged as it asks."""
    for part in (text, *_LOG_TABLE.findall(text)):  # The table alone, if the rest is not TOML.
        with suppress(tomllib.TOMLDecodeError, RecursionError, ValidationError):
            table = Substitution(folder).expand(tomllib.loads(part).get("log", {}))
            choose_format(LogConfig.model_validate(table).format)
            return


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
            f"{path}: no such file. Name the configuration with -c or PREVMON_CONFIG, "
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
