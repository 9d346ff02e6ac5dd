"""Advice for a name that is not among the known ones."""

from collections.abc import Iterable
from difflib import get_close_matches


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
