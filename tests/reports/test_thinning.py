"""Thinning, against the windows that it was given."""

import tracemalloc
from itertools import pairwise
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.reports import thinning
from monitor.reports.thinning import thin

STEP = 60
SHARES = st.integers(0, 20).map(lambda number: number / 20)
ESTIMATED = st.tuples(
    SHARES,
    SHARES,
    st.sampled_from([None, 0.5, 1e-9]),
    st.sampled_from([None, "labels", "label_shift", "hedged"]),
)
SLOTS = st.lists(
    st.none() | st.just((None, 0.5, None, None)) | ESTIMATED | ESTIMATED, min_size=20, max_size=60
)


@settings(max_examples=100)
@given(SLOTS, st.integers(1, 25), st.integers(1, 70))
def test_nothing_is_hidden_and_nothing_invented(slots, width, chunk):
    windows = {(at - 9) * STEP: slot for at, slot in enumerate(slots) if slot}
    outlines, bucket = [(end, *slot) for end, slot in windows.items()], width * STEP
    with patch.object(thinning, "_CHUNK", chunk):
        thinned = thin(outlines, STEP, bucket)
    assert thinned.windows == len(windows)
    if not windows:
        assert not thinned.kept
        return
    kept = list(thinned.kept)
    assert kept == sorted(windows.keys() & kept)
    assert (kept[0], kept[-1]) == (min(windows), max(windows))
    if width == 1:
        assert kept == list(windows)

    def summary(ends):
        rates, naive, pvalues, bases = zip(*(windows[end] for end in ends), strict=True)
        known = [rate for rate in rates if rate is not None] or [None]
        failed = any(p == 1e-9 and b != "labels" for p, b in zip(pvalues, bases, strict=True))
        return min(known), max(known), min(naive), max(naive), failed, None in rates

    for number in {end // bucket for end in windows}:
        ours = [end for end in kept if end // bucket == number]
        assert len(ours) <= 10
        assert summary(ours) == summary(end for end in windows if end // bucket == number)

    def kind(end):
        return "gap" if end not in windows or windows[end][0] is None else windows[end][3]

    for before, end in pairwise(kept):
        assert thinned.kept[end] == ("gap" in map(kind, range(before + STEP, end, STEP)))
    for name in ("gap", "labels", "label_shift", "hedged"):
        real = {end for end in range(kept[0], kept[-1] + 1, STEP) if kind(end) == name}
        runs = thinned.stretches.by_kind.get(name, [])
        covered = {end for first, last in runs for end in range(first, last + 1, STEP)}
        assert real <= covered
        assert {end for run in runs for end in run} <= real
        assert {end // bucket for end in covered} == {end // bucket for end in real}


def test_memory_does_not_grow_with_the_windows():
    def peak(count):
        outlines = ((at * STEP, at % 7 / 7, 0.5, 0.5, "hedged") for at in range(count) if at % 9)
        tracemalloc.start()
        with patch.object(thinning, "_CHUNK", 500):
            thin(outlines, STEP, count * STEP // 10)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(50_000) < 2 * peak(5_000)
