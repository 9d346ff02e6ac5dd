"""Refuse a name that does not exist, so that a typo is not taken for an empty result."""

import re
from collections.abc import Iterable

from monitor.errors import UserError
from monitor.spelling import nearest

_NAMES_LISTED = 12  # there can be thousands of segments, and the message is one line


def check_known(
    kind: str, name: str | None, known: Iterable[str], likely: str | None = None
) -> None:
    """Raise UserError, saying what exists, unless `name` is None or among `known`.

    The message suggests `likely`, or else the known name with the nearest spelling.
    """
    if name is None:
        return
    names = list(dict.fromkeys(known))
    if name in names:
        return
    if not names:
        raise UserError(f"there is no {kind} {name!r}, nor any other yet")
    likely = likely or nearest(name, names)
    hint = f" Did you mean {likely!r}?" if likely else ""
    listed = ", ".join(map(repr, names[:_NAMES_LISTED]))
    more = f" and {len(names) - _NAMES_LISTED:,} more" if len(names) > _NAMES_LISTED else ""
    raise UserError(f"there is no {kind} {name!r}.{hint} Known: {listed}{more}")


def check_storable(*names: str | None) -> None:
    """Refuse characters that no stored name has, and that make a database's driver fail."""
    for name in filter(None, names):
        if re.search("[\0\ud800-\udfff]", name):
            raise UserError(f"{name!r} holds a NUL or bytes that are not UTF-8, as no name does")
