"""The file that reviewers fill in. Ids have to come back from a spreadsheet as they left."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from monitor.errors import UserError
from monitor.events.fields.labels import NO_LABEL, UNKNOWN_LABEL, class_indexes
from monitor.events.formats.tables import LINE, read_table
from monitor.events.rejects import shown
from monitor.times import format_time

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


@dataclass(frozen=True, slots=True)
class Answers:
    labels: dict[str, int]  # By id.
    blank: list[str]  # The ids of the rows left empty.
    problems: list[str]  # One for each row that cannot be used.


def guarded(text: str) -> str:
    """With an apostrophe before it, if a spreadsheet would run it or make a number of it."""
    return f"'{text}" if _ALTERED.fullmatch(text) and not _SAFE_NUMBER.fullmatch(text) else text


def audit_csv(events: pl.DataFrame, classes: Sequence[str], with_scores: bool) -> bytes:
    """The file for events that have `id`, `time`, `probability` and `scores`."""
    answer = ["predicted", "score"] if with_scores else []
    rows = [["id", "time", "probability", *answer, "label"]]
    for event in events.iter_rows(named=True):
        row = [guarded(event["id"]), format_time(event["time"]), f"{event['probability']:.6g}"]
        if with_scores:
            top = max(event["scores"])
            row += [guarded(classes[event["scores"].index(top)]), f"{top:.4f}"]
        rows.append([*row, ""])
    cells = [cell for row in rows for cell in row]
    # Where the list separator is a semicolon, an unquoted one would start a cell, or a formula.
    splits = any(re.search("[;\t\r]", cell) for cell in cells)
    file = io.StringIO()
    csv.writer(
        file, lineterminator="\n", quoting=csv.QUOTE_ALL if splits else csv.QUOTE_MINIMAL
    ).writerows(rows)
    text = file.getvalue()
    # Without a byte-order mark, Excel takes UTF-8 for the local code page.
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def save_audit(path: Path, content: bytes) -> None:
    """Write a new file, never over another, which may hold a week of someone's labels."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{path}: an export is CSV, which any spreadsheet opens: name it .csv")
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise UserError(f"{path} exists, and may hold labels: choose another name") from None
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}") from None


def read_audit(
    path: Path, monitor: str, classes: Sequence[str], exported: Iterable[str]
) -> Answers:
    """The labels in a filled-in file. Only its columns `id` and `label` are read."""
    table = read_table(path, ("id", "label"), only_expected=True)
    if missing := [name for name in ("id", "label") if name not in table.columns]:
        found = ", ".join(shown(name) for name in table.columns[:-1][:10])
        raise UserError(
            f"{path}: there is no column {missing[0]!r}, only {found}. "
            "Keep the header that `prevmon audit export` wrote"
        )
    known = {event_id: event_id for event_id in exported}
    known |= {guarded(event_id): event_id for event_id in list(known)}
    known = {unicodedata.normalize("NFC", cell): known[cell] for cell in known} | known
    indexes = class_indexes(table["label"], classes).tolist()
    answers: dict[str, dict[int, int]] = {}
    blank, problems = [], []
    rows = table.select(LINE, pl.col("id").fill_null("").str.strip_chars(), "label").iter_rows()
    for (line, cell, text), label in zip(rows, indexes, strict=True):
        event_id = _find(cell, known)
        if event_id is None:
            if cell or label != NO_LABEL:
                problems.append((line, _why_unknown(cell, monitor)))
        elif label == UNKNOWN_LABEL:
            names = ", ".join(classes)
            problems.append((line, f"{shown(text)} is no class: write one of {names}, or nothing"))
        elif label == NO_LABEL:
            blank.append(event_id)
        else:
            answers.setdefault(event_id, {})[line] = label
    labels = {}
    for event_id, given in answers.items():
        if len(set(given.values())) == 1:
            labels[event_id] = next(iter(given.values()))
        else:
            lines = ", ".join(map(str, list(given)[:5]))
            conflict = f"id {shown(event_id)} has different labels in rows {lines}: keep one"
            problems.append((min(given), conflict))
    return Answers(labels, blank, [f"{path}: row {line}: {why}" for line, why in sorted(problems)])


def _find(cell: str, known: Mapping[str, str]) -> str | None:
    """The exported id that a cell holds. A whole number may have gained `.0` or separators."""
    if (exact := known.get(cell, known.get(unicodedata.normalize("NFC", cell)))) is not None:
        return exact
    if number := _RESAVED_NUMBER.fullmatch(cell):
        readings = {number[1], re.sub(r"\D", "", number[2] or "")}
        if grouped := re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell):
            readings.add(re.sub(r"\D", "", grouped[0]))
        found = [text for text in readings if text in known and _SAFE_NUMBER.fullmatch(text)]
        return found[0] if len(found) == 1 else None
    return known.get(cell[1:]) if cell.startswith("'") else None


def _why_unknown(cell: str, monitor: str) -> str:
    if not cell:
        return "there is a label but no id"
    if _SHORTENED.fullmatch(cell):
        return (
            f"id {shown(cell)} has lost digits in a spreadsheet: copy it from "
            "`prevmon audit export --pending`, with its apostrophe"
        )
    return f"id {shown(cell)} was not exported for monitor {monitor!r}"
