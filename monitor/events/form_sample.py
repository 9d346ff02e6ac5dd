"""The fields of some records that bear on what their scores mean, and what they show at once."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from monitor.events.batch import RecordChunk, TextChunk
from monitor.events.columns import Columns, as_text, matching, named, text_at
from monitor.events.fields import score_pairs
from monitor.events.fields.labels import describe_codes
from monitor.events.fields.scores import ParsedScores
from monitor.events.formats.records import Records
from monitor.events.formats.thinning import thinned
from monitor.events.paths.listing import loaded, paths_in
from monitor.events.paths.syntax import EVERY, OUTERMOST
from monitor.events.record_reader import RecordReader
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema, fold
from monitor.events.score_classes import LEAST_HIGH_SHARE
from monitor.events.verdict_names import may_name_classes

_NAMES_SEEN, _FIELDS_READ = 1_000, 60  # A record may have very many keys.
_PLAIN_NAME = re.compile(r"[\w@][\w .\[\]-]{0,99}")  # Anything may be a key, but not a setting.
_BESIDE_A_SCORE = ("label", "labels", "class", "classes")
_FIRST_ITEM = ("[0]", ".0")
_ENOUGH_RECORDS = 5


def read_fields(schema: EventSchema, fields: Sequence[str], chunk: RecordChunk) -> Columns:
    """These fields of the records that `each` and `where` give, each column under its name."""
    columns = RecordReader(schema, fields, None).read(chunk).columns
    return {name: named(column, name) for name, column in columns.items()}


def telling_fields(schema: EventSchema, chunk: RecordChunk, with_others: bool) -> Columns:
    """The scores and the classes; `with_others`, also the fields that no setting names."""
    fields = schema.fields
    given = [*schema.score_fields(), *filter(None, [fields.prediction, fields.label])]
    records = RecordReader(schema, given, None).read(chunk)
    if with_others and len(records.indexes):
        some = set(records.indexes[[0, len(records.indexes) // 2, -1]].tolist())
        names = dict.fromkeys(name for index in sorted(some) for name in records.names(index))
        values = _values(schema, chunk, records)
        names |= values
        if parent := fields.score.rpartition(".")[0]:
            names |= dict.fromkeys(f"{parent}.{key}" for key in _BESIDE_A_SCORE)
        if fields.score.endswith(_FIRST_ITEM):
            names |= dict.fromkeys(f"{name}[0]" for name in list(names) if may_name_classes(name))
        read = [*given, *fields.named().values()]
        plain = filter(_PLAIN_NAME.fullmatch, islice(names, _NAMES_SEEN))
        others = [name for name in plain if not matching(read, name)]
        # With `each`, the classes may be a list of their own, beside that of the scores.
        around = (name.removeprefix(OUTERMOST) for name in names if name.startswith(OUTERMOST))
        others += [
            name + EVERY
            for name in filter(_PLAIN_NAME.fullmatch, around)
            if may_name_classes(name) and name + EVERY != schema.each
        ]
        if others:
            classes = set(map(fold, schema.classes))
            naming = {name for name, value in values.items() if fold(str(value)[:100]) in classes}
            others.sort(key=lambda name: not (name in naming or may_name_classes(name)))
            return read_fields(schema, [*given, *others[:_FIELDS_READ]], chunk)
    return {name: named(column, name) for name, column in records.columns.items()}


def _values(schema: EventSchema, chunk: RecordChunk, records: Records) -> dict[str, object]:
    """The first record's values by path. A table names its columns, and not what is within them."""
    index = int(records.indexes[0])
    if not (isinstance(chunk, TextChunk) and chunk.dialect and not schema.each):
        return paths_in(loaded(records.text(index)))
    columns = read_fields(schema, chunk.dialect.columns[:_NAMES_SEEN], thinned(chunk, 2))
    return paths_in({name: text_at(column, 0) for name, column in columns.items() if len(column)})


def coded_fields(schema: EventSchema, columns: Columns) -> Iterator[tuple[str, str]]:
    """Each field whose 0 and 1 name the classes by position, and how they are read."""
    fields = schema.fields
    for name in (fields.prediction, fields.label, fields.score_class, fields.score):
        if not name or name not in columns or schema.multi_label or len(schema.classes) > 2:
            continue
        values = columns[name]
        if name == fields.score:
            values = names_in_scores(values)
        elif name == fields.score_class:
            values = score_pairs.names_in(values)
        if way := describe_codes(values, schema.classes):
            yield name, f"in the events' {shown(name)}, {way}"


def names_in_scores(scores: pl.Series) -> pl.Series:
    """The classes that the first value names, if it is made of pairs."""
    first = as_text(scores.head(1))
    if not any("{" in value for value in first.drop_nulls()):  # The patterns are slow to compile.
        return first.clear()
    return score_pairs.from_objects(first).names.drop_nulls()


def has_low_winners(scores: ParsedScores) -> bool:
    """Whether lone scores of two classes are low where they are named for the first.

    That is how an ordinary score looks when it is read as the named class's.
    """
    if scores.written.numbers.shape[1] == 1:
        return False
    lone = scores.written.partial & ~scores.invalid
    of_first = lone & np.isnan(scores.written.numbers[:, 1])
    is_mixed = _ENOUGH_RECORDS <= of_first.sum() < lone.sum()
    return bool(is_mixed and (scores.values[of_first] > 0.5).mean() >= LEAST_HIGH_SHARE)


def highest_given(scores: ParsedScores) -> int | None:
    """How many scores most records have, if that leaves out more than one class."""
    given = ~np.isnan(scores.written.numbers[~scores.invalid])
    if not len(given):
        return None
    top = int(np.median(given.sum(axis=1)))
    return top if top < given.shape[1] - 1 else None
