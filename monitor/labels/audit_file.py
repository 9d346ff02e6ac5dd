"""The file that reviewers fill in."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from monitor.errors import UserError
from monitor.events.batch import FrameChunk
from monitor.events.columns import name_key, null_column
from monitor.events.fields.labels import NO_LABEL, UNKNOWN_LABEL
from monitor.events.fields.weights import read_label_probabilities
from monitor.events.formats.tables import LINE, read_table
from monitor.events.multi_label import unknown_classes
from monitor.events.rejects import shown
from monitor.events.schema import ASKED_CLASS
from monitor.labels.answers import explain_unknown_answer, label_columns
from monitor.labels.given import GivenLabel
from monitor.labels.records import LabelDecoder
from monitor.labels.schema import LabelSchema
from monitor.labels.spreadsheets import ExportedIds, guarded, has_lost_digits, unguarded
from monitor.times import format_time

_OWN_COLUMNS = ("id", "time", "probability", "link", "predicted", "score", "label")
_READ_COLUMNS = (*_OWN_COLUMNS, "reviewer", "labelled_at")
_NO_YES = ("no", "yes")


@dataclass(frozen=True, slots=True)
class Answers:
    """What a filled-in file holds. Rows go by their number."""

    path: Path
    labels: dict[int, GivenLabel]  # One for each id.
    blank: int
    problems: dict[int, str]


def audit_csv(events: pl.DataFrame, classes: Sequence[str], with_scores: bool) -> bytes:
    """The file for events with `id`, `time`, `probability`, `scores`, `fields` and `link`.

    Those of a multi-label monitor also have the one `class` that each is asked about.
    """
    asked = [ASKED_CLASS] if ASKED_CLASS in events.columns else []
    names = list(dict.fromkeys(name for fields in events["fields"] for name in fields))
    link = ["link"] if events["link"].null_count() < len(events) else []
    answer = ["predicted", "score"] if with_scores else []
    headings = [
        f"event.{n}" if name_key(n) in (*_READ_COLUMNS, *asked) else guarded(n) for n in names
    ]
    rows = [["id", "time", "probability", *headings, *link, *answer, *asked, "label"]]
    for event in events.iter_rows(named=True):
        row = [guarded(event["id"]), format_time(event["time"]), f"{event['probability']:.6g}"]
        row += [guarded(event["fields"].get(name, "")) for name in names]
        row += [event["link"]] if link else []
        if with_scores:
            top = max(event["scores"])
            row += [
                guarded((_NO_YES if asked else classes)[event["scores"].index(top)]),
                f"{top:.4f}",
            ]
        row += [guarded(event[name]) for name in asked]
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


def read_audit(path: Path, schema: LabelSchema, exported: Iterable[str], now: float) -> Answers:
    """The labels in a filled-in export, or in any table of ids and labels.

    A multi-label monitor's classes are read one at a time, each with its own schema.
    """
    table, schema = _read_labels_table(path, schema)
    ids, field = ExportedIds(exported), schema.label_fields.label
    if schema.only_class and ASKED_CLASS in table.columns:
        table = _rows_asking(table, schema)

    def column_of(name: str) -> pl.Series:
        return table[name] if name in table.columns else null_column(table.height)

    id_columns = [name for name in schema.id_fields if name in table.columns]
    cells = table.select(pl.coalesce(*id_columns, pl.lit("")).str.strip_chars()).to_series()
    found = pl.Series([ids.find(cell) for cell in cells], dtype=pl.String)
    (read,) = label_columns(column_of, field, schema)
    indexes, cannot_tell, label_column = read.indexes, read.cannot_tell, read.written
    problems, blank, usable = {}, 0, []
    for row, (line, cell, known) in enumerate(zip(table[LINE], cells, found, strict=True)):
        if indexes[row] == NO_LABEL:
            blank += bool(cell)
        elif indexes[row] == UNKNOWN_LABEL and not cannot_tell[row]:
            choices = f"{', '.join(schema.classes)}, ? if you cannot tell, or nothing"
            problems[line] = f"{shown(label_column[row])} is no class: write one of {choices}"
            if schema.only_class:
                written = label_column[row]
                problems[line] = explain_unknown_answer(column_of, field, schema, written, row)
        elif known is None and has_lost_digits(cell):
            problems[line] = (
                f"id {shown(cell)} has lost digits in a spreadsheet: copy it from "
                "`prevmon audit export --pending`, with its apostrophe"
            )
        else:
            usable.append(row)
    if (column := schema.label_fields.probability) in table.columns:
        # A drawn event's chance is known here, whatever a spreadsheet has made of the column.
        spoilt = read_label_probabilities(table[column], found.is_not_null().to_numpy())[1]
        table = table.with_columns(table[column].clone().scatter(spoilt, None))
    labels, known_at = {}, dict(zip(table[LINE], found, strict=True))
    lines = table[LINE].gather(usable).to_list()
    batch = LabelDecoder(schema).decode(FrameChunk("", table.drop(LINE)[usable], lines), now)
    for place, label in zip(batch.places, batch.labels, strict=True):
        line = int(place.removeprefix(":"))
        labels[line] = replace(label, id=known_at[line] or label.id)
    explained = {int(each.place.removeprefix(":")): each.detail for each in batch.rejects.examples}
    for line in set(lines) - labels.keys():
        problems[line] = explained.get(line, "it has the fault of an earlier row")
    return Answers(path, _one_for_each_id(labels, problems), blank, problems)


def _rows_asking(table: pl.DataFrame, schema: LabelSchema) -> pl.DataFrame:
    """Without the rows that are about another class. One about no known class stays, as a fault."""
    asked = pl.Series([cell and unguarded(cell) for cell in table[ASKED_CLASS]], dtype=pl.String)
    others = [name for name in schema.whole().classes if name != schema.only_class]
    is_other = ~unknown_classes(asked, others) & unknown_classes(asked, schema.classes[1:])
    return table.with_columns(asked.alias(ASKED_CLASS)).filter(~is_other)


def _read_labels_table(path: Path, schema: LabelSchema) -> tuple[pl.DataFrame, LabelSchema]:
    """An export has `id` and `label`, whatever the monitor's label sources call them."""
    schema = schema.model_copy(update={"id_fields": (*dict.fromkeys([*schema.id_fields, "id"]),)})
    exported = schema.model_copy(
        update={"label_fields": schema.label_fields.model_copy(update={"label": "label"})}
    )
    others = sorted((schema.wanted_fields() | exported.wanted_fields()) - {"id", "label"})
    table = read_table(path, ("id", "label", *others), only_expected=True)
    if set(table.columns).isdisjoint(schema.label_columns()):
        schema = exported
    missing = "label" if set(table.columns).isdisjoint(schema.label_columns()) else None
    if set(table.columns).isdisjoint([*schema.id_fields, schema.fields.time]):
        missing = "id"
    if missing:
        found = ", ".join(shown(name) for name in table.columns[:-1][:10])
        raise UserError(
            f"{path}: there is no column {missing!r}, only {found}. "
            "Keep the header that `prevmon audit export` wrote"
        )
    return table, schema


def _one_for_each_id(
    labels: dict[int, GivenLabel], problems: dict[int, str]
) -> dict[int, GivenLabel]:
    """A file's rows may have been sorted, so only `labelled_at` can say which label is the last."""
    lines_of: dict[str, list[int]] = {}
    for line, label in labels.items():
        lines_of.setdefault(label.id, []).append(line)
    kept = {}
    for event_id, lines in lines_of.items():
        if all(labels[line].labelled_at is not None for line in lines):
            newest = max(labels[line].labelled_at or 0 for line in lines)
            lines = [line for line in lines if labels[line].labelled_at == newest]
        if len({labels[line].label for line in lines}) == 1:
            kept[lines[0]] = labels[lines[0]]
        else:
            rows = ", ".join(map(str, lines[:5]))
            problems[lines[0]] = (
                f"id {shown(event_id)} has different labels in rows {rows}: keep one"
            )
    return kept
