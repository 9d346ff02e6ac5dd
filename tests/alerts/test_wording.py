"""Alerts say what the estimate that they quote rests on, and do not contradict it."""

import pytest

from monitor.quantifiers.sample import Basis
from tests.alerts.feeding import configured, draw, levels, run_change, run_windows, window

THRESHOLD = configured("threshold", above=0.2)
PHRASES = {
    Basis.LABELS: "rests on labels",
    Basis.LABEL_SHIFT: "assuming that each class scores as in the reference",
    Basis.HEDGED: "is hedged",
}
each_basis = pytest.mark.parametrize("basis", [*Basis, None])


def bases_named(notice):
    return [basis for basis, phrase in PHRASES.items() if phrase in notice.message]


@each_basis
def test_a_threshold_names_the_basis_and_gives_the_note(basis):
    windows = [window(rate, basis=basis, note="Mind this") for rate in (0.3, 0.1, 0.1)]
    start, end = run_windows(THRESHOLD, windows)
    assert bases_named(start) == bases_named(end) == ([basis] if basis else [])
    assert start.details.get("basis") == basis
    assert ". Mind this. " in start.message and end.message.endswith(". Mind this.")
    assert ("The fit is sound" in start.message) == (basis is not Basis.HEDGED)


@each_basis
def test_a_change_says_when_its_move_has_another_basis_than_its_window(basis):
    latest = window(0.18, margin=0.1, basis=basis)
    start, *_ = run_change(draw(levels((0.1, 45), (0.25, 5))), latest=latest)
    assert bases_named(start) == ([basis] if basis else [])
    assert start.details.get("basis") == basis
    assert ("from the scores alone" in start.message) == (basis in (Basis.LABELS, Basis.HEDGED))


@each_basis
def test_a_failed_fit_casts_doubt_only_where_nothing_allows_for_it(basis):
    windows = [window(0.3, pvalue=1e-9, misfit=0.2, basis=basis)] * 3
    misfits, (high,) = (run_windows(rule, windows) for rule in (configured("misfit"), THRESHOLD))
    assert len(misfits) == (basis is not Basis.LABELS)
    for misfit in misfits:
        assert misfit.details.get("basis") == basis and "prevmon audit" in misfit.message
        assert ("may be wrong" in misfit.message) == (basis is not Basis.HEDGED)
    assert ("rather than the rate" in high.message) == (basis is not Basis.LABELS)


def test_a_hedged_window_that_fits_by_itself_says_where_the_misfit_is():
    (start,) = run_windows(THRESHOLD, [window(0.3, basis=Basis.HEDGED)])
    assert "earlier windows or other segments" in start.message and "passes" not in start.message
