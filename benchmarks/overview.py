"""The overview's speed in Chromium, with 100 monitors that have a week of windows every 5 minutes.

    python -m benchmarks.overview

The rows are synthetic and go straight into the table; the server is a real `prevmon run`.
"""

import shutil
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.api import CONFIG, START, STEP, WEEK, daemon, fetch_times, filled
from benchmarks.page import TIME_UNTIL
from monitor.config.loading import load_config
from monitor.engine.references import fit_references
from monitor.engine.registration import register_monitors
from monitor.reports.reader import open_reader
from monitor.reports.series import thinned_together
from monitor.store.database import open_for_writing
from monitor.store.filter import Filter
from testkit.stored_history import store_history

MONITORS, WATCHED_SECONDS = 100, 22
BUCKETS = 60
URL = "sqlite:///prevalence.db"


def fill(folder):
    with filled(folder, URL, 1, 0):
        pass
    text = CONFIG.format(url=URL).replace('schedule = "1s"', 'schedule = "1m"')
    table = text[text.index("[[monitor]]") :]
    others = (table.replace('"mail"', f'"mail-{number}"') for number in range(1, MONITORS))
    (folder / "config.toml").write_text(text + "".join(others))
    config, rng = load_config(folder / "config.toml"), np.random.default_rng(0)
    ends = range(START + STEP, START + WEEK + 1, STEP)
    with open_for_writing(config.database) as db:
        for monitor in register_monitors(db, config.monitors, fit_references(config), time.time):
            rates = rng.uniform(0.04, 0.06, len(ends)).tolist()
            store_history(monitor, {"all": dict(zip(ends, rates, strict=True))})


def charts_seconds(folder):
    config = load_config(folder / "config.toml")
    series = {"segment": "all", "quantifier": "auto", "class_name": "spam"}
    wanted = [Filter(monitor=each.name, **series) for each in config.monitors]
    with open_reader(folder / "config.toml") as reader:
        began = time.process_time()
        list(thinned_together(reader, wanted, BUCKETS))
        return time.process_time() - began


def script_seconds(session):
    metrics = session.send("Performance.getMetrics")["metrics"]
    return next(each["value"] for each in metrics if each["name"] == "TaskDuration")


def measure(url):
    (first, *again), _ = fetch_times(url, ["/api/v1/overview/charts"] * 6)
    yield "ms, the charts, made just after the start", 1000 * first
    yield "ms, the charts, shared", 1000 * statistics.median(again)
    for route in ("monitors", "overview"):
        seconds, _ = fetch_times(url, [f"/api/v1/{route}"] * 5)
        yield f"ms, GET /{route}", 1000 * statistics.median(seconds)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        yield (
            "ms, opening the page until its charts",
            page.evaluate(TIME_UNTIL, [None, None, "#tiles", "Peak"]),
        )
        session, asked = page.context.new_cdp_session(page), Counter()
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.on("request", lambda request: asked.update([request.url.partition("/v1/")[2]]))
        before = script_seconds(session)
        page.wait_for_timeout(1000 * WATCHED_SECONDS)
        polls = asked["monitors?"]
        for route, count in asked.items():
            yield f"requests for {route} in {WATCHED_SECONDS} s", count
        yield (
            "ms of the main thread's CPU, a poll",
            1000 * (script_seconds(session) - before) / polls,
        )


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "overview"
        fill(folder)
        print(
            f"{'ms of CPU, the charts, in this process':<44}{1000 * charts_seconds(folder):>9.1f}"
        )
        with daemon(folder) as url:
            for name, value in measure(url):
                print(f"{name:<44}{value:>9.1f}", flush=True)


if __name__ == "__main__":
    main()
