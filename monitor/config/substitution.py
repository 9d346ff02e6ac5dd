"""`${NAME}`, `${NAME:-default}` and `${file:PATH}` in the configuration's values.

They are replaced after parsing, so they cannot inject TOML, and what they give is not looked at
again. A value may be a secret, so no message quotes any of it.
"""

import os
import re
from pathlib import Path
from typing import Any

from monitor.errors import UserError
from monitor.events.formats.encodings import decode_text
from monitor.validation import KeyPath, name_of

MAX_FILE_BYTES = 1 << 20  # Far above any key or chain of certificates.
_SHORTEST_HIDDEN = 4  # characters. A shorter text is no secret, and is part of many a word.
_TOKEN = re.compile(r"(\$\$\{|\$\{|\})")
_OPENING = re.compile(r"(?P<name>[A-Za-z_]\w*)(?P<default>:-|\Z)|file:")
_MALFORMED = (
    "`${` must begin ${NAME}, ${NAME:-default} or ${file:PATH}. "
    "For those two characters themselves, write `$${`"
)


class Substitution:
    """Of one configuration. It collects what goes wrong in `problems`."""

    def __init__(self, folder: Path) -> None:
        self.problems: list[str] = []
        self._folder = folder
        self._origins: dict[str, str] = {}  # By each text that was put in: where it came from.

    def expand(self, value: Any, keys: KeyPath = ()) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(item, (*keys, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item, (*keys, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        try:
            return self._text(_TOKEN.split(value)[::-1], nested=False, needed=True)
        except UserError as error:
            self.problems.append(f"{name_of(keys)}: {error}")
            return value

    def hide(self, problem: str) -> str:
        """The message of a faulty key, with the origin in place of any text that was put in."""
        origins = {
            spelling: origin
            for text, origin in self._origins.items()
            for spelling in (text, text.strip(), repr(text)[1:-1], repr(text.strip())[1:-1])
            if len(spelling) >= _SHORTEST_HIDDEN
        }
        if not origins:
            return problem
        spellings = "|".join(map(re.escape, sorted(origins, key=len, reverse=True)))
        key = re.match(r"[\w.\[\]]+: |", problem)
        start = key.end() if key else 0
        return problem[:start] + re.sub(spellings, lambda found: origins[found[0]], problem[start:])

    def _text(self, tokens: list[str], nested: bool, needed: bool) -> str:
        """Pop tokens up to the end or the closing brace. What is not `needed` is not read."""
        parts: list[str] = []
        while tokens:
            token = tokens.pop()
            if token == "}" and nested:
                return "".join(parts)
            if token == "${":
                parts.append(self._reference(tokens, needed))
            else:
                parts.append("${" if token == "$${" else token)
        if nested:
            raise UserError(_MALFORMED)
        return "".join(parts)

    def _reference(self, tokens: list[str], needed: bool) -> str:
        opening = _OPENING.match(tokens[-1])
        if opening is None:
            raise UserError(_MALFORMED)
        name, has_default = opening["name"], bool(opening["default"])
        tokens[-1] = tokens[-1][opening.end() :]
        if name and not has_default and tokens[-2:-1] != ["}"]:
            raise UserError(_MALFORMED)
        value = os.environ.get(name) if name else None
        argument = self._text(tokens, nested=True, needed=needed and not value)
        if not needed or (has_default and not value):  # As in a shell, empty counts as not set.
            return argument
        if name and value is None:
            raise UserError(f"the environment variable {name} is not set")
        value = self._read(argument) if value is None else value
        self._origins[value] = f"${{{name or f'file:{argument}'}}}"
        return value

    def _read(self, written: str) -> str:
        if not written or "\0" in written:
            raise UserError("${file:PATH} needs a path")
        path = self._folder / os.path.expanduser(written)
        try:
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        if len(data) > MAX_FILE_BYTES:
            raise UserError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, too much for one value")
        text = decode_text(data)
        if text is None or "\0" in text:
            raise UserError(f"{path} is not text. Save it as UTF-8")
        if not text.strip():  # As a failed export leaves it.
            raise UserError(f"{path} is empty")
        return text.rstrip()  # `echo` and editors end a file with a line end.
