"""The same bytes give the same records through every reader, however they are cut."""

import csv
import gzip
import io
import json
import random
from itertools import pairwise

import pytest

from monitor.errors import UserError
from monitor.events.batch import Reject
from monitor.events.formats import framing
from monitor.events.formats.json_records import read_json
from monitor.events.formats.reading import read_chunks
from monitor.events.formats.streams import ByteStream
from monitor.events.formats.table_records import read_rows
from monitor.events.formats.tables import LINE, read_table
from monitor.sources.file.whole import read_files
from testkit.tail import SCHEMA, START, Tail, append

FIELDS = ["id", "ts", "score", "note"]
CELLS = {
    "plain": "plain",
    "é€": "é€",
    '5" disk': '5" disk',
    '"a ""b"" c"': 'a "b" c',
    '"a \\"b\\" c"': 'a "b" c',
    '"a "b" c"': 'a "b" c',
    '"a" b': '"a" b',
    ' "a" ': "a",
    '"a,b;c|d"': "a,b;c|d",
    '"two\nlines"': "two\nlines",
}
"""A cell as it is written, and its value."""


def table(pick, cells):
    separator, line_end = pick.choice(",;\t|"), pick.choice(["\n", "\r\n", "\r"])
    rows = [[str(number), str(START), "0.25", cell] for number, cell in enumerate(cells)]
    title = pick.choice([[], [["An export"], []]])
    return "".join(separator.join(row) + line_end for row in [*title, FIELDS, *rows])


def objects(pick, cells):
    events = [
        {"id": number, "ts": START, "score": 0.25, "note": CELLS[cell]}
        for number, cell in enumerate(cells)
    ]
    indent = pick.choice([None, 1])
    if pick.random() < 0.4:
        return json.dumps(events, indent=indent, ensure_ascii=False)
    return "".join(json.dumps(event, indent=indent) + "\n" for event in events)


def records_of(chunks):
    """Each record's line, id and note. A refused one has its line only."""
    found = []
    for chunk in chunks:
        if isinstance(chunk, Reject):
            found.append((chunk.line,))
            continue
        if chunk.dialect:
            indexes = {name: chunk.dialect.columns.index(name) for name in FIELDS}
            records = read_rows(chunk.data, chunk.dialect, indexes)
        else:
            records = read_json(chunk.data, FIELDS, None)
        lines = (records.indexes + chunk.first_line).tolist()
        found += zip(lines, records.columns["id"], records.columns["note"], strict=True)
        found += [(chunk.first_line + row,) for fault in records.faults for row in fault.rows]
    return sorted(found)


def tailed(folder, pick, data):
    """The chunks of a file that is written in pieces, with restarts of its reader."""
    tail, chunks = Tail(folder, "growing"), []
    tail.count = chunks.append
    cuts = sorted(pick.randrange(len(data)) for _ in range(4))
    for start, stop in pairwise([0, *cuts, len(data)]):
        append(folder / "growing", data[start:stop])
        tail.poll()
        if pick.random() < 0.3:
            tail.kill()
    tail.poll(after=100_000)
    tail.kill()
    # While only its title is written, a table is reported as unreadable. It is read later.
    return [chunk for chunk in chunks if getattr(chunk, "reason", "") != "unreadable"]


def through_every_reader(folder, monkeypatch, pick, text):
    """The records of the streaming readers, which must agree, and the path of the file."""
    data = text.encode(pick.choice(["utf-8", "utf-8-sig"]))
    data = gzip.compress(data, mtime=0) if pick.random() < 0.3 else data
    path = folder / "whole"
    path.write_bytes(data)
    uncut = records_of(read_files(path, SCHEMA))
    monkeypatch.setattr(framing, "CHUNK_BYTES", pick.choice([8, 50, 200]))
    assert records_of(read_chunks(ByteStream(io.BytesIO(data)), "body", FIELDS)) == uncut
    assert records_of(tailed(folder, pick, data)) == uncut
    return uncut, path


@pytest.mark.parametrize("write", [table, objects])
@pytest.mark.parametrize("seed", range(20))
def test_every_reader_gives_the_values_that_were_written(tmp_path, monkeypatch, write, seed):
    pick = random.Random(seed)
    cells = pick.sample(list(CELLS), len(CELLS))
    records, path = through_every_reader(tmp_path, monkeypatch, pick, write(pick, cells))
    assert [note for _, _, note in records] == [CELLS[cell] for cell in cells]
    assert read_table(path, FIELDS).select(LINE, "id", "note").rows() == records


@pytest.mark.parametrize("chunk", [8, 50, 77, 4 << 20])
def test_a_strictly_quoted_table_is_read_whole_wherever_a_chunk_ends(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(framing, "CHUNK_BYTES", chunk)
    notes = ["a\n" * number + '"b",' for number in range(12)]
    with open(tmp_path / "a.csv", "w", newline="") as file:
        csv.writer(file).writerows([["id", "note"], *enumerate(notes)])
    assert read_table(tmp_path / "a.csv", FIELDS)["note"].to_list() == notes


def test_an_unclosed_quote_is_named_although_doubled_quotes_follow(tmp_path):
    (tmp_path / "a.csv").write_text('id,note\n1,"open\n2,""a""b\n')
    with pytest.raises(UserError, match="line 2: a quote opens"):
        read_table(tmp_path / "a.csv", FIELDS)


@pytest.mark.parametrize("seed", range(10))
def test_every_reader_refuses_the_same_row(tmp_path, monkeypatch, seed):
    pick = random.Random(seed)
    cells = ["plain"] * 5
    cells.insert(pick.randint(0, 5), pick.choice(['"never closed', "a,b;c|d\te"]))
    records, path = through_every_reader(tmp_path, monkeypatch, pick, table(pick, cells))
    [(line,)] = [record for record in records if len(record) == 1]
    assert len(records) == len(cells)
    with pytest.raises(UserError, match=f"line {line}: "):
        read_table(path, FIELDS)
