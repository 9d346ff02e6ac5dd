"""The life cycle, on windows without panes. tests/engine/test_misfit_alert.py has the error."""

from dataclasses import replace

from monitor.alerts.inputs import FinalSpan
from monitor.quantifiers.sample import RESHAPED, Basis
from tests.alerts.feeding import CONTEXT, build, configured, fired, run_windows, timeline, window

MISFIT = configured("misfit")
BAD = window(pvalue=1e-9, misfit=0.2)


def test_a_lasting_misfit_fires_and_points_to_the_audit():
    start, end = run_windows(MISFIT, [BAD] * 4 + [window(), BAD] + [window()] * 3)
    assert (start.at, start.series, end.at) == (3, ("all", ""), 9)
    assert "prevmon audit export" in start.message and "20.0%" in start.message


def test_one_odd_pane_in_a_sliding_window_is_no_lasting_misfit():
    sliding = replace(CONTEXT, size=12)
    assert run_windows(MISFIT, [BAD] * 12 + [window()], context=sliding) == []
    assert fired(run_windows(MISFIT, [BAD] * 13, context=sliding)) == [13]


def test_a_certain_but_tiny_misfit_does_not_fire():
    assert run_windows(MISFIT, [window(pvalue=0.0, misfit=0.01)] * 20) == []


def test_no_fit_check_is_no_misfit():
    assert run_windows(MISFIT, [window(pvalue=None, misfit=None)] * 20) == []


def test_it_resolves_as_soon_as_labels_take_over_and_returns_when_they_lapse():
    labelled = replace(BAD, basis=Basis.LABELS)
    notices = run_windows(MISFIT, [BAD] * 4 + [labelled] * 5 + [BAD] * 3, every=1)
    assert timeline(notices) == [(3, True), (5, False), (12, True)]
    assert notices[1].message.startswith("Labels have taken over")


def test_labels_from_before_the_scores_changed_do_not_silence_it():
    fresh = replace(BAD, basis=Basis.LABELS)
    outdated = replace(fresh, note=f"Mind this. {RESHAPED}")
    notices = run_windows(MISFIT, [BAD] * 3 + [outdated] * 6 + [fresh], every=1)
    assert timeline(notices) == [(3, True), (4, False), (7, True), (10, False)]
    assert "older than this change" in notices[2].message


def test_a_written_min_misfit_has_the_digest_that_it_always_had():
    assert configured("misfit", min_misfit=0.05).digest() == MISFIT.digest()
    assert configured("misfit", min_error=0.5).digest() != MISFIT.digest()


def test_an_alert_that_an_earlier_release_stored_goes_on_and_can_be_handed_over():
    breach = '{"side":"above","since":1,"seen_at":3,"windows":3,"firing":true}'
    rule = build(MISFIT, {("all", 0): f'{{"breaches":{{"0":{breach}}}}}'})
    windows = {4: {"all": BAD}, 5: {"all": replace(BAD, basis=Basis.LABELS)}}
    assert timeline(rule.advance(FinalSpan(5, {}, windows))) == [(5, False)]
