"""Every format is cut into the same records, wherever writes and chunks end."""

import codecs
import csv
import gzip
import io
import json
import tracemalloc
from itertools import pairwise

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import UserError
from monitor.events.batch import MAX_RECORD_BYTES
from monitor.events.formats import framing, parquet
from monitor.sources.file.whole import read_files
from testkit.tail import HEADER, SCHEMA, START, Tail, append, line, lines, row, rows

EVENTS = [{"id": n, "ts": START + n, "score": 0.25, "note": 'a,"b"\n}]\\'} for n in range(20)]
NOTED = b"id,ts,score,note\n"


def table(ending="\n", **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(EVENTS[0]), lineterminator=ending, **options)
    writer.writeheader()
    writer.writerows(EVENTS)
    return text.getvalue().encode()


def noted(number, note):
    return row(number)[:-1] + b"," + note + b"\n"


FORMS = {
    "json lines": lines(20),
    "json lines, crlf": lines(20).replace(b"\n", b"\r\n"),
    "json lines, bom": codecs.BOM_UTF8 + lines(20),
    "array": json.dumps(EVENTS).encode(),
    "array, indented, bom": codecs.BOM_UTF8 + json.dumps(EVENTS, indent=2).encode(),
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS).encode(),
    "csv": table(),
    "csv, crlf, bom": codecs.BOM_UTF8 + table("\r\n"),
    "csv, cr": table("\r", quoting=csv.QUOTE_ALL),
    "tsv": table(delimiter="\t"),
    "csv, title": b"Export of scores\n\n" + table(delimiter=";"),
    "gzip": gzip.compress(table()),
    "gzip, members": gzip.compress(lines(20)[:100]) + gzip.compress(lines(20)[100:]) + bytes(9),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("chunk", [16, 4 << 20])
def test_content_tells_the_format(tmp_path, monkeypatch, form, chunk):
    monkeypatch.setattr(framing, "CHUNK_BYTES", chunk)
    (tmp_path / "events").write_bytes(FORMS[form])
    tail = Tail(tmp_path, "events")
    assert tail.once() == tail.once() == list(range(20))
    assert not tail.reasons


@given(st.sampled_from(sorted(FORMS)), st.lists(st.floats(0, 1), max_size=6), st.booleans())
def test_writes_may_end_anywhere(tmp_path_factory, form, shares, restarts):
    folder, data = tmp_path_factory.mktemp("writes"), FORMS[form]
    tail = Tail(folder, "events")
    tail.ahead = -3600
    cuts = [0, *sorted(int(share * len(data)) for share in shares), len(data)]
    for start, stop in pairwise(cuts):
        append(folder / "events", data[start:stop])
        tail.poll()
        if restarts:
            tail.kill()
    assert tail.once() == list(range(20))
    assert not tail.reasons


def test_line_arrives_in_two_writes(tmp_path):
    path, tail = tmp_path / "a.jsonl", Tail(tmp_path)
    path.write_bytes(line(0) + line(1)[:20])
    assert tail.poll() == tail.poll(after=600) == [0]
    assert tail.source.backlog() == 0
    assert tail.end.finished == ("",)
    append(path, line(1)[20:])
    assert tail.poll() == [0, 1]
    assert not tail.reasons


@pytest.mark.parametrize(("head", "record"), [(b"", line), (HEADER, row)])
@pytest.mark.parametrize("joint", [b"\n", b"\r\n", b""])
def test_last_line_has_no_newline(tmp_path, head, record, joint):
    path, tail = tmp_path / "events", Tail(tmp_path, "events")
    path.write_bytes(head + record(0) + record(1)[:-1])
    assert tail.once() == tail.once() == [0, 1]
    append(path, joint + record(2))
    assert tail.once() == [0, 1, 2]
    assert not tail.reasons


def test_last_row_grows_within_its_last_field_after_it_was_counted(tmp_path, caplog):
    path, tail = tmp_path / "a.csv", Tail(tmp_path, "a.csv")
    path.write_bytes(HEADER + row(0)[:-2])
    tail.once()
    append(path, b"5\n" + row(1) + b"bad\n")
    assert tail.once() == [0, 1]
    assert [reject.place for reject in tail.rejects] == ["a.csv:4"]
    assert "a.csv:2 grew" in caplog.text


@pytest.mark.parametrize(("head", "record"), [(b"", line), (HEADER, row)])
def test_half_a_last_line_waits_for_the_next_run(tmp_path, head, record, caplog):
    path, tail = tmp_path / "events", Tail(tmp_path, "events")
    path.write_bytes(head + record(0) + record(1)[:6])
    assert tail.once() == [0]
    assert "middle of a record" in caplog.text
    append(path, record(1)[6:])
    assert tail.once() == [0, 1]
    assert not tail.reasons


def test_half_a_last_line_that_was_abandoned_is_a_reject(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(line(0) + line(1)[:6])
    tail = Tail(tmp_path)
    tail.poll()
    tail.poll(after=90_000)
    tail.once()
    assert tail.reasons == {"malformed": 1}


def test_live_last_row_without_a_newline_waits_longer_than_a_json_line(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(line(0)[:-1])
    (tmp_path / "b.csv").write_bytes(HEADER + row(1)[:-1])
    tail = Tail(tmp_path, "*")
    tail.poll()
    assert tail.poll(after=10) == [0]
    assert tail.poll(after=3600) == [0, 1]


def test_joined_tables_have_their_columns_in_another_order(tmp_path):
    path, tail = tmp_path / "a.csv", Tail(tmp_path, "a.csv")
    path.write_bytes(HEADER + rows(2) + b'score,"ts",id\r\n0.25,%d,2\n' % START)
    assert tail.once() == [0, 1, 2]
    append(path, b"0.25,%d,3\n" % START + HEADER + row(4))
    assert tail.once() == [0, 1, 2, 3, 4]
    assert not tail.reasons


def test_joined_tables_spell_their_columns_differently(tmp_path):
    path, tail = tmp_path / "a.csv", Tail(tmp_path, "a.csv")
    path.write_bytes(HEADER + rows(2) + b"Score,# ID,TS\n0.25,2,%d\n" % START)
    assert tail.once() == [0, 1, 2]
    append(path, b"0.25,3,%d\n" % START + HEADER + row(4) + HEADER.upper())
    assert tail.once() == [0, 1, 2, 3, 4]
    assert not tail.reasons


def test_quoted_csv_field_holds_a_newline(tmp_path):
    path, tail = tmp_path / "a.csv", Tail(tmp_path, "a.csv")
    path.write_bytes(NOTED + noted(0, b"x") + noted(1, b'"first'))
    assert tail.poll() == tail.once() == [0]
    append(path, b'second"\nbad\n' + noted(2, b"x"))
    assert tail.poll() == [0, 1, 2]
    assert [reject.place for reject in tail.rejects] == ["a.csv:5"]


@pytest.mark.parametrize("chunk", [512, 4 << 20])
@pytest.mark.parametrize("others", [b"x", b'"x"'])
@pytest.mark.parametrize("count", [5, 1200])
def test_stray_quote_does_not_swallow_the_rest(tmp_path, monkeypatch, chunk, others, count):
    monkeypatch.setattr(framing, "CHUNK_BYTES", chunk)
    strays = noted(0, b'5" disk') + noted(1, b'"a \\"b\\", c"') + noted(2, b'"never closed')
    rest = b"".join(noted(number, others) for number in range(3, count))
    (tmp_path / "a.csv").write_bytes(NOTED + strays + rest)
    tail = Tail(tmp_path, "a.csv")
    assert tail.once() == [0, 1, *range(3, count)]
    assert [(reject.reason, reject.place) for reject in tail.rejects] == [("malformed", "a.csv:4")]


def test_many_unclosed_quotes_are_counted_exactly_with_few_examples(tmp_path):
    data = b"".join(noted(number, b'"cut' if number % 3 else b"x") for number in range(300))
    (tmp_path / "a.csv").write_bytes(NOTED + data + noted(300, b"x"))
    tail = Tail(tmp_path, "a.csv")
    assert tail.once() == list(range(0, 301, 3))
    assert tail.reasons == {"malformed": 200}
    assert len(tail.rejects) < 50


@pytest.mark.parametrize("size", [MAX_RECORD_BYTES + 1, 60 << 20])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"", b"\n" + lines(4)),
        (lines(2), b"\n" + lines(2, 4)),
        (HEADER + rows(2), b"\n" + rows(2, 4)),
        (b"[" + line(0) + b"," + line(1) + b",", b"," + line(2) + b"," + line(3) + b"]"),
    ],
    ids=["first", "json lines", "csv", "array"],
)
def test_overlong_record_is_one_reject_and_is_not_held(tmp_path, size, before, after):
    record = b'{"a":"' + b"x" * (size - 8) + b'"}'
    (tmp_path / "events").write_bytes(gzip.compress(before + record + after, 1))
    tail = Tail(tmp_path, "events")
    tracemalloc.start()
    try:
        assert tail.once() == [0, 1, 2, 3]
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()
    assert tail.reasons == {"too_long": 1}


def test_very_short_lines_do_not_make_very_many_to_a_chunk(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(line(1) + b"\n" * 4_999_999 + b"x\n" * 500_000 + line(0))
    chunks = list(read_files(tmp_path / "a.jsonl", SCHEMA))
    assert max(chunk.data.count(b"\n") for chunk in chunks) <= 200_000
    assert chunks[-1].first_line + chunks[-1].data.count(b"\n") == 5_500_002


def test_array_grows_over_its_closing_bracket_and_holds_things_that_are_not_events(tmp_path):
    path, tail = tmp_path / "a.json", Tail(tmp_path, "a.json")
    path.write_text(json.dumps(EVENTS[:5]))
    tail.once()
    path.write_text(json.dumps([*EVENTS, None, "a,b"]))
    assert tail.once() == list(range(20))
    assert [reject.place for reject in tail.rejects] == ["a.json:21", "a.json:22"]


def test_first_line_of_a_log_is_not_json(tmp_path):
    (tmp_path / "app.log").write_bytes(b"[INFO] starting, please wait\n" + lines(3))
    tail = Tail(tmp_path, "app.log")
    assert tail.once() == [0, 1, 2]
    assert tail.reasons == {"malformed": 1}


def test_corrupt_gzip_is_one_gap_after_what_could_be_read(tmp_path):
    second = bytearray(gzip.compress(lines(10, 20)))
    second[30] ^= 0xFF
    (tmp_path / "a.gz").write_bytes(gzip.compress(lines(10)) + second)
    tail = Tail(tmp_path, "a.gz")
    assert tail.once() == tail.once() == list(range(10))
    assert ["damaged gzip" in gap.detail for gap in tail.gaps] == [True]


def test_parquet_is_resumed_between_slices_and_its_copy_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_CELLS_PER_SLICE", 1)
    monkeypatch.setattr(framing, "CHUNK_BYTES", 16)
    frame = pl.DataFrame({"id": range(3500)}).with_columns(TS=START, score=0.25, other=1)
    frame.write_parquet(tmp_path / "a[1].parquet", row_group_size=700)
    tail = Tail(tmp_path, "*")
    for read in tail.reads():
        if tail.counted:
            assert read.chunks[0].frame.columns == ["id", "TS", "score"]
            break
    assert 0 < len(tail.counted) < 3500
    frame.write_parquet(tmp_path / "b.parquet", row_group_size=700)
    assert tail.once() == tail.once() == list(range(3500))


def test_parquet_files_that_share_a_descriptor_number_and_a_size(tmp_path):
    for number in range(4):
        pl.DataFrame(EVENTS[number : number + 1]).write_parquet(tmp_path / f"{number}.parquet")
    assert Tail(tmp_path, "*").once() == [0, 1, 2, 3]


def test_parquet_waits_for_its_footer(tmp_path):
    data = io.BytesIO()
    pl.DataFrame(EVENTS).write_parquet(data)
    tail = Tail(tmp_path, "*")
    append(tmp_path / "a.parquet", data.getvalue()[:-20])
    assert tail.poll() == []
    append(tmp_path / "a.parquet", data.getvalue()[-20:])
    assert tail.poll() == list(range(20))
    assert not tail.reasons


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (rows(3), "no header"),
        (b"a,b\n1,2\n", "none of its columns"),
        ((HEADER + rows(3)).decode().encode("utf-16"), "UTF-16"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 20, "damaged zstd"),
        (b"\x1f\x8b not gzip at all", "damaged gzip"),
        (b"PAR1 not parquet at all PAR1", "damaged Parquet"),
    ],
)
def test_unreadable_file_is_reported_once_and_blocks_no_other(tmp_path, data, cause):
    (tmp_path / "a").write_bytes(data)
    (tmp_path / "b").write_bytes(lines(3))
    tail = Tail(tmp_path, "*")
    assert tail.poll() == tail.poll(after=100) == [0, 1, 2]
    assert [(one.place, cause in one.detail) for one in tail.rejects] == [("a", True)]
    with pytest.raises(UserError, match=cause):
        list(read_files(tmp_path / "*", SCHEMA))


def test_table_without_the_time_column_is_not_consumed(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"id,when,score\n" + rows(3))
    tail = Tail(tmp_path, "a.csv")
    tail.once()
    assert "'when'" in tail.rejects[0].detail
    assert not [key for key in tail.positions if key.startswith("file:")]


def test_read_files_refuses_a_gzip_file_that_is_cut_short(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(lines(100))[:-30])
    with pytest.raises(UserError, match="ends too early"):
        list(read_files(tmp_path / "a.gz", SCHEMA))
