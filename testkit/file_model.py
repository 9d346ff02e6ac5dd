"""A writer, a rotator and a crashing reader, interleaved at random on a real folder."""

import gzip
import os
import random
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from monitor.events.formats import framing
from testkit.tail import HEADER, Tail, line, row

BANNER_ID = 10**6


class World:
    """Knows every record that was written whole, and those that a rotation destroyed."""

    def __init__(self, folder, seed):
        self.random = pick = random.Random(seed)
        self.folder = folder
        self.is_table = pick.random() < 0.4
        self.truncates = pick.random() < 0.5
        self.appends = not self.truncates or pick.random() < 0.6
        self.repeats_header = pick.random() < 0.7
        self.banner = pick.choice([0, 0, 1, 4])
        self.numbered = pick.random() < 0.5
        self.live = folder / "events.log"
        self.tail = Tail(folder, pick.choice(["events.log", "*.log", "events.log*", "**/*"]))
        self.written, self.doomed = Counter(), set()
        self.next_id = self.generation = self.ticks = 0
        self.began = time.time_ns()
        self.writer = None
        self.steps = []
        self._reopen()

    def run(self, steps):
        chunk = self.random.choice([64, 300, 4096, 4 << 20])
        with mock.patch.object(framing, "CHUNK_BYTES", chunk):
            self.tail.poll()
            self._live(steps)
            self.tail.poll(after=100)
            self.tail.poll(after=100)
            self.tail.once()
        os.close(self.writer)

    def faults(self):
        counted = self.tail.counted
        missing = [id for id in self.written - counted if id not in self.doomed]
        return {"missing": missing, "doubled": list(counted - self.written)}

    def _live(self, steps):
        for _ in range(steps):
            self.random.choice([self._write, self._write, self._rotate, self._watch])()

    def _put(self, data):
        os.write(self.writer, data)
        self._touch(self.writer)

    def _touch(self, target):
        """Writes are microseconds apart here; the file system's clock ticks in milliseconds."""
        self.ticks += 1
        os.utime(target, ns=(self.began + self.ticks * 1000,) * 2)

    def _record(self, id):
        self.written[id] += 1
        return row(id) if self.is_table else line(id)

    def _reopen(self):
        if self.writer is not None:
            os.close(self.writer)
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if self.appends else 0)
        self.writer = os.open(self.live, flags)
        self._begin()

    def _begin(self):
        if self.is_table and (self.repeats_header or not self.generation):
            self._put(HEADER)
        if self.banner:
            self._put(b"".join(self._record(BANNER_ID + n) for n in range(self.banner)))
            self._maybe_watch()
        if self.banner or not self.generation:
            self._write()

    def _write(self, interrupted=True):
        ids = range(self.next_id, self.next_id + self.random.choice([1, 1, 3, 40]))
        self.next_id = ids.stop
        data = b"".join(map(self._record, ids))
        cut = self.random.randrange(len(data)) if interrupted else 0
        self.steps.append(f"write {ids}, cut at {cut}")
        self._put(data[:cut])
        self._maybe_watch()
        self._put(data[cut:])
        return ids

    def _rotate(self):
        self.generation += 1
        if self.numbered:
            old = sorted(self.folder.glob("events.log.*"), key=lambda p: -int(p.name.split(".")[2]))
            for path in old:
                _, _, number, *packed = path.name.split(".")
                path.rename(path.with_name(".".join(["events.log", str(int(number) + 1), *packed])))
            self._maybe_watch()
        target = self.folder / f"events.log{'.1' if self.numbered else f'-{self.generation}'}"
        self.steps.append(f"rotate to {target.name}")
        if self.truncates:
            self._copy(self.live.read_bytes(), target)
            if not self.banner and self.random.random() < 0.3:
                self.doomed.update(self._write(interrupted=False))
                self._maybe_watch()
            self.steps.append("truncate")
            os.truncate(self.live, 0)
            self._touch(self.live)
            self._maybe_watch()
            self._begin()
        else:
            self.live.rename(target)
            self._maybe_watch()
            if self.random.random() < 0.5:
                self.live.touch()
                self._write()
            self._reopen()
        if self.random.random() < 0.5:
            self.steps.append("gzip")
            packed = target.with_name(target.name + ".gz")
            self._copy(gzip.compress(target.read_bytes(), 1), packed)
            shutil.copystat(target, packed)
            target.unlink()

    def _copy(self, data, target):
        cut = self.random.randrange(len(data) + 1)
        for part in (data[:cut], data[cut:]):
            with open(target, "ab") as file:
                file.write(part)
            self._touch(target)
            self.steps.append(f"copy {len(part)} bytes to {target.name}")
            self._maybe_watch()

    def _maybe_watch(self):
        if self.ticks > 3 and self.random.random() < 0.3:
            self._watch()

    def _watch(self):
        # A test that is descheduled must not look like a writer that has gone quiet.
        self.tail.ahead = self.began / 1e9 - time.time()
        action = self.random.choice(["poll", "poll", "poll", "kill", "crash"])
        self.steps.append(action)
        if action == "poll":
            self.tail.poll()
            return
        if action == "crash":
            for _ in self.tail.reads():
                if self.random.random() < 0.4:
                    break
        self.tail.kill()


class RacingWorld(World):
    """The reader runs beside the others, so that files also change in the middle of a round."""

    def _live(self, steps):
        with ThreadPoolExecutor(1) as pool:
            others = pool.submit(super()._live, steps)
            while not others.done():
                super()._watch()
            others.result()

    def _watch(self):
        time.sleep(self.random.random() / 200)
