"""Which files are read, and what watching them costs."""

import json
import os
import time
from unittest import mock

import pytest

from monitor.errors import UserError
from monitor.sources.file import descriptors, listing, recovery, tracking
from testkit.tail import Tail, append, line, lines


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("logs/*.jsonl", [0]),
        ("logs", [0]),
        ("logs/*/*.jsonl", [1]),
        ("logs/**/*.jsonl", [0, 1, 2]),
        ("logs/**", [0, 1, 2]),
        ("logs/../logs/[ab].jsonl", [0]),
        ("old [2]/*", [3]),
    ],
)
def test_globs_in_a_folder_whose_name_has_glob_characters(tmp_path, glob, expected):
    folder = tmp_path / "my [project]*"
    names = ["logs/a.jsonl", "logs/x/b.jsonl", "logs/x/y/c.jsonl", "old [2]/d.jsonl"]
    names += ["logs/.hidden.jsonl", "logs/_SUCCESS", "logs/e.jsonl.tmp", "logs/prevalence.db"]
    for number, name in enumerate(names):
        write(folder / name, line(number))
    (folder / "logs/x/loop").symlink_to(folder / "logs")
    os.mkfifo(folder / "logs/pipe.jsonl")
    assert Tail(folder, glob).once() == expected


def test_files_and_folders_appear_later(tmp_path):
    tail = Tail(tmp_path, "logs/**/*.jsonl")
    assert tail.poll() == []
    for number in range(3):
        write(tmp_path / f"logs/{number}/a.jsonl", line(number))
        assert tail.poll() == list(range(number + 1))


def test_single_run_refuses_a_glob_that_never_matched(tmp_path):
    tail = Tail(tmp_path)
    with pytest.raises(UserError, match=r"no file matches '\*\.jsonl'"):
        tail.once()
    write(tmp_path / "a.jsonl", line(0))
    tail.once()
    (tmp_path / "a.jsonl").unlink()
    assert tail.once() == [0]


def test_start_at_latest_passes_over_the_first_run_only(tmp_path):
    write(tmp_path / "a.jsonl", lines(5))
    tail = Tail(tmp_path, start="latest")
    assert tail.once() == []
    append(tmp_path / "a.jsonl", line(5) + b"bad\n")
    write(tmp_path / "b.jsonl", line(6))
    assert tail.once() == [5, 6]
    assert [reject.place for reject in tail.rejects] == ["a.jsonl:7"]


def test_file_without_permission_is_reported_and_read_once_it_has_it(tmp_path):
    write(tmp_path / "a.jsonl", line(0))
    write(tmp_path / "b.jsonl", line(1))
    tail, real = Tail(tmp_path), tracking.open_content

    def refuse_a(path):  # Modes do not bind root, as whom tests may run.
        if path.endswith("a.jsonl"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    with mock.patch.object(tracking, "open_content", refuse_a):
        assert tail.poll() == tail.poll(after=20) == [1]
    assert tail.poll(after=20) == [0, 1]
    assert ["Permission denied" in reject.detail for reject in tail.rejects] == [True]


def test_name_that_is_not_utf8(tmp_path):
    write(tmp_path / os.fsdecode(b"\xff.jsonl"), line(0) + b"bad\n")
    tail = Tail(tmp_path)
    assert tail.once() == tail.once() == [0]
    "".join([*tail.positions.values(), tail.rejects[0].place]).encode()


def test_open_files_and_idle_rounds_stay_small_with_many_files(tmp_path):
    count = 400
    for number in range(count):
        write(tmp_path / f"{number}.jsonl", line(number))
    before = len(os.listdir("/dev/fd"))
    tail = Tail(tmp_path)
    time.sleep(0.1)  # A file written within the last tick of its clock is looked at twice.
    assert len(tail.poll(after=1000)) == count
    assert len(os.listdir("/dev/fd")) <= before + descriptors.MAX_OPEN_FILES + 5
    with (
        mock.patch("os.stat", wraps=os.stat) as stat,
        mock.patch("os.scandir") as scandir,
        mock.patch("monitor.events.formats.streams.read_at") as read_at,
        mock.patch("monitor.events.formats.parquet.read_at", read_at),
        mock.patch("monitor.sources.file.content.read_at", read_at),
    ):
        assert list(tail.reads()) == []
    assert stat.call_count < 150
    assert not scandir.called
    assert not read_at.called

    append(tmp_path / "7.jsonl", line(count))
    for _ in range(6):
        tail.poll()
    assert len(tail.counted) == count + 1
    tail.kill()
    assert len(os.listdir("/dev/fd")) <= before + 5


def test_positions_stay_bounded_as_files_come_and_go(tmp_path, monkeypatch):
    monkeypatch.setattr(recovery, "_KEPT_GONE", 5)
    # A file stays open until its time is a tick old by the real clock, which these rounds outrun.
    monkeypatch.setattr(listing.FileStatus, "settled", True)
    tail = Tail(tmp_path)
    for number in range(40):
        write(tmp_path / f"{number}.jsonl", line(number))
        tail.poll(after=40_000)
        (tmp_path / f"{number}.jsonl").unlink()
    assert tail.ids() == list(range(40))
    assert len(tail.positions) < 10


def test_position_of_the_first_release_is_still_read(tmp_path):
    write(tmp_path / "a.jsonl", lines(5))
    tail = Tail(tmp_path)
    stored = {
        "version": 1,
        "framing": "lines",
        "dialect": None,
        "cursor": [129, 4, ""],
        "marks": [[64, "9497ad4a564d"], [128, "be5bfe02b5a8"], [129, "337b9c3f739b"]],
        "copies": [],
        "seal": "",
        "home": "a.jsonl",
        "path": "a.jsonl",
        "inode": 1,
        "modified": 1798209140856118074,
        "unread": 0,
        "gone": None,
    }
    tail.positions = {"file:d05297104f8d:0": json.dumps(stored)}
    assert tail.once() == [3, 4]


def test_position_of_a_newer_release_is_refused(tmp_path):
    tail = Tail(tmp_path)
    tail.positions = {"file:00:0": json.dumps({"version": 2})}
    with pytest.raises(UserError, match="newer release"):
        tail.start()
