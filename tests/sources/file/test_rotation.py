"""Each event counts once, whatever is done to its file."""

import gzip
import os
import shutil

import pytest

from monitor.events.formats import framing
from monitor.sources.file import reading
from monitor.sources.file.content import Content
from testkit.file_model import World
from testkit.tail import HEADER, Tail, append, compress, line, lines, rows

every_glob = pytest.mark.parametrize("glob", ["events.jsonl", "events*"])
also_while_down = pytest.mark.parametrize("down", [False, True])


def upto(count):
    return list(range(count))


def started(folder, glob="events.jsonl", down=False, data=None):
    live = folder / "events.jsonl"
    live.write_bytes(lines(10) if data is None else data)
    os.utime(live, (live.stat().st_mtime - 1,) * 2)
    tail = Tail(folder, glob)
    tail.poll()
    if down:
        tail.kill()
    return tail, live


@every_glob
@also_while_down
@pytest.mark.parametrize("name", ["events.jsonl.1", "events-old.txt", "other", "old/events.jsonl"])
def test_rename_rotation_with_unread_lines(tmp_path, glob, down, name):
    tail, live = started(tmp_path, glob, down)
    append(live, lines(10, 20))
    os.renames(live, tmp_path / name)
    live.write_bytes(lines(20, 30))
    assert tail.poll() == upto(30)
    assert tail.once() == upto(30)
    assert not tail.gaps


@every_glob
@also_while_down
@pytest.mark.parametrize("name", ["events.jsonl.1", "events-2026-03-01.jsonl"])
def test_rotated_file_is_then_gzipped(tmp_path, glob, down, name):
    tail, live = started(tmp_path, glob, down)
    append(live, lines(10, 20))
    compress(live.rename(tmp_path / name))
    live.write_bytes(lines(20, 30))
    assert tail.poll() == upto(30)
    tail.poll(after=100)
    assert tail.once() == upto(30)
    assert not tail.gaps


def test_several_rotations_while_down(tmp_path):
    tail, live = started(tmp_path, down=True)
    append(live, lines(10, 20))
    compress(live.rename(tmp_path / "events.jsonl.2"))
    (tmp_path / "events.jsonl.1").write_bytes(lines(20, 30))
    live.write_bytes(lines(30, 40))
    assert tail.poll() == upto(40)


def test_rotated_files_from_before_the_first_run_are_not_read(tmp_path):
    (tmp_path / "events.jsonl.1").write_bytes(lines(100, 110))
    tail, _ = started(tmp_path)
    assert tail.once() == upto(10)


def test_file_that_was_empty_is_filled_and_renamed_between_polls(tmp_path):
    tail, live = started(tmp_path, data=b"")
    append(live, lines(5))
    live.rename(tmp_path / "elsewhere")
    assert tail.poll() == upto(5)


@also_while_down
def test_writer_keeps_appending_to_the_renamed_file(tmp_path, down):
    tail, live = started(tmp_path, down=down)
    old = live.rename(tmp_path / "events.previous")
    live.write_bytes(lines(10, 20))
    for number in range(20, 24):
        tail.poll(after=100)
        append(old, line(number))
    assert tail.poll() == upto(24)


def test_file_deleted_with_unread_lines_is_drained_through_its_descriptor(tmp_path):
    tail, live = started(tmp_path)
    append(live, lines(10, 20))
    live.unlink()
    assert tail.poll() == upto(20)
    tail.poll(after=10)
    assert not tail.gaps


@every_glob
@also_while_down
@pytest.mark.parametrize("regrown", [0, 3, 500])
def test_copytruncate_between_polls_also_when_it_regrows_past_the_offset(
    tmp_path, glob, down, regrown
):
    tail, live = started(tmp_path, glob, down)
    append(live, lines(10, 20))
    shutil.copy(live, tmp_path / "events.old")
    live.write_bytes(lines(20, 20 + regrown))
    assert tail.poll() == upto(20 + regrown)
    assert tail.once() == upto(20 + regrown)
    assert not tail.gaps


@every_glob
def test_copytruncate_with_lines_read_between_the_copy_and_the_truncation(tmp_path, glob):
    tail, live = started(tmp_path, glob, down=True)
    copy = live.read_bytes() + lines(10, 12)
    append(live, lines(10, 20))
    tail.poll()
    (tmp_path / "events.jsonl.1").write_bytes(copy)
    live.write_bytes(lines(20, 25))
    assert tail.poll() == upto(25)
    compress(tmp_path / "events.jsonl.1")
    assert tail.once() == upto(25)


def test_copytruncate_in_the_middle_of_a_round(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "CHUNK_BYTES", 200)
    tail, live = started(tmp_path)
    append(live, lines(10, 100))
    for number, _ in enumerate(tail.reads()):
        if number == 2:
            shutil.copy(live, tmp_path / "events.old")
            live.write_bytes(lines(100, 300))
    assert tail.ids() == upto(300)
    assert not tail.reasons


def test_copytruncate_leaves_leading_nuls(tmp_path):
    tail, live = started(tmp_path)
    with open(live, "r+b", buffering=0) as writer:
        writer.seek(0, os.SEEK_END)
        shutil.copy(live, tmp_path / "events.jsonl.1")
        os.truncate(live, 0)
        writer.write(lines(10, 20))
        assert tail.poll() == upto(20)
        writer.write(lines(20, 30))
    compress(live.rename(tmp_path / "events.jsonl.2"))
    assert tail.once() == upto(30)
    assert not tail.reasons


def test_new_file_is_truncated_between_its_first_look_and_its_first_read(tmp_path, monkeypatch):
    live, real = tmp_path / "events.jsonl", reading.frame
    live.write_bytes(lines(10))

    def rotate_first(*arguments):
        monkeypatch.setattr(reading, "frame", real)
        shutil.copy(live, tmp_path / "events.jsonl.1")
        live.write_bytes(bytes(len(lines(10))) + lines(10, 20))
        return real(*arguments)

    monkeypatch.setattr(reading, "frame", rotate_first)
    tail = Tail(tmp_path, "events.jsonl")
    assert tail.poll() == tail.once() == upto(20)


def test_hole_grows_between_its_measuring_and_the_first_read(tmp_path, monkeypatch):
    live, real = tmp_path / "events.jsonl", Content._skip_nuls
    live.write_bytes(lines(10))

    def rotate_afterwards(content):
        monkeypatch.setattr(Content, "_skip_nuls", real)
        base = yield from real(content)
        shutil.copy(live, tmp_path / "events.jsonl.1")
        live.write_bytes(bytes(len(lines(10))) + lines(10, 20))
        return base

    monkeypatch.setattr(Content, "_skip_nuls", rotate_afterwards)
    tail = Tail(tmp_path, "events.jsonl")
    assert tail.poll() == tail.once() == upto(20)
    assert not tail.reasons


def test_hole_of_ten_gigabytes_before_the_first_line(tmp_path):
    with open(tmp_path / "events.jsonl", "wb") as writer:
        writer.seek(10 << 30)
        writer.write(lines(5))
    assert Tail(tmp_path).once() == upto(5)


def test_table_has_no_header_after_copytruncate(tmp_path):
    live = tmp_path / "events.csv"
    live.write_bytes(HEADER + rows(10))
    tail = Tail(tmp_path, "events.csv")
    tail.poll()
    shutil.copy(live, tmp_path / "events.csv.1")
    live.write_bytes(rows(10, 20))
    assert tail.poll() == upto(20)


def test_truncation_without_a_copy_is_a_gap(tmp_path):
    tail, live = started(tmp_path)
    live.write_bytes(lines(10, 15))
    assert tail.poll() == upto(15)
    assert ["line 10" in gap.detail for gap in tail.gaps] == [True]
    tail.once()
    assert len(tail.gaps) == 1


def test_file_deleted_half_read_is_a_gap_and_one_read_to_its_end_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "CHUNK_BYTES", 200)
    tail, live = started(tmp_path, "*.jsonl")
    half = tmp_path / "half.jsonl"
    half.write_bytes(lines(10, 100))
    for _ in tail.reads():
        if len(tail.counted) > 20:
            break
    tail.kill()
    half.unlink()
    live.unlink()
    tail.poll()
    assert [gap.detail.split()[0] for gap in tail.gaps] == ["half.jsonl"]


@also_while_down
def test_new_file_reuses_an_inode(tmp_path, down):
    tail, live = started(tmp_path, "*.jsonl", down, lines(10, 20))
    # No system promises to hand an inode out again, so the same one is rewritten and renamed.
    live.write_bytes(lines(20, 30))
    live.rename(tmp_path / "new.jsonl")
    assert tail.poll() == list(range(10, 30))


def test_two_files_begin_with_the_same_header(tmp_path):
    header = HEADER.rstrip() + b"".join(b",column_%d" % n for n in range(500)) + b"\n"
    tail = Tail(tmp_path, "*.csv")
    for name in "ab":
        (tmp_path / f"{name}.csv").write_bytes(header)
    tail.poll()
    for number, name in enumerate("ab"):
        append(tmp_path / f"{name}.csv", rows(number, number + 1)[:-1] + b"," * 500 + b"\n")
    assert tail.poll() == upto(2)


@pytest.mark.parametrize("first_is_deleted", [False, True])
@pytest.mark.parametrize("own", [1, 300])
def test_two_files_begin_with_the_same_lines(tmp_path, first_is_deleted, own):
    tail, live = started(tmp_path, "*.jsonl", data=lines(200), down=True)
    (tmp_path / "b.jsonl").write_bytes(lines(150) + lines(200, 200 + own))
    if first_is_deleted:
        live.unlink()
    assert tail.once() == sorted(upto(150) + upto(200 + own))


def test_copy_is_counted_once_also_after_the_original_is_deleted(tmp_path):
    tail, live = started(tmp_path, "*")
    (tmp_path / "backup.gz").write_bytes(gzip.compress(lines(7)))
    tail.poll()
    append(live, lines(10, 20))
    tail.once()
    live.unlink()
    assert tail.once() == upto(20)


def test_copy_that_goes_its_own_way_is_counted_in_full(tmp_path):
    tail, _ = started(tmp_path, "*.jsonl")
    (tmp_path / "b.jsonl").write_bytes(lines(3))
    assert tail.poll() == upto(10)
    append(tmp_path / "b.jsonl", line(10))
    assert tail.poll() == sorted(upto(3) + upto(11))


@also_while_down
def test_file_is_replaced_by_a_longer_export(tmp_path, down):
    tail, live = started(tmp_path, down=down)
    (tmp_path / "next").write_bytes(lines(30))
    (tmp_path / "next").rename(live)
    assert tail.poll() == upto(30)
    assert tail.poll(after=100) == upto(30)
    assert not tail.gaps


def test_file_is_seen_while_a_longer_export_overwrites_it(tmp_path):
    tail, live = started(tmp_path)
    live.write_bytes(lines(5))
    tail.ahead = -3600  # However slow this machine is, the file was written just now.
    tail.poll()
    append(live, lines(5, 30))
    assert tail.poll() == upto(30)


def test_links_to_one_file_count_once(tmp_path):
    tail, live = started(tmp_path, "*.jsonl")
    (tmp_path / "current.jsonl").symlink_to(live)
    (tmp_path / "hard.jsonl").hardlink_to(live)
    append(live, line(10))
    assert tail.poll() == upto(11)


def test_widened_glob_reads_nothing_twice_and_a_narrowed_one_reads_no_further(tmp_path):
    tail, live = started(tmp_path, down=True)
    (tmp_path / "b.jsonl").write_bytes(lines(10, 20))
    tail.path = "**/*.jsonl"
    assert tail.once() == upto(20)
    append(live, line(20))
    tail.path = "b.jsonl"
    assert tail.once() == upto(20)
    tail.path = "*"
    assert tail.once() == upto(21)
    assert not tail.gaps


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_project_folder_is_moved(tmp_path, move):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/events.gz").write_bytes(gzip.compress(lines(10, 20)))
    tail, _ = started(tmp_path / "a", "events*", down=True)
    tail.folder = tmp_path / "b [1]"
    move(tmp_path / "a", tail.folder)
    append(tail.folder / "events.jsonl", line(20))
    assert tail.once() == upto(21)
    assert not tail.gaps


def test_folder_is_away_for_a_week_and_comes_back(tmp_path):
    (tmp_path / "mount").mkdir()
    (tmp_path / "mount/a.jsonl").write_bytes(lines(10))
    tail = Tail(tmp_path, "mount/*")
    tail.once()
    (tmp_path / "mount").rename(tmp_path / "away")
    tail.poll()
    tail.poll(after=7 * 86_400)
    (tmp_path / "away").rename(tmp_path / "mount")
    assert tail.poll() == upto(10)


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_writes_rotations_and_crashes_counts_each_event_once(tmp_path, seed):
    world = World(tmp_path, seed)
    world.run(steps=8)
    assert world.faults() == {"missing": [], "doubled": []}, world.steps
    assert not world.tail.reasons
    assert world.doomed or not world.tail.gaps
