"""What `load_config` makes of each key. A release's Python runs it as a script.

A table is a template with a place, KEYS, and the lines to try there. A line that loads as no line
does gives a default, and one that loads as an earlier line does is an alias. So this needs none of
the names that the loaded settings have in the code.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, SecretStr

from monitor.config.loading import load_config
from monitor.errors import UserError


def describe(tables):
    """The same tables, with each line's outcome."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "config.toml"
        return {
            name: table | {"lines": _outcomes(path, table["template"], table["lines"])}
            for name, table in tables.items()
        }


def _outcomes(path, template, lines):
    def load(line):
        path.write_text(template.replace("KEYS", line))
        try:
            return _plain(load_config(path))
        except UserError as error:
            return f"refused: {error}"

    seen, outcomes = [("the default", load(""))], {}
    for line in lines:
        loaded = load(line)
        same = next((name for name, earlier in seen if earlier == loaded), "accepted")
        outcomes[line] = loaded if isinstance(loaded, str) else same
        seen.append((f"the same as {line}", loaded))
    return outcomes


def _plain(value):
    """Models also compare by which keys were written, which must not count here."""
    if isinstance(value, BaseModel | dict):
        return {name: _plain(item) for name, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.get_secret_value() if isinstance(value, SecretStr) else value


if __name__ == "__main__":
    print(json.dumps(describe(json.load(sys.stdin))))
