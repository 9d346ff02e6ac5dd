"""Refusing a filter that names nothing."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from monitor.errors import UserError

_LISTED = 12


def check_known(kind: str, name: str | None, known: Iterable[str]) -> None:
    """Raise UserError, saying what exists, unless `name` is None or among `known`."""
    if name is None:
        return
    names = list(dict.fromkeys(known))
    if name in names:
        return
    if not names:
        raise UserError(f"there is no {kind} {name!r}, nor any other yet")
    by_value = [other for other in names if other.casefold().endswith(f"={name.casefold()}")]
    nearest = by_value or get_close_matches(name, names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(map(repr, names[:_LISTED]))
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    raise UserError(f"there is no {kind} {name!r}.{hint} Known: {listed}{more}")


def check_text(*names: str | None) -> None:
    """Refuse what no name holds and a database's driver would choke on."""
    for name in filter(None, names):
        if re.search("[\0\ud800-\udfff]", name):
            raise UserError(f"{name!r} holds a NUL or bytes that are not UTF-8, as no name does")
