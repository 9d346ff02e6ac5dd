"""The demo from start to end: backfill, compare with the script, then serve live traffic."""

import os
import secrets
import shlex
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import SecretStr

from monitor.commands.demo.comparison import campaign_table, drift_table
from monitor.commands.demo.digits import Scans
from monitor.commands.demo.files import DemoFiles, demo_config, monitor_of
from monitor.commands.demo.reviewer import answer_audit
from monitor.commands.demo.traffic import Traffic
from monitor.config.root import ServerConfig
from monitor.daemon.forever import run_forever
from monitor.daemon.signals import SignalRequests
from monitor.engine.once import run_once
from monitor.errors import UserError
from monitor.progress import Progress
from monitor.store.database import open_for_reading
from monitor.store.locks import file_lock

_INTRODUCTION = """\
A logistic regression, trained on the phishing data that river bundles, scores web pages.
The stream and the reference are resampled from the pages that it was not trained on, so that
the true rate can follow a script: two days, with a campaign aimed at region=eu.
"""
_DRIFT = """
A second one looks for threes in a stream resampled from the handwritten digits that scikit-learn
bundles. Their share never moves, but the script fades the scans, and the classifier loses them.
An audit draws a few scans an hour. For three hours, the script gives them the data set's labels.
"""
_TOKEN_BYTES = 16  # Beyond guessing, and short enough for its link to fit a terminal's line.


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
        pages = DemoFiles(folder, Traffic, int(time.time()))
        # A configuration that an earlier release wrote has no such monitor.
        audited = monitor_of(config, folder / "scans", Scans)
        scans = DemoFiles(folder / "scans", Scans, int(time.time())) if audited else None
        streams: list[DemoFiles] = [pages, scans] if scans else [pages]
        show(_INTRODUCTION)
        _append(streams)
        with progress_display() as progress:
            run_once(config, stop=requests.stop, progress=progress)
        if requests.stop.is_set():
            return
        if audited and scans:
            answer_audit(config, audited, scans.stream, time.time)
        with open_for_reading(config.database) as database:
            now = int(time.time())
            show("\n" + campaign_table(database, config.monitors[0], pages.stream, now))
            if audited and scans:
                show(_DRIFT)
                show(drift_table(database, audited, scans.stream, now))
        server, review = with_review_page(config.server) if scans else (config.server, None)
        show(_where_next(server, review, path, once))
        if not once:
            _serve(path, server, streams, requests)


def _append(streams: Sequence[DemoFiles]) -> None:
    for files in streams:
        files.append_until(int(time.time()))


def with_review_page(server: ServerConfig) -> tuple[ServerConfig, str]:
    """The server's settings, and the page's address.

    A write token is made for this run and is stored nowhere. The user's own is never shown.
    """
    address = f"http://{server.listen}/review"
    if server.write_token:
        return server, address
    token = secrets.token_urlsafe(_TOKEN_BYTES)
    return server.model_copy(update={"write_token": SecretStr(token)}), f"{address}#token={token}"


def _serve(
    path: Path, server: ServerConfig, streams: Sequence[DemoFiles], requests: SignalRequests
) -> None:
    def produce() -> None:
        while not requests.stop.wait(1):
            _append(streams)

    producer = threading.Thread(target=produce, name="demo traffic")
    producer.start()
    try:
        run_forever(path, requests, server=server)
    finally:
        requests.stop.set()
        producer.join()


def _where_next(server: ServerConfig, review: str | None, path: Path, once: bool) -> str:
    program = os.path.relpath(sys.argv[0]) if Path(".venv").is_dir() else "prevmon"
    option = "" if path == Path("config.toml") else f" -c {shlex.quote(str(path))}"
    places = {
        "Status page": f"http://{server.listen}/",
        "Label scans": review,
        "Metrics": f"http://{server.listen}/metrics",
    }
    commands = {
        "History": f"{program} history{option} --segment all --class phishing --limit 20",
        "Alerts": f"{program} alerts{option}",
        "Your own data": f"{program} init -c mine.toml --reference REFERENCE.csv 'EVENTS/*.jsonl'",
    }
    shown = commands if once else {**places, **commands}
    lines = [f"  {title:<14} {place}" for title, place in shown.items() if place]
    closing = [] if once else ["", "Live events keep coming. Ctrl-C stops the demo.", ""]
    return "\n".join(["", "Where to look next (times are UTC):", *lines, *closing])
