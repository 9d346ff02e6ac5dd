"""Following paths through a column of records, a level at a time."""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from monitor.events.columns import first_present
from monitor.events.paths.syntax import first_steps
from monitor.events.paths.values import steps


def find(records: pl.Series, paths: Iterable[str]) -> dict[str, pl.Series]:
    """The values at each path that leads somewhere. The empty path is the record itself.

    A dot may be part of a key or a step, so every reading is tried. In each row the one with the
    longest first key counts. Paths share their steps: a level is parsed once for all of them.
    """
    paths = list(paths)
    ways = {path: list(first_steps(path)) for path in paths if path}
    rests: dict[str, list[str]] = defaultdict(list)
    for key, rest in dict.fromkeys(way for own in ways.values() for way in own):
        rests[key].append(rest)

    reached: dict[tuple[str, str], list[pl.Series]] = defaultdict(list)
    for key, (value, holders) in steps(records, list(rests)).items():
        if value is not None:
            reached[key, ""].append(value)
        for holder in holders:
            for rest, column in find(holder, filter(None, rests[key])).items():
                reached[key, rest].append(column)

    found = {"": records} if "" in paths else {}
    for path, own in ways.items():
        if columns := [column for way in own for column in reached[way]]:
            found[path] = first_present(columns)
    return found
