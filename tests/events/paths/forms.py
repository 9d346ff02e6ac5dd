"""The same records in every format that can nest them."""

import csv
import io
import json

import polars as pl

from monitor.events.batch import FrameChunk, MessageChunk, TextChunk
from monitor.events.decoder import Decoder, event_fields
from monitor.events.formats.reading import read_chunks
from monitor.events.formats.streams import ByteStream
from monitor.events.schema import EventSchema

TS = 1_772_445_600


def schema_of(**keys):
    return EventSchema.model_validate({"classes": ["ham", "spam"], **keys})


def _table(records, schema, spell):
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for record in records for key in record}))
    writer.writeheader()
    for record in records:
        writer.writerow(
            {k: spell(v) if isinstance(v, dict | list) else v for k, v in record.items()}
        )
    stream = ByteStream(io.BytesIO(text.getvalue().encode()))
    (chunk,) = read_chunks(stream, "f", event_fields(schema))
    return chunk


FORMS = {
    "lines": lambda rs, _: TextChunk("f", 1, "".join(json.dumps(r) + "\n" for r in rs).encode()),
    "messages": lambda rs, _: MessageChunk(
        "f", [json.dumps(r, indent=1).encode() for r in rs], range(1, len(rs) + 1)
    ),
    "parquet": lambda rs, _: FrameChunk(
        "f", pl.DataFrame(rs, infer_schema_length=None), range(1, len(rs) + 1)
    ),
    "csv": lambda rs, schema: _table(rs, schema, json.dumps),
    "pandas": lambda rs, schema: _table(rs, schema, str),
}


def decode(records, form="lines", **keys):
    schema = schema_of(**keys)
    return Decoder(schema).decode(FORMS[form](records, schema), now=TS)


def values_of(batch, field):
    column = batch.segments[field]
    return [column.values[code] if code >= 0 else None for code in column.codes]
