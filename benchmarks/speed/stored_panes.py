"""EMQ on a window of a million events: ours from stored panes, QuaPy's from the raw scores."""

import sys
import timeit

import numpy as np

from benchmarks import peers
from benchmarks.speed.loads import draw_events, evenly, new_project
from monitor.config.loading import load_config
from monitor.engine.recipes import fit_reference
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
    recipe = fit_reference(config.monitors[0])
    peer = peers.fit("QuaPy", "emq", recipe.rows.scores, recipe.rows.labels)
    scores = as_matrix(events["score"].to_numpy())
    with open_for_reading(config.database) as database:

        def ours():
            """Reads and merges the twelve panes each time, and makes the interval too."""
            with database.read() as connection:
                stored = panes.load(connection, 1, [("all", START, START + 3600)])
                window = merge(pane for _, _, pane in stored)
            samples = list(window.samples().values())
            return recipe.quantifier("emq", "").estimate_samples(samples, 0.95)[0].prevalence

        if abs(ours() - peer(scores)).max() > 0.002:
            sys.exit("the two estimates differ")
        our_seconds = np.median(timeit.repeat(ours, number=1, repeat=50))
    peer_seconds = np.median(timeit.repeat(lambda: peer(scores), number=1, repeat=5))
    print(
        f"EMQ on a million events: {1000 * our_seconds:.1f} ms, "
        f"QuaPy {1000 * peer_seconds:.0f} ms. {peer_seconds / our_seconds:.0f} times as fast"
    )
