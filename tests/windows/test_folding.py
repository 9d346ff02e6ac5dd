"""Monitors that share a batch add up its events once, and get the panes that they would alone."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.events.batch import Batch, Categorical
from monitor.events.memo import Memo
from monitor.windows import accumulator
from monitor.windows.accumulator import PaneAccumulator
from monitor.windows.codec import encode
from monitor.windows.folding import fold

EVENTS = 60_000
START = 1_767_225_590_000_000  # Ten seconds before an hour ends.


def busy_batch(seconds=70, weighted=False, grouped=False):
    rng = np.random.default_rng(0)
    return Batch(
        times=START + rng.integers(seconds * 10**6, size=EVENTS),
        scores=rng.beta(0.4, 0.8, EVENTS).round(3),
        weights=rng.integers(1, 9, EVENTS) * 1.0 if weighted else None,
        segments={"region": Categorical(rng.integers(-1, 2, EVENTS), ["eu", "us"])},
        groups=Categorical(rng.integers(-1, 1, EVENTS), ["new"]) if grouped else None,
        labels=np.where(rng.random(EVENTS) < 0.01, rng.integers(2, size=EVENTS), -1),
    )


def panes(batch, step, weight_kind=None):
    filled = PaneAccumulator(step, weight_kind, 2)
    names = {field: [f"{field}={v}" for v in own.values] for field, own in batch.segments.items()}
    filled.add(batch, names, batch.groups.values if batch.groups else [])
    return {key: encode(pane) for key, pane in filled.panes().items()}


@pytest.fixture
def folds(monkeypatch):
    """Whether each attempt to fold did."""
    attempts = []

    def noting(*arguments):
        attempts.append((folded := fold(*arguments)) is not None)
        return folded

    monkeypatch.setattr(accumulator, "fold", noting)
    return attempts


@pytest.mark.parametrize("weight_kind", [None, "count", "sampling", "exposure"])
@pytest.mark.parametrize("grouped", [False, True])
def test_one_fold_gives_the_panes_of_every_step(folds, weight_kind, grouped):
    batch = busy_batch(weighted=weight_kind is not None, grouped=grouped)
    shared = replace(batch, memo=Memo())
    for step in (60, 300, 3_600):
        assert panes(shared, step, weight_kind) == panes(batch, step, weight_kind)
    assert folds == [True]


def test_another_unit_or_other_segments_get_a_fold_of_their_own(folds):
    batch, memo = busy_batch(), Memo()
    renamed = replace(batch, segments={"area": batch.segments["region"]})
    for own, step in ((batch, 60), (batch, 45), (renamed, 60), (replace(batch, segments={}), 60)):
        assert panes(replace(own, memo=memo), step) == panes(own, step)
    assert folds == [True] * 4


def test_scattered_events_are_not_folded(folds):
    batch = busy_batch(seconds=7_200)
    assert panes(replace(batch, memo=Memo()), 300) == panes(batch, 300)
    assert folds == [False]
