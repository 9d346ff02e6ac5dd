"""The daemon as a process: signals, restarts, the service manager."""

import os
import pty
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from testkit.project import PREVMON, START, Project, make_events, wait_for

END = "prevmon_window_end_timestamp_seconds"


def test_sigkill_at_random_moments_changes_nothing(tmp_path):
    events = make_events(60_000, 7200)
    lines = [event if index % 500 else "{broken" for index, event in enumerate(events)]
    calm, killed = (Project(tmp_path / n, keys='segments = ["region"]') for n in ("calm", "killed"))
    calm.append(lines)
    calm.run_once()
    chance = random.Random(0)
    for life in range(6):
        with killed.daemon() as daemon:
            for first in range(life * 10_000, (life + 1) * 10_000, 1000):
                killed.append(lines[first : first + 1000], f"{life // 2}.jsonl")
                time.sleep(chance.uniform(0, 0.1))
            time.sleep(chance.uniform(0, 0.6))
            assert daemon.process.poll() is None
    assert killed.total() > 0
    killed.run_once()
    assert killed.history() == calm.history()
    assert (killed.total(), killed.total("reject")) == (59_880, 120)


def test_live_lines_reach_the_metrics_across_a_rotation_and_a_restart(project):
    events = make_events(1000, 1000)
    project.append(events[:400])
    with project.daemon() as daemon:
        wait_for(lambda: daemon.metric(END) == START + 300)
        project.append(events[400:700])
        (project.folder / "events/a.jsonl").rename(project.folder / "events/a.jsonl.1")
        project.append(events[700:])
        wait_for(lambda: daemon.metric(END) == START + 900)
        assert daemon.metric("prevmon_window_events") == 600
        estimate = daemon.metric("prevmon_prevalence_ratio", class_="spam")
        assert estimate == pytest.approx(0.2, abs=0.08)
        assert daemon.stop() == 0
        assert "Traceback" not in daemon.log
    project.configure(schedule="1d")
    with project.daemon() as daemon:
        assert daemon.metric("prevmon_prevalence_ratio", class_="spam") == estimate
        assert daemon.metric("prevmon_events_total") == 1000
        assert [daemon.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_second_daemon_on_one_sqlite_file_is_refused(project):
    with project.daemon():
        second = project.command("run", "--once")
    assert second.returncode == 2
    assert "another `prevmon run` is using" in second.stderr


def test_sighup_reloads_and_a_bad_configuration_leaves_the_old(project):
    project.append(make_events(400, 400))
    with project.daemon() as daemon:
        wait_for(lambda: daemon.metric(END))
        project.configure(window='size = "10m", step = "1m"')
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "the old configuration stays in force" in daemon.log)
        assert "window.step is 1m" in daemon.log
        project.append(make_events(300, 300, start=START + 400))
        wait_for(lambda: daemon.metric(END, segment="all") == START + 600)

        project.configure(tables='[[monitor.quantifier]]\nmethod = "pac"')
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in daemon.log)
        project.append(make_events(600, 600, start=START + 700))
        wait_for(lambda: daemon.metric("prevmon_prevalence_ratio", quantifier="pac"))
        assert daemon.metric("prevmon_events_total") == 1300


def test_the_notify_socket_hears_ready_and_a_watchdog_tied_to_progress(project):
    address = f"prevmon-test-{os.getpid()}"
    environment = os.environ | {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "2000000"}

    def hears(word, within=90):
        deadline = time.monotonic() + within
        while (left := deadline - time.monotonic()) > 0:
            manager.settimeout(left)
            with suppress(TimeoutError):
                if word in manager.recv(4096).decode().splitlines():
                    return True
        return False

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{address}")
        with project.daemon(env=environment) as daemon:
            assert hears("READY=1")
            assert hears("WATCHDOG=1")
            with closing(sqlite3.connect(project.folder / "prevalence.db", timeout=60)) as blocker:
                blocker.execute("BEGIN IMMEDIATE")
                project.append(make_events(100, 300))
                wait_for(lambda: not hears("WATCHDOG=1", within=1.5), "the watchdog to starve")
                wait_for(lambda: daemon.get("/healthz")[0] == 503)
            assert hears("WATCHDOG=1")
            daemon.process.send_signal(signal.SIGHUP)
            assert hears("RELOADING=1")
            assert hears("READY=1")
            daemon.process.terminate()
            assert hears("STOPPING=1")
            assert daemon.process.wait(60) == 0


def test_a_run_that_is_late_is_not_dropped(project):
    project.append(make_events(400, 400))
    with project.daemon() as daemon:
        wait_for(lambda: daemon.metric(END))
        daemon.process.send_signal(signal.SIGSTOP)
        project.append(make_events(300, 300, start=START + 400))
        time.sleep(2.5)
        daemon.process.send_signal(signal.SIGCONT)
        wait_for(lambda: daemon.metric(END) == START + 600)
        assert "missed" not in daemon.log


def test_progress_shows_on_a_terminal_only(project):
    project.append(make_events(400, 400))
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    run = subprocess.Popen(
        [PREVMON, "run", "--once"], cwd=project.folder, stderr=theirs, env=environment
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            shown += piece
    assert run.wait() == 0
    assert b"Reading" in shown
    piped = project.command("run", "--once")
    assert (piped.returncode, piped.stdout) == (0, "")
    assert "Reading" not in piped.stderr


def test_a_mistake_gets_one_message_and_status_2(project):
    project.configure(tables='[[monitor.quantifier]]\nmethod = "emq"\ncalib_funtion = "bcts"')
    result = project.command("run")
    assert result.returncode == 2
    assert result.stderr.startswith("prevmon: config.toml: monitor[0].quantifier[0]: ")
    assert "'calib_function'" in result.stderr
    assert not (project.folder / "prevalence.db").exists()


def test_help_loads_no_heavy_library():
    script = "import sys, monitor.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "polars", "sqlalchemy", "pydantic"} & set(loaded.stdout.split())


def test_output_to_a_full_disk_gets_one_message_and_status_2():
    with open("/dev/full", "w") as full:
        result = subprocess.run([PREVMON, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (2, "prevmon: No space left on device\n")


def test_ctrl_c_does_not_pass_for_a_finished_single_run(project):
    project.config.unlink()
    os.mkfifo(project.config)
    run = subprocess.Popen([PREVMON, "run", "--once"], cwd=project.folder)
    with project.config.open("w"):  # opens once the run has begun to read its configuration
        run.send_signal(signal.SIGINT)
        project.configure()
    assert run.wait(90) == 130
