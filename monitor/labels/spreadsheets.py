"""Text has to come back from a spreadsheet as it left, and must not run there as a formula."""

import re
import unicodedata
from collections.abc import Iterable

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A spreadsheet shows a number of twelve digits or more in scientific notation.
_SAFE_NUMBER = re.compile(r"0|[1-9]\d{0,10}")
_ALTERED = re.compile(
    rf"""
    \W.*                                                   # a formula, or an apostrophe of its own
    | [\d.,\s]+ (?:e[+-]?\d+)? \s*\W?                      # a number, a percentage, an amount
    | \d{{1,4}} (?:[-/.:]\d{{1,4}}){{1,2}} (?:[\sT][\d:.]+)? \s*(?:[ap]m?)?  # a date or a time
    | \d{{1,2}} \s*[ap]m?
    | [\d\s.,/-]* {_MONTH} [\d\s.,/-]*
    | true | false
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_RESAVED_NUMBER = re.compile(r"(\d+)[.,]0+|(\d{1,3}(?:[,.'\s]\d{3})+)(?:[.,]0{1,2})?")
_SHORTENED = re.compile(r"\d(?:[.,]\d+)?e\+\d+", re.IGNORECASE)


def guarded(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would run it or make a number of it."""
    return f"'{text}" if _ALTERED.fullmatch(text) and not _SAFE_NUMBER.fullmatch(text) else text


def unguarded(cell: str) -> str:
    """Without the apostrophe that `guarded` would have given it."""
    return cell[1:] if cell.startswith("'") and guarded(cell[1:]) == cell else cell


def has_lost_digits(cell: str) -> bool:
    return bool(_SHORTENED.fullmatch(cell))


class ExportedIds:
    """Knows the ids that were written to a file, in the forms that a spreadsheet gives them."""

    def __init__(self, ids: Iterable[str]) -> None:
        known = {each: each for each in ids}
        known |= {guarded(each): each for each in list(known)}
        self._known = {unicodedata.normalize("NFC", cell): known[cell] for cell in known} | known

    def find(self, cell: str) -> str | None:
        """The id that a cell holds. A whole number may have gained `.0` or separators."""
        known = self._known
        if (exact := known.get(cell, known.get(unicodedata.normalize("NFC", cell)))) is not None:
            return exact
        if number := _RESAVED_NUMBER.fullmatch(cell):
            readings = {number[1], re.sub(r"\D", "", number[2] or "")}
            if grouped := re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell):
                readings.add(re.sub(r"\D", "", grouped[0]))
            found = [text for text in readings if text in known and _SAFE_NUMBER.fullmatch(text)]
            return found[0] if len(found) == 1 else None
        return known.get(cell[1:]) if cell.startswith("'") else None
