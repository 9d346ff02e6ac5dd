"""Whole `prevmon run --once` processes on hostile files, under a memory cap.

    python -m benchmarks.hostile_inputs [--scale 0.05] [--only line]

Each case must end within a minute with the good events around it counted. The cap is the
kernel's limit on a process's private writable memory (RLIMIT_DATA). It needs 2 GB of disk.
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time

from testkit.project import PREVMON, START, Project, make_events

CAP_BYTES = 1 << 30
BAR_SECONDS = 60
GOOD = 1_000
MEGABYTE = 1 << 20


def good_lines(seed):
    return "".join(json.dumps(event) + "\n" for event in make_events(GOOD, 600, seed=seed)).encode()


def line(file, scale):
    """A line of 2 GB"""
    file.write(b'{"text": "')
    for _ in range(round(2048 * scale)):
        file.write(b"x" * MEGABYTE)
    file.write(b'"}\n')
    return 0, 1


def gzip_line(file, scale):
    """gzip that expands a thousandfold, to one line of 2 GB"""
    file.write(gzip.compress(b"x" * (16 * MEGABYTE)) * round(128 * scale) + gzip.compress(b"\n"))
    return 0, 1


def gzip_blanks(file, scale):
    """gzip that expands a thousandfold, to 1 GB of empty lines"""
    file.write(gzip.compress(b"\n" * (16 * MEGABYTE)) * round(64 * scale))
    return 0, 0


def gzip_junk(file, scale):
    """gzip that expands a thousandfold, to 64 million lines of one letter"""
    members = max(1, round(8 * scale))
    file.write(gzip.compress(b"x\n" * (8 * MEGABYTE)) * members)
    return 0, members * 8 * MEGABYTE


def nesting(file, scale):
    """JSON nested 100,000 deep, in lists and in objects"""
    start = b'{"ts": %d, "score": 0.5, "deep": ' % START
    file.write(start + b"[" * 100_000 + b"]" * 100_000 + b"}\n")
    file.write(start + b'{"a":' * 100_000 + b"1" + b"}" * 100_001 + b"\n")
    return 0, 2


def segments(file, scale):
    """A million distinct segment values"""
    count = round(1_000_000 * scale)
    for number in range(count):
        file.write(b'{"ts":%d,"score":0.5,"region":"r%d"}\n' % (START + number % 600, number))
    return count, 0


def run_capped(folder):
    """The exit status, the seconds, the CPU seconds and the peak resident bytes."""
    began = time.monotonic()
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(
            [PREVMON, "run", "--once"],
            cwd=folder,
            stdout=log,
            stderr=log,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)),
        )
    timer = threading.Timer(5 * BAR_SECONDS, process.kill)
    timer.start()
    _, status, usage = os.wait4(process.pid, 0)
    timer.cancel()
    process.returncode = os.waitstatus_to_exitcode(status)
    cpu = usage.ru_utime + usage.ru_stime
    return process.returncode, time.monotonic() - began, cpu, usage.ru_maxrss * 1024


def measure(case, scale):
    pack = gzip.compress if case.__name__.startswith("gzip") else bytes
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, keys='segments = ["region"]')
        with open(project.folder / "events/events.jsonl", "wb") as file:
            file.write(pack(good_lines(1)))
            events, rejects = case(file, scale)
            file.write(pack(good_lines(2)))
        status, seconds, cpu, peak = run_capped(project.folder)
        counted = (project.total(), project.total("reject")) if status == 0 else None
        is_right = counted == (events + 2 * GOOD, rejects)
        passed = is_right and seconds <= BAR_SECONDS
        print(
            f"| {case.__doc__} | {seconds:.1f} | {cpu:.1f} | {peak / MEGABYTE:.0f} | {counted} "
            f"| {'yes' if passed else 'too slow' if is_right else 'NO'} |",
            flush=True,
        )
        if status:
            print(f"status {status}: {(project.folder / 'log').read_text()[-1000:]}")
        return passed


def main():
    cases = {
        case.__name__: case for case in (line, gzip_line, gzip_blanks, gzip_junk, nesting, segments)
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the full sizes")
    parser.add_argument("--only", choices=cases)
    arguments = parser.parse_args()
    print("| Input | Seconds | CPU seconds | Peak MB | Events, rejects | Passed |")
    print("|---|---|---|---|---|---|")
    chosen = [cases[arguments.only]] if arguments.only else cases.values()
    passed = [measure(case, arguments.scale) for case in chosen]
    sys.exit(int(not all(passed)))


if __name__ == "__main__":
    main()
