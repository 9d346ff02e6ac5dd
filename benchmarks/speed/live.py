"""The running daemon: an evaluation's cost, scrapes meanwhile, and idling."""

import re
import threading
import time
from statistics import median

import numpy as np
import psutil

from benchmarks.speed.loads import draw_events, evenly, new_project
from testkit.project import START, wait_for

EVALUATION = re.compile(r"estimated [1-9]\d* windows in ([\d.]+) s")
STEPS = 8


def append(project, rng, first, seconds, count, segments):
    with (project.folder / "events/events.jsonl").open("ab") as file:
        draw_events(rng, evenly(first, seconds, count), segments).write_ndjson(file)


def step_costs(folder, panes, step, segments, history):
    """Seconds for each scheduled evaluation that takes in one new pane, and for each scrape."""
    window = f'size = "{panes * step}s", step = "{step}s", lateness = "0s"'
    project, rng = new_project(folder, window=window, schedule="4s"), np.random.default_rng(0)
    per_pane = 100 * segments
    append(project, rng, START, history * step, history * per_pane, segments)
    project.command("run", "--once", check=True)
    scrapes, done = [], threading.Event()
    with project.daemon("run", "--verbose") as daemon:

        def scrape():
            while not done.wait(0.25):
                began = time.perf_counter()
                daemon.get("/metrics")
                scrapes.append(time.perf_counter() - began)

        scraper = threading.Thread(target=scrape)
        scraper.start()
        time.sleep(2)
        for index in range(STEPS):
            seen = daemon.log.count("windows in")
            wait_for(lambda seen=seen: daemon.log.count("windows in") > seen)
            append(project, rng, START + (history + index) * step, step, per_pane, segments)
        wait_for(lambda: len(EVALUATION.findall(daemon.log)) >= STEPS)
        done.set()
        scraper.join()
        return [float(seconds) for seconds in EVALUATION.findall(daemon.log)], scrapes


def thousand_segments(folder):
    # Fifty panes, so that the change detectors have finished warming up.
    costs, scrapes = step_costs(folder, panes=12, step=300, segments=1000, history=50)
    print(
        f"Evaluating 1,000 segments: median {median(costs):.2f} s, longest {max(costs):.2f} s. "
        f"Longest of {len(scrapes)} scrapes meanwhile: {max(scrapes):.3f} s"
    )


def window_lengths(folder):
    short, long = (step_costs(folder / str(n), n, 60, 10, history=1500)[0] for n in (12, 1440))
    print(
        f"A step of 1,440 panes: median {1000 * median(long):.0f} ms (the first after a start "
        f"{1000 * long[0]:.0f} ms). Of 12: {1000 * median(short):.0f} ms. "
        f"Ratio {median(long) / median(short):.2f}"
    )


def idle(folder, seconds=45):
    project = new_project(folder, schedule="15s")
    append(project, np.random.default_rng(0), START, 7200, 100_000, 10)
    with project.daemon() as daemon:
        wait_for(lambda: daemon.metric("prevmon_window_events"))
        time.sleep(3)
        process = psutil.Process(daemon.process.pid)
        before = sum(process.cpu_times()[:2])
        time.sleep(seconds)
        print(f"Idle: {(sum(process.cpu_times()[:2]) - before) / seconds:.2%} of a core")
