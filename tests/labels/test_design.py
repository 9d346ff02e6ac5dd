"""The candidates, the choice among them, and the chances that the weights rest on."""

import numpy as np
import polars as pl
import pytest

from monitor.events.batch import Batch, Categorical
from monitor.labels import candidates
from monitor.labels.candidates import CandidateSampler
from monitor.labels.design import AuditDesign, chances, choose

HOUR = 3_600


def events(count, hours=2, seed=0, weighted=False):
    """The same events under ids that differ with the seed."""
    random = np.random.default_rng(0)
    return Batch(
        times=np.sort(random.integers(0, hours * HOUR, count)) * 1_000_000,
        scores=random.beta(0.3, 1.5, count),
        weights=random.uniform(1, 20, count) if weighted else None,
        segments={"region": Categorical(random.integers(-1, 1, count), ["eu"])},
        ids=pl.Series([f"{seed}-{index}" for index in range(count)]),
    )


def sampled(*batches):
    sampler = CandidateSampler(HOUR, 2)
    for batch in batches:
        sampler.add(batch, {"region": ["region=eu"]}, [])
    return sampler.periods()


@pytest.fixture
def small_cap(monkeypatch):
    monkeypatch.setattr(candidates, "_EVENTS_PER_PERIOD", 100)


@pytest.mark.parametrize("weighted", [False, True])
def test_candidates_are_bounded_and_do_not_depend_on_order_or_batching(small_cap, weighted):
    batch = events(5_000, weighted=weighted)
    piece_of = np.random.default_rng(1).integers(0, 30, len(batch))
    pieces = [batch.where(piece_of == piece) for piece in range(30)]
    whole, accumulated = sampled(batch), sampled(*pieces)
    assert [len(frame) for frame in whole.values()] == [101, 101]
    for start, frame in whole.items():
        blobs = [candidates.to_bytes(sampled(piece)[start]) for piece in pieces]
        assert frame.equals(candidates.lowest(map(candidates.from_bytes, blobs)))
        assert frame.equals(accumulated[start])
    assert {tuple(names) for names in whole[0]["segments"]} == {("all",), ("all", "region=eu")}


def test_events_without_an_id_with_a_label_or_seen_twice():
    batch = Batch(
        times=np.array([4, 3, 2, 1]) * 1_000_000,
        scores=np.full(4, 0.5),
        ids=pl.Series(["a", None, "b", "a"]),
        labels=np.array([-1, -1, 1, -1]),
    )
    assert sampled(batch)[0].select("id", "time").rows() == [("a", 1)]


def test_budget_goes_to_doubtful_events_but_leaves_none_without_a_chance():
    batch = events(4_000)
    design, chosen = choose(sampled(batch).values(), set(), 400, 0, 2 * HOUR)
    assert len(chosen) == 400
    doubtful = np.mean(np.abs(chosen["scores"].to_numpy()[:, 1] - 0.5) < 0.3)
    assert doubtful > 1.3 * np.mean(np.abs(batch.scores - 0.5) < 0.3)
    assert design.levels(pl.concat(sampled(batch).values())).min() > 0.25 * 400 / 4_000
    stored = AuditDesign.from_json(design.to_json())
    assert stored.levels(chosen).tolist() == design.levels(chosen).tolist()


def test_weights_stay_unbiased_across_overlapping_and_partly_filled_exports(small_cap):
    # (events read by then, budget, since, share filled in)
    plan = [(500, 60, 0, 0.5), (900, 40, 0, 0.0), (900, 70, HOUR // 2, 1.0)]
    totals = []
    for seed in range(80):
        batch, designs, labelled, taken = events(900, 2, seed, weighted=True), [], [], set()
        for index, (read, budget, since, share) in enumerate(plan):
            seen = batch.where(np.arange(len(batch)) < read)
            until = int(seen.times.max()) // 1_000_000 + 1
            design, chosen = choose(sampled(seen).values(), taken, budget, since, until)
            assert taken.isdisjoint(chosen["id"].to_list())
            taken.update(chosen["id"].to_list())
            designs.append(design)
            labelled.append(chosen.sample(fraction=share, seed=seed).with_columns(export=index))
        rows = pl.concat(labelled)
        weights = rows["weight"].to_numpy() / chances(designs, [each[3] for each in plan], rows)
        totals.append(split_totals(rows["time"].to_numpy(), rows["scores"].arr.last(), weights))
    truth = split_totals(batch.times // 1_000_000, batch.scores, batch.weights)
    assert np.mean(totals, axis=0) == pytest.approx(truth, rel=0.08)


def split_totals(times, scores, weights):
    low = np.asarray(scores) < 0.05
    return [*np.bincount(times // HOUR, weights), weights[low].sum(), weights[~low].sum()]


def test_second_export_goes_first_to_what_the_first_did_not_reach():
    periods = sampled(events(3_000))
    _, first = choose(periods.values(), set(), 100, 0, HOUR)
    _, second = choose(periods.values(), set(first["id"]), 80, 0, 2 * HOUR)
    assert (second["time"] >= HOUR).all()


def test_late_event_has_a_chance_though_an_earlier_export_covered_its_time():
    early, late = events(200, 1), events(200, 1, seed=1)
    first, chosen = choose(sampled(early).values(), set(), 150, 0, HOUR)
    second, rows = choose(sampled(early, late).values(), set(chosen["id"]), 20, 0, HOUR)
    assert (chances([first, second], [0.0, 1.0], rows.with_columns(export=1)) > 0).all()
