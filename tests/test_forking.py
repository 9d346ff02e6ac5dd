"""Work in a copy of the process. Only a fresh process has no other threads."""

import json
import os
import subprocess
import sys
import threading

import pytest

from monitor.forking import can_fork
from testkit.project import START, Project, make_events
from tests.cli.running import rows_of

needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core")
WORK = """
import os, signal, time
from monitor.forking import can_fork, forked

original = os.getpid()

def where(mishap):
    def work():
        if os.getpid() != original:
            mishap()
        return "original" if os.getpid() == original else "copy"
    with forked(work) as result:
        return result()

print(can_fork(), where(int), where(lambda: 1 / 0))
print(where(lambda: os.kill(os.getpid(), signal.SIGKILL)))
with forked(lambda: time.sleep(3600)):
    pass  # Leaving ends it.
"""
REPORT = """
import os, sys
from monitor.cli.main import main
os.register_at_fork(after_in_parent=lambda: print("forked", file=sys.stderr))
main()
"""


def python(*arguments, cwd=None):
    command = [sys.executable, "-c", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120, check=True)


@needs_two_cores
def test_the_original_does_the_work_of_a_copy_that_fails_or_is_killed():
    done = python(WORK)
    assert (done.stdout.split(), done.stderr) == (["True", "copy", "original", "original"], "")


def test_a_process_with_threads_does_not_fork():
    found = []
    (thread := threading.Thread(target=lambda: found.append(can_fork()))).start()
    thread.join()
    assert found == [False]


@needs_two_cores
def test_a_report_read_in_two_halves_has_the_same_rows(tmp_path, database_url):
    window = 'size = "1d", lateness = "0s"'
    project = Project(tmp_path, database_url, window=window, keys='segments = ["region"]')
    project.append(make_events(4000, 7 * 86_400, 0.2, START, 0, list("abcdefghijklmnop")))
    project.run_once()
    line = "report --period day"
    done = python(REPORT, *line.split(), "--format", "json", cwd=project.folder)
    assert done.stderr.count("forked") == 1
    rows = json.loads(done.stdout)
    assert rows == rows_of(project, line)
    assert sum(row["change"] is not None for row in rows if row["segment"] == "all") == 2 * 6
