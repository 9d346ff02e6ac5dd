"""How a path is written: `results[0].scores`, `results.0.scores`, `logs[*].records[*]`."""

import re
from collections.abc import Iterator

EVERY = "[*]"
OUTERMOST = "$."
"""Before a path, with `each`: the field of the whole record, even if an item has one too."""

_BRACKETED = re.compile(r"""\[(?:(-?\d+|\*)|"([^"]*)"|'([^']*)')\]""")
_INDEX = re.compile(r"-?[0-9]{1,9}")


def dotted(path: str) -> str:
    """The same path with dots alone: `a[0]["b"]` is `a.0.b`."""
    if "[" in path:
        plain = _BRACKETED.sub(lambda step: "." + step[step.lastindex or 0], path)
        path = plain.removeprefix(".") if path.startswith("[") else plain
    return path.removeprefix(OUTERMOST)


def first_steps(path: str) -> Iterator[tuple[str, str]]:
    """Each key that a path may begin with, the longest first, and the rest of the path."""
    plain = dotted(path)
    yield from ((key, "") for key in dict.fromkeys([path, plain]))
    for at in reversed(range(1, len(plain) - 1)):
        if plain[at] == ".":
            yield plain[:at], plain[at + 1 :]


def as_index(key: str) -> int | None:
    """The place in a list that a key stands for. -1 is the last."""
    return int(key) if _INDEX.fullmatch(key) else None


def between_lists(path: str) -> list[str]:
    """The pieces around each `[*]`: `a[*].b[*]` has `a`, `b` and an empty one."""
    pieces = path.removeprefix(OUTERMOST).split(EVERY)
    return [piece.removeprefix(".") for piece in pieces]


def lists_of(each: str) -> list[str]:
    """The path of each list that `each` opens, from the item before. A last `[*]` is implied."""
    pieces = between_lists(each)
    return pieces if pieces[-1] else pieces[:-1]
