"""Short ways to decode a few records."""

import io
import json
from datetime import datetime

import numpy as np

from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder, event_fields
from monitor.events.formats.detection import detect
from monitor.events.formats.framing import LastRecord
from monitor.events.formats.reading import frame
from monitor.events.formats.streams import ByteStream, run_to_end
from monitor.events.schema import EventSchema

NOON = "2026-03-01T12:00:00Z"
NOON_SECONDS = 1_772_366_400
NOW = NOON_SECONDS + 365 * 86_400


def microseconds(iso):
    return round(datetime.fromisoformat(iso).timestamp() * 1e6)


def schema(**settings):
    return EventSchema(**{"classes": ["ham", "spam"]} | settings)


def decode(chunk, **settings):
    return Decoder(schema(**settings)).decode(chunk, NOW)


def as_line(record):
    """Bytes stay as they are; a dict gets a time and a score unless it says `...` for them."""
    if isinstance(record, bytes):
        return record
    fields = {"ts": NOON, "score": 0.5} | record
    return json.dumps({key: value for key, value in fields.items() if value is not ...}).encode()


def decode_json(*records, **settings):
    return decode(
        TextChunk("e", 1, b"".join(as_line(record) + b"\n" for record in records)), **settings
    )


def start_of(data, final=True, **settings):
    stream, fields = ByteStream(io.BytesIO(data)), event_fields(schema(**settings))
    return run_to_end(detect(stream, "e", fields, final=final, any_header=True))


def decode_table(text, **settings):
    """The rows as one batch, with the framer's own rejects after the decoder's."""
    data = text if isinstance(text, bytes) else text.encode()
    start, stream = start_of(data, **settings), ByteStream(io.BytesIO(data))
    [framed] = frame(stream, "e", start.layout, start.cursor, LastRecord.TAKE, [])
    rows, *unframed = framed.chunks
    batch = decode(rows, **settings)
    batch.rejects.examples += unframed
    batch.rejects.counts.update(reject.reason for reject in unframed)
    return batch


def refused(batch):
    return [(reject.place, reject.reason) for reject in batch.rejects.examples]


def only_reject(batch):
    assert batch.rejects.counts.total() == 1
    return batch.rejects.examples[0]


def values(coded):
    return [coded.values[code] if code >= 0 else None for code in coded.codes]


def events(batch):
    """Everything about each event, for exact comparison."""
    columns = [batch.times, batch.scores, batch.weights, batch.labels, batch.label_probabilities]
    plain = [np.nan_to_num(column, nan=-1).tolist() for column in columns if column is not None]
    plain += [values(coded) for coded in (*batch.segments.values(), batch.groups) if coded]
    plain += [] if batch.ids is None else [batch.ids.to_list()]
    return list(zip(*plain, strict=True))
