"""Advice for a name that is not among the known ones."""

from collections.abc import Iterable
from difflib import get_close_matches

from monitor.errors import UserError

_NAMES_LISTED = 12  # there can be thousands of segments, and the message is one line


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of, whatever their case."""
    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of an error message: the nearest choice, or all of them if none is near."""
    known = sorted(choices)
    match = nearest(word, known)
    return f"did you mean {match!r}?" if match else f"choose from {', '.join(known)}"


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
