"""Keys, and the records that labels are joined to."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.events.batch import Batch, Categorical
from monitor.labels.join_records import JoinRecords, RunLayout, page_numbers
from monitor.labels.keys import id_keys


def test_keys_never_change_as_they_are_stored():
    assert id_keys(["a", "order-5521", "Zürich 1234567890"]).tolist() == [
        4490210150949542640,
        -423192722900800782,
        -6620958704889319182,
    ]


@given(
    st.lists(st.text(min_size=1, max_size=40).filter(lambda s: not s.endswith(".0")), unique=True)
)
def test_a_key_depends_on_the_whole_id_and_not_on_its_neighbours(ids):
    keys = id_keys(ids).tolist()
    assert keys == [id_keys([each])[0] for each in ids]
    assert len(set(keys)) == len(ids)


def test_a_whole_number_that_gained_a_decimal_keeps_its_key():
    assert id_keys(["7.0", "v7.0"]).tolist()[0] == id_keys(["7"])[0]
    assert id_keys(["v7.0"])[0] != id_keys(["v7"])[0]


def records(count, classes, seed=0, segments=2):
    rng = np.random.default_rng(seed)
    scores = rng.dirichlet(np.full(classes, 0.3), count)
    scores[0] = np.eye(classes)[1]
    fields = {f"f{i}": Categorical(rng.integers(-1, 3, count), "abc") for i in range(segments)}
    batch = Batch(
        rng.integers(0, 10**6, count) * 10**6,
        scores[:, 1] if classes == 2 else scores,
        weights=rng.uniform(1, 9, count) if seed else None,
        segments=fields,
        ids=pl.Series([f"{seed}-{index}" for index in range(count)]),
    )
    names = {field: [f"{field}={value}" for value in "abc"] for field in fields}
    return batch, scores, JoinRecords.of(batch, names, [])


@pytest.mark.parametrize(("classes", "error"), [(2, 1e-15), (10, 1e-4), (28, 0.02)])
def test_every_event_is_found_on_its_page_of_a_merged_run(classes, error):
    pieces = [records(3_000, classes), records(500, classes, seed=1, segments=1)]
    layout, pages = JoinRecords.joined([piece[2] for piece in pieces]).as_run()
    layout, pages = RunLayout.from_json(layout.to_json()), dict(pages)
    assert len(pages) > 1
    assert layout.dtype.itemsize <= 52
    for batch, scores, own in pieces:
        for row in range(0, len(batch), 97):
            key = own.keys[row : row + 1]
            page = pages[int(page_numbers(key, layout.page_bits)[0])]
            [event] = layout.read([page]).find(key).values()
            assert event.time == batch.times[row] // 10**6
            assert event.weight == (1 if batch.weights is None else batch.weights[row])
            assert event.scores == pytest.approx(scores[row], abs=error if row else 0)
            named = [
                f"{f}={'abc'[c.codes[row]]}" for f, c in batch.segments.items() if c.codes[row] >= 0
            ]
            assert event.segments == ["all", *named]
