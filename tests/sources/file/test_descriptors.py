"""All file sources together stay within the process's limit on descriptors."""

import os
import resource
from weakref import WeakKeyDictionary

from monitor.sources.file import descriptors
from testkit.tail import Tail, append, line


def test_many_monitors_on_many_files_share_half_of_the_descriptors(tmp_path, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (48, 48))
    monkeypatch.setattr(descriptors, "_kept", WeakKeyDictionary())
    for number in range(12):
        append(tmp_path / f"{number}.jsonl", line(number))
    Tail(tmp_path).once()  # Polars opens a few of its own.
    before, tails = len(os.listdir("/dev/fd")), [Tail(tmp_path) for _ in range(4)]
    for tail in tails * 2:  # The first has read its files before the others exist.
        assert tail.poll() == list(range(12))
        assert len(os.listdir("/dev/fd")) - before <= 24

    # Each has its share, and so can still drain a file that is deleted.
    append(tmp_path / "0.jsonl", line(12))
    assert [len(tail.poll()) for tail in tails] == [13] * 4
    append(tmp_path / "0.jsonl", line(13))
    (tmp_path / "0.jsonl").unlink()
    for tail in tails:
        assert tail.poll() == list(range(14))
        tail.kill()
    assert len(os.listdir("/dev/fd")) <= before
