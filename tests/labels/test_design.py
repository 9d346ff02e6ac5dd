"""The candidates, the choice among them, and the chances that the weights rest on."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.estimation.recipe import ReferenceRows
from monitor.events.batch import Batch, Categorical
from monitor.labels import candidates
from monitor.labels.candidates import CandidateSampler
from monitor.labels.design import AuditDesign, chances, choose
from monitor.labels.risk import audit_calibration
from monitor.labels.strata import STRATA, stratum_of
from monitor.quantifiers.sample import as_matrix
from testkit.adaptive import draw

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
    sampler = CandidateSampler(HOUR, as_matrix(batches[0].scores).shape[1])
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
    assert all(200 < len(frame) < 350 for frame in whole.values())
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
    assert doubtful > 1.1 * np.mean(np.abs(batch.scores - 0.5) < 0.3)
    assert design.levels(pl.concat(sampled(batch).values())).min() > 0.15 * 400 / 4_000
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


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**16),
    classes=st.sampled_from([2, 3, 40]),
    count=st.sampled_from([150, 260, 3_000]),
    distinct_ids=st.sampled_from([30, 10**9]),
)
def test_any_split_of_any_events_gives_the_same_candidates(seed, classes, count, distinct_ids):
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet([0.1] * classes, count)
    ids = pl.Series(rng.integers(0, distinct_ids, count)).cast(pl.String)
    times, weights = rng.permutation(count) * 10**6, rng.choice([1.0, 7.0], count)
    batch = Batch(times, scores[:, 1] if classes == 2 else scores, weights, ids=ids)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(candidates, "_EVENTS_PER_PERIOD", 100)
        pieces = [batch.where(rows) for rows in np.array_split(rng.permutation(count), 4)]
        merged = sampled(pieces[0])[0]
        for piece in pieces[1:]:
            merged = candidates.lowest([sampled(piece)[0], merged])
        assert merged.equals(sampled(batch)[0])
        assert merged.equals(sampled(*pieces)[0])


def test_strata_are_permanent_and_take_any_score():
    scores = np.array([-0.0, 0.0, 1e-300, 1e-4, 0.1, 0.499, 0.5, 0.9, 1 - 1e-9, 1.0])
    assert stratum_of(scores).tolist() == [0, 0, 0, 13, 22, 29, 30, 37, 53, 59]
    assert stratum_of(as_matrix(scores)).tolist() == stratum_of(scores).tolist()
    assert stratum_of(np.array([[0.4, 0.4, 0.2], [0.01, 0.99, 0], [0, 0, 1]])).tolist() == [
        1,
        24,
        47,
    ]
    assert all(stratum_of(np.eye(classes)).max() < STRATA - 1 for classes in range(2, 70))


def rare_events(seed, count, prior=0.5):
    """A rate of 0.1% and an AUC of 0.98. An id is the event's true class and its number."""
    rng = np.random.default_rng(seed)
    found = draw(rng, count, 0.001, 2.9)
    odds = found.scores * [1 - prior, prior]
    ids = pl.select(pl.format("{} {}", pl.Series(found.truth), pl.int_range(count))).to_series()
    known = draw(rng, 4_000, 0.5, 2.9)
    reference = known.scores * [1 - prior, prior]
    return (
        odds / odds.sum(axis=1)[:, None],
        ids,
        reference / reference.sum(axis=1)[:, None],
        known.truth,
    )


@pytest.mark.parametrize(("prior", "rare"), [(0.5, 1), (0.001, 1), (0.5, 0)])
def test_an_audit_finds_a_rare_class_however_the_scores_are_calibrated(prior, rare):
    scores, ids, reference, labels = rare_events(0, 300_000, prior)
    if not rare:
        scores, reference, labels = scores[:, ::-1], reference[:, ::-1], 1 - labels
    periods = sampled(Batch(np.zeros(len(ids), dtype=np.int64), scores[:, 1], ids=ids)).values()
    calibration = audit_calibration(ReferenceRows(reference, labels, np.full(len(labels), "")))
    design, chosen = choose(periods, (), 2_000, 0, HOUR, calibration)
    assert chosen["id"].str.starts_with("1").sum() >= 20
    assert (1 / design.levels(chosen)).sum() == pytest.approx(len(ids), rel=0.1)
    _, fewer = choose(periods, (), 300, 0, HOUR, calibration)
    assert fewer.equals(chosen.head(300))


@pytest.mark.parametrize("budget", [40, 200, 1_000])
def test_an_export_is_exactly_the_events_whose_draw_is_below_their_level(monkeypatch, budget):
    batch = events(3_000, weighted=True)
    every = pl.concat(sampled(batch).values())
    monkeypatch.setattr(candidates, "_EVENTS_PER_PERIOD", 100)
    design, chosen = choose(sampled(batch).values(), (), budget, 600, 2 * HOUR)
    levels = AuditDesign.from_json(design.to_json()).levels(every)
    assert len(every) == len(batch)
    assert set(every.filter(pl.col("priority") * pl.col("weight") < levels)["id"]) == set(
        chosen["id"]
    )


def test_a_period_that_was_stored_full_without_strata_stays_a_uniform_sample(monkeypatch):
    early, late = events(1_500, 1), events(1_500, 1, seed=1)
    stored = sampled(early)[0].drop("stratum").sort("priority").head(101)
    uniform = sampled(early, late)[0].sort("priority")
    monkeypatch.setattr(candidates, "_EVENTS_PER_PERIOD", 100)
    merged = candidates.lowest(
        [candidates.from_bytes(candidates.to_bytes(stored)), sampled(late)[0]]
    )
    assert merged["id"].equals(uniform["id"].head(101))
    design, chosen = choose([merged], (), 500, 0, HOUR)
    assert design.levels(chosen) == pytest.approx(np.full(100, uniform["priority"][100]))


def test_a_design_from_before_strata_gives_the_levels_that_it_did():
    text = '{"since":0,"until":7200,"scale":2.0,"periods":{"0":[0.1,0.2,0.2]}}'
    scores = as_matrix(np.array([0.0, 0.1, 0.5, 0.5]))
    times = np.array([0, 0, 0, HOUR])
    rows = pl.DataFrame({"period": times, "time": times, "weight": np.ones(4), "scores": scores})
    assert AuditDesign.from_json(text).levels(rows) == pytest.approx([0.04, 0.16, 0.2, 0])
