"""EMQ on a window of a million events, ours against QuaPy's.

The like-for-like ratio gives both the raw scores. The other gives ours the stored panes, so it
leaves out the work that ingest did to make them.
"""

import sys
import timeit

import numpy as np

from benchmarks import peers
from benchmarks.speed.loads import draw_events, evenly, new_project
from monitor.config.loading import load_config
from monitor.engine.references import fit_by_class
from monitor.quantifiers.sample import as_matrix
from monitor.store import panes
from monitor.store.database import open_for_reading
from monitor.windows.pane import merge
from testkit.project import START


def emq(folder):
    project = new_project(folder, tables='[[monitor.quantifier]]\nmethod = "emq"')
    events = draw_events(np.random.default_rng(0), evenly(START, 3600, 1_000_000))
    events.write_parquet(folder / "events/events.parquet")
    project.run_once()
    config = load_config(project.config)
    (recipe,) = fit_by_class(config.monitors[0])
    peer = peers.fit("QuaPy", "emq", recipe.rows.scores, recipe.rows.labels)
    ours_on_scores = peers.fit("ours", "emq", recipe.rows.scores, recipe.rows.labels)
    scores = as_matrix(events["score"].to_numpy())
    with open_for_reading(config.database) as database:

        def ours_on_panes():
            """Reads and merges the twelve panes each time, and makes the interval too."""
            with database.read() as connection:
                stored = panes.load(connection, 1, [("all", START, START + 3600)])
                window = merge(pane for _, _, pane in stored)
            samples = list(window.samples().values())
            return recipe.quantifier("emq", "").estimate_samples(samples, 0.95)[0].prevalence

        if abs([ours_on_panes(), ours_on_scores(scores)] - peer(scores)).max() > 0.002:
            sys.exit("the estimates differ")
        on_panes = milliseconds(ours_on_panes, repeat=50)
    on_scores = milliseconds(lambda: ours_on_scores(scores), repeat=9)
    theirs = milliseconds(lambda: peer(scores), repeat=9)
    print(f"EMQ on a million events. QuaPy from the raw scores: {theirs:.0f} ms")
    print(f"Ours from the same scores: {on_scores:.1f} ms, {theirs / on_scores:.1f} times as fast")
    print(f"Ours from stored panes: {on_panes:.1f} ms, {theirs / on_panes:.0f} times as fast")


def milliseconds(work, repeat):
    return 1000 * np.median(timeit.repeat(work, number=1, repeat=repeat))
