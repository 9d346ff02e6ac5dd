"""The demo from start to end: backfill, compare with the script, then serve live traffic."""

import os
import shlex
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from monitor.commands.demo.files import DemoFiles, demo_config
from monitor.commands.demo.traffic import CYCLE, HOUR, Traffic
from monitor.config.root import Config
from monitor.daemon.forever import run_forever
from monitor.daemon.signals import SignalRequests
from monitor.engine.once import run_once
from monitor.errors import UserError
from monitor.progress import Progress
from monitor.store import history
from monitor.store.alerts import list_alerts
from monitor.store.database import open_for_reading
from monitor.store.filter import Filter
from monitor.store.locks import file_lock
from monitor.times import format_time
from monitor.windows.segments import ALL

_INTRODUCTION = """\
A logistic regression, trained on the phishing data that river bundles, scores web pages.
The stream and the reference are resampled from the pages that it was not trained on, so that
the true rate can follow a script: two days, with a campaign aimed at region=eu.
"""
# After the first backfill, these hours hold the whole campaign and some calm on either side.
_SHOWN_HOURS = 18


def run_demo(
    path: Path,
    once: bool,
    requests: SignalRequests,
    show: Callable[[str], None],
    progress_display: Callable[[], AbstractContextManager[Progress]],
) -> None:
    """`show` takes the text for the user. The progress display is open only for the backfill."""
    config = demo_config(path)
    folder = path.absolute().parent / "demo"
    folder.mkdir(exist_ok=True)
    with file_lock(folder / "script.json", "demo") as alone:
        if not alone:
            raise UserError(f"another demo is running in {folder}: stop it first")
        files = DemoFiles(folder, int(time.time()))
        show(_INTRODUCTION)
        files.append_until(int(time.time()))
        with progress_display() as progress:
            run_once(config, stop=requests.stop, progress=progress)
        if requests.stop.is_set():
            return
        show(_comparison(config, files.traffic, int(time.time())))
        show(_where_next(config, path, once))
        if not once:
            _serve(path, files, requests)


def _serve(path: Path, files: DemoFiles, requests: SignalRequests) -> None:
    def produce() -> None:
        while not requests.stop.wait(1):
            files.append_until(int(time.time()))

    producer = threading.Thread(target=produce, name="demo traffic")
    producer.start()
    try:
        run_forever(path, requests)
    finally:
        requests.stop.set()
        producer.join()


def _comparison(config: Config, traffic: Traffic, now: int) -> str:
    monitor = config.monitors[0]
    wanted = Filter(
        monitor=monitor.name,
        segment=ALL,
        quantifier=monitor.quantifiers[0].label,
        class_name=monitor.classes[1],
        since=now - _SHOWN_HOURS * HOUR,
        final_only=True,
    )
    with open_for_reading(config.database) as database, database.read() as connection:
        rows = history.page(connection, wanted, CYCLE, None)
        alerts = list_alerts(connection, Filter(monitor=monitor.name, since=now - CYCLE))
    lines = ["", "Share of phishing   scripted   naive count   corrected estimate         basis"]
    for row in rows:
        if row["window_end"] % HOUR == 0 and row["prevalence"] is not None:
            scripted = traffic.scripted_rate(row["window_start"], row["window_end"])
            interval = f"({row['lower']:.1%} to {row['upper']:.1%})"
            lines.append(
                f"{_minute(row['window_end'])}  {scripted:10.1%}  {row['naive']:12.1%}"
                f"{row['prevalence']:9.1%}  {interval:<16}   {row['basis'] or '-'}"
            )
            if row["note"]:
                lines.append(f"  Note: {row['note']}")
    lines.append("")
    for alert in alerts:
        end = f"resolved {_minute(alert['resolved_at'])}" if alert["resolved_at"] else "firing"
        fired = _minute(alert["fired_at"])
        lines.append(f"Alert: {alert['kind']} in {alert['segment']}, fired {fired}, {end}")
    return "\n".join(lines)


def _where_next(config: Config, path: Path, once: bool) -> str:
    program = os.path.relpath(sys.argv[0]) if Path(".venv").is_dir() else "prevmon"
    option = "" if path == Path("config.toml") else f" -c {shlex.quote(str(path))}"
    places = {
        "Status page": f"http://{config.server.listen}/",
        "Metrics": f"http://{config.server.listen}/metrics",
    }
    commands = {
        "History": f"{program} history{option} --segment all --class phishing --limit 20",
        "Alerts": f"{program} alerts{option}",
        "Your own data": f"{program} init -c mine.toml --reference REFERENCE.csv 'EVENTS/*.jsonl'",
    }
    shown = commands if once else places | commands
    lines = [f"  {title:<14} {place}" for title, place in shown.items()]
    closing = [] if once else ["", "Live events keep coming. Ctrl-C stops the demo.", ""]
    return "\n".join(["", "Where to look next (times are UTC):", *lines, *closing])


def _minute(seconds: int) -> str:
    return format_time(seconds)[:16].replace("T", " ")
