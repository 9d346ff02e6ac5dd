"""The status page's speed in Chromium, with 1,000 segments and a year of windows every 5 minutes.

    python -m benchmarks.page [--database URL]

The rows are synthetic and go straight into the table; the server is a real `prevmon run`.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.api import START, STEP, daemon, fetch_times, filled
from testkit.stored_history import store_history

YEAR, ROUNDS, WATCHED_SECONDS = 365 * 288, 5, 40
SERIES = "monitor=mail&quantifier=auto&class=spam"
WATCH_TASKS = """
window.tasks = [];
new PerformanceObserver((list) => tasks.push(...list.getEntries().map((task) => task.duration)))
  .observe({ type: "longtask", buffered: true });
"""
# Milliseconds from setting a control, or from opening the page, to the frame that has the text.
TIME_UNTIL = """async ([control, value, where, text]) => {
  const began = control ? performance.now() : 0;
  const node = control && document.querySelector(control);
  if (node && value == null) node.click();
  else if (node) {
    node.value = value;
    for (const kind of ["input", "change"]) node.dispatchEvent(new Event(kind));
  }
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  do {
    await frame();
    if (performance.now() - began > 60000) throw new Error(`${where} never said ${text}`);
  } while (!document.querySelector(where).textContent.includes(text));
  await frame();
  return performance.now() - began;
}"""
STEPS = {
    "first figures and chart": (None, None, "#history-note", "A point every"),
    "choosing a segment": ("#segment", "region=r1", "#sentence", "region=r1 "),
    "choosing a class": ("#class", "ham", "#segments-title", "ham"),
    "searching": ("#search", "r999", "#states", "All 1Current"),
    "clearing the search": ("#search", "", "#states", "All 1,000"),
    "choosing the whole year": ("#ranges [value=All]", None, "#history-note", f"Of {YEAR:,}"),
    "zooming in to half of it": ("#zoom [value=in]", None, "#history-note", "Zoomed"),
}


def fill(monitor):
    """Two series have a year. Of the other segments 50 are too small, and 200 have stopped."""
    rng = np.random.default_rng(0)

    def rates(last, count):
        ends = range(START + STEP * (last - count + 1), START + STEP * last + 1, STEP)
        return dict(zip(ends, rng.uniform(0.04, 0.06, count).tolist(), strict=True))

    stored = {"all": rates(YEAR, YEAR), "region=r1": rates(YEAR, YEAR)}
    for number in range(2, 1000):
        if number < 52:  # with more windows than are searched for an estimate
            series = dict.fromkeys(rates(YEAR, 6000))
        elif number < 252:  # its last windows have too few events
            last = int(rng.integers(100, YEAR - 100))
            series = rates(last, 24) | dict.fromkeys(rates(last, 6))
        else:
            series = rates(YEAR, 24)
        stored[f"region=r{number}"] = series
    store_history(monitor, stored)


def poll_bytes(page):
    """What each of the page's own polls transfers. After an evaluation, it loads every card."""
    page.evaluate("performance.clearResourceTimings()")
    time.sleep(WATCHED_SECONDS)
    polls = []
    for name, size in page.evaluate(
        "performance.getEntriesByType('resource').map((each) => [each.name, each.transferSize])"
    ):
        if "/monitors" in name:
            polls.append([])
        if polls:
            polls[-1].append(size)
    return [sum(sizes) for sizes in polls[1:-1]]  # the first and the last may be incomplete


def measure(url):
    found = defaultdict(list)
    for name, path in ("the segments", "segments"), ("a thinned year", "series"):
        seconds, _ = fetch_times(url, [f"/api/v1/{path}?{SERIES}"] * ROUNDS)
        found[f"ms, the API: {name}"] = [1000 * each for each in seconds]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for number in range(ROUNDS):
            page = browser.new_page()
            page.add_init_script(WATCH_TASKS)
            page.goto(f"{url}/#monitor=mail")
            for name, step in STEPS.items():
                found[f"ms, {name}"].append(page.evaluate(TIME_UNTIL, step))
            if number == ROUNDS - 1:
                page.get_by_role("button", name="Reset").click()
                polls = poll_bytes(page)
            found["ms, the main thread's longest task (0: under 50)"].append(
                page.evaluate("Math.max(0, ...tasks)")
            )
            page.close()
    found["kB, a poll"] = [size / 1000 for size in polls]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--database", default="sqlite:///prevalence.db", help="an empty one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "page"
        with filled(folder, arguments.database, 1, 0) as (_, monitor):
            fill(monitor)
        config = folder / "config.toml"
        config.write_text(config.read_text().replace('schedule = "1s"', 'schedule = "10s"'))
        with daemon(folder) as url:
            found = measure(url)
    print(f"{'':<56}{'best':>9}{'median':>9}{'worst':>9}")
    for name, values in found.items():
        figures = min(values), statistics.median(values), max(values)
        print(f"{name:<56}" + "".join(f"{figure:>9.1f}" for figure in figures))


if __name__ == "__main__":
    main()
