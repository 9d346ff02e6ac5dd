"""The paths that a record has: for advice, and for `init` to choose from."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson
import polars as pl

from monitor.events.formats import json_syntax
from monitor.events.paths.json_text import as_json_text, is_disguised
from monitor.events.paths.syntax import EVERY
from monitor.events.paths.values import PAIR_NAMES, PAIR_VALUES, TYPED_VALUES
from monitor.events.schema import MAX_FIELD_DEPTH

_MAX_PATHS = 10_001  # One more than a table may have columns, so that its reader can tell.
_LISTED_PAIRS = 100


def loaded(text: str | bytes | None) -> Any:
    """The value of some JSON, or None."""
    with suppress(orjson.JSONDecodeError, UnicodeEncodeError):
        return orjson.loads(
            json_syntax.mend(text.encode() if isinstance(text, str) else text or b"")
        )
    return None


def paths_in(record: Any, parents: bool = False) -> dict[str, Any]:
    """A record's values by path, the shallowest first; with `parents`, its objects and lists too.

    Of a list, only the first item is opened, unless the items are pairs. A list of plain values,
    such as scores, is one value.
    """
    paths: dict[str, Any] = {}
    queue = [(path, value, 1) for path, value in _children("", record)]
    for path, value, depth in queue:
        children = list(_children(path, value)) if depth < MAX_FIELD_DEPTH else []
        queue += [(*child, depth + 1) for child in children[: max(0, _MAX_PATHS - len(queue))]]
        if parents or not children:
            paths.setdefault(path, value)
    return paths


def batch_paths(record: Any) -> list[str]:
    """The values of `each` that would open a record's lists of objects, the deepest first."""
    values = {"": record, **paths_in(record, parents=True)}
    lists = [path for path, value in values.items() if _is_batch(_opened(value))]
    paths = [path.replace("[0]", EVERY) + EVERY for path in lists]
    return sorted(paths, key=lambda path: -path.count(EVERY))


def _is_batch(value: Any) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return len(value[0]) > 2 or not _pairs(value)


def _opened(value: Any) -> Any:
    if isinstance(value, str) and is_disguised(value):
        value = as_json_text(pl.Series([value]))[0] or value
    is_json = isinstance(value, str) and value.lstrip().startswith(("{", "["))
    return loaded(value) if is_json else value


def _children(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    value, prefix = _opened(value), f"{path}." if path else ""
    if isinstance(value, dict):
        yield from ((prefix + key, member) for key, member in value.items())
    elif isinstance(value, list) and value and isinstance(value[0], dict | list):
        pairs = _pairs(value)
        yield from ((prefix + name, member) for name, member in pairs.items())
        if not pairs or len(value[0]) > 2:
            yield f"{path}[0]", value[0]


def _pairs(items: list[Any]) -> dict[str, Any]:
    """The values by name, or nothing unless all items are pairs with names of their own."""
    pairs = {}
    for item in items[:_LISTED_PAIRS]:
        pair = dict(zip("01", item, strict=False)) if isinstance(item, list) else item
        if not isinstance(pair, dict):
            return {}
        name = next((pair[key] for key in PAIR_NAMES if key in pair), None)
        value = next((pair[key] for key in PAIR_VALUES if key in pair), pair)
        if not isinstance(name, str) or name in pairs or name.isdigit():
            return {}
        if isinstance(value, dict):
            value = next((value[key] for key in TYPED_VALUES if value.get(key) is not None), value)
        pairs[name] = value
    return pairs
