"""Compressed, partitioned and container files, and the forms that are refused."""

import bz2
import json
import lzma

import pytest

from monitor.errors import UserError
from monitor.events.decoder import Decoder
from monitor.events.formats.compression import zstd
from monitor.events.formats.tables import parse_table
from monitor.events.schema import EventSchema
from monitor.sources.file.whole import read_files
from testkit import tail as tail_module
from testkit.tail import SCHEMA, START, Tail, append, line, lines

PACKERS = {"zst": zstd.compress, "bz2": bz2.compress, "xz": lambda d: lzma.compress(d, preset=0)}
TIME = "2026-03-02T10:00:00.123456789Z"


def cri(text, tag="F", stream="stdout"):
    return f"{TIME} {stream} {tag} ".encode() + text.rstrip(b"\n") + b"\n"


def docker(text, tag="F", stream="stdout"):
    log = text.decode().rstrip("\n") + "\n" * (tag == "F")
    return json.dumps({"log": log, "stream": stream, "time": TIME}).encode() + b"\n"


@pytest.mark.parametrize("suffix", PACKERS)
def test_lines_were_lost_in_a_rotation_that_was_not_gzip(tmp_path, suffix):
    log, tail = tmp_path / "e.jsonl", Tail(tmp_path, "e.jsonl")
    log.write_bytes(lines(10))
    tail.once()
    (tmp_path / f"e.jsonl.2.{suffix}").write_bytes(PACKERS[suffix](lines(30)))
    (tmp_path / f"e.jsonl.1.{suffix}").write_bytes(PACKERS[suffix](lines(30, 40)))
    log.write_bytes(lines(40, 60))
    assert tail.once() == tail.once() == list(range(60))
    assert not (tail.gaps or tail.rejects)


def test_zstd_frames_are_read_as_they_are_written(tmp_path):
    blank = b" " * 999 + b"\n"
    data = zstd.compress(lines(5) + blank * 3000) + zstd.compress(lines(5, 9))
    tail = Tail(tmp_path, "*")
    append(tmp_path / "e.zst", data[:-9])
    assert tail.poll() == list(range(5))
    append(tmp_path / "e.zst", data[-9:])
    assert tail.poll() == list(range(9))
    assert parse_table(zstd.compress(b"label\nham\n"), ["label"], True)["label"][0] == "ham"


@pytest.mark.parametrize("wrap", [cri, docker])
def test_a_container_line_waits_for_its_last_part(tmp_path, wrap):
    log, tail, cut = tmp_path / "0.log", Tail(tmp_path, "0.log"), line(1)
    append(log, wrap(b"Starting") + wrap(b" 5%|#  |", "P", "stderr") + wrap(line(0)))
    append(log, wrap(cut[:7], "P") + wrap(b"", "F", "stderr") + wrap(line(2), "F", "stderr"))
    assert tail.once() == [0]
    append(log, wrap(cut[7:20], "P") + wrap(cut[20:]) + wrap(b"INFO " + line(3))[:-12])
    assert tail.once() == [0, 1, 2]
    append(log, wrap(b"INFO " + line(3))[-12:] + wrap(b'{"id": 4, "ts": 0'))
    assert tail.once() == [0, 1, 2, 3]
    assert [reject.place for reject in tail.rejects] == ["0.log:1", "0.log:2", "0.log:10"]


def test_a_line_is_not_split_to_wait_for_the_other_stream(tmp_path):
    log, tail, one, two = tmp_path / "0.log", Tail(tmp_path, "0.log"), line(1), line(2)
    append(log, cri(line(0)) + cri(one[:5], "P") + cri(two[:5], "P", "stderr") + cri(one[5:]))
    assert tail.once() == [0]
    append(log, cri(two[5:], "F", "stderr"))
    assert (tail.once(), tail.rejects) == ([0, 1, 2], [])


def test_a_part_that_never_ends_holds_nothing_back_for_good(tmp_path):
    (tmp_path / "0.log").write_bytes(cri(b'{"a', "P", "stderr") + cri(line(0)))
    tail = Tail(tmp_path, "0.log")
    assert tail.poll() == []
    assert tail.poll(after=90_000) == [0]
    assert tail.reasons == {"malformed": 1}


def test_dockers_own_fields_stay_reachable(tmp_path):
    (tmp_path / "c.log").write_bytes(docker(b'{"sco', "P") + docker(b're": 0.25}'))
    keys = {"fields": {"time": "time", "score": "log.score"}, "where": {"stream": "stdout"}}
    schema = EventSchema(classes=("a", "b"), **keys)
    [chunk] = read_files(tmp_path / "c.log", schema)
    assert Decoder(schema).decode(chunk, 2e9).scores.tolist() == [0.25]


@pytest.mark.parametrize(
    "prefix",
    [f"{TIME} ", "web-1  | ", "[pod/a/b] ", "2026-03-02 10:00:00,1 [INFO] ", f"{TIME}\tt\t"],
)
def test_a_prefix_before_each_object_was_taken_for_a_missing_header(tmp_path, prefix):
    (tmp_path / "e.log").write_bytes(b"".join(prefix.encode() + line(n) for n in range(3)))
    assert Tail(tmp_path, "e.log").once() == [0, 1, 2]


def test_a_folder_of_partitions_matched_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tail_module, "SCHEMA", SCHEMA.model_copy(update={"segments": ("region",)}))
    for folder in ("region=eu/n=1", "region=eu/n=2", "region=us/n=1", "_temporary", "old"):
        (tmp_path / "out" / folder).mkdir(parents=True)
        (tmp_path / "out" / folder / "p").write_bytes(line(0) if "=" in folder else line(1))
    tail = Tail(tmp_path, "out")
    assert tail.once() == tail.once() == [0, 0]  # Equal files are copies only within a region.
    with pytest.raises(UserError, match=r"write 'out/region=eu/\*\*/p\*'"):
        Tail(tmp_path, "out/region=eu/p*").once()


def test_the_row_names_of_r_shifted_every_column():
    for data in (b'"label"\t"score"\n"7"\t"a"\t0.5\n', b"label;score\n1;a;0.5\n2;b;1\n3;a;0\n"):
        assert parse_table(data, ["label", "score"], True).row(0)[:2] == ("a", "0.5")
    with pytest.raises(UserError, match="more fields"):
        parse_table(b"label,score\n1,0,5\n2,0,25\n3,0,75\n", ["label", "score"], True)


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b'ts=1 level=info msg="a, b" score=0.9\n', "logfmt"),
        (b'{"ts":{"0":1,"1":2},"score":{"0":0.1,"1":0.9}}', 'orient="records"'),
        (b'{"0":{"ts":1,"score":0.1}}', 'orient="records"'),
        (b'{"ts":{' + b'"1":1772445600,' * 200_000, 'orient="records"'),
        (b'{"columns":["ts","score"],"index":[0],"data":[[1,0.1]]}', 'orient="split"'),
        (b'"ts" "score"\n"1" 5 0.1\n', "write.csv"),
        (b"Obj\x01\x04\x14avro.codec", "Avro"),
        (b"ARROW1\0\0", "Arrow"),
        (b"\x04\x22\x4d\x18....", "lz4"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:1\n", "git lfs pull"),
    ],
    ids=range(10),
)
def test_a_refused_form_got_advice_that_could_not_work(tmp_path, data, named):
    (tmp_path / "e").write_bytes(data)
    tail = Tail(tmp_path, "e")
    tail.once()
    assert [(one.reason, named in one.detail) for one in tail.rejects] == [("unreadable", True)]


def test_an_event_with_numbered_classes_is_no_table(tmp_path):
    event = {"score": {"0": 0.75, "1": 0.25}, "ts": START, "id": 0}
    (tmp_path / "e.json").write_text(json.dumps(event))
    assert Tail(tmp_path, "e.json").once() == [0]
