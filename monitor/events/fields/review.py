"""What a reviewer needs of an event: the fields to show, and an id if it has none."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from monitor.events.batch import MessageChunk, RecordChunk, TextChunk
from monitor.events.columns import as_text
from monitor.events.fields.validator import RowValidator
from monitor.events.formats.records import Records
from monitor.events.formats.rotation import before_rotation
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS

MAX_SHOWN_CHARACTERS = 2_000  # Of each field: a page of text.
_ORIGIN_CHARACTERS = 120  # So that an id made from a long path stays within the limit on ids.


def shown_fields(validator: RowValidator, fields: Sequence[str]) -> pl.Series:
    """Each record's fields as a JSON object. A value that is cut ends in an ellipsis."""
    frame = pl.DataFrame({name: as_text(validator.column(name)) for name in fields})

    def cut(text: pl.Expr) -> pl.Expr:
        head = text.str.head(MAX_SHOWN_CHARACTERS - 1) + "…"
        fitted = pl.when(text.str.len_chars() > MAX_SHOWN_CHARACTERS).then(head).otherwise(text)
        return fitted.str.replace_all("\0", "\ufffd", literal=True)

    values = pl.struct(cut(pl.nth(index)).alias(name) for index, name in enumerate(fields))
    return frame.select(values.struct.json_encode().alias("shown")).to_series()


def place_ids(chunk: RecordChunk, records: Records, times: Array) -> pl.Series:
    """`FILE:LINE@TIME`. The time tells apart the files that take turns under one name.

    An item of a batch has its place in the lists too: `FILE:LINE[3]@TIME`.
    """
    items, indexes = records.items, records.places
    pieces = chunk.parts.chunks if chunk.parts else [chunk]
    owners = chunk.parts.of(indexes) if chunk.parts else np.zeros_like(indexes)
    indexes = indexes - chunk.parts.starts[owners] if chunk.parts else indexes
    if isinstance(chunk, TextChunk):
        firsts = np.array([piece.first_line for piece in pieces if isinstance(piece, TextChunk)])
        places = pl.Series(indexes + firsts[owners])
    else:
        given = [piece.places for piece in pieces if not isinstance(piece, TextChunk)]
        pairs = zip(owners.tolist(), indexes.tolist(), strict=True)
        places = pl.Series([str(given[owner][index]) for owner, index in pairs], dtype=pl.String)
    if items:
        places = places.cast(pl.String) + items.suffixes().gather(
            items.indexes.searchsorted(records.indexes)
        )
    origins = pl.Series([f"{_origin_in_ids(piece)}:" for piece in pieces]).gather(owners)
    parts = origins, places, pl.lit("@"), pl.Series("time", times // MICROSECONDS)
    return pl.select(id=pl.concat_str(*parts)).to_series()


def _origin_in_ids(chunk: RecordChunk) -> str:
    name = chunk.origin if isinstance(chunk, MessageChunk) else before_rotation(chunk.origin)
    return name[-_ORIGIN_CHARACTERS:].encode(errors="replace").decode()
