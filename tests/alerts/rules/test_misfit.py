from dataclasses import replace

from tests.alerts.feeding import CONTEXT, configured, fired, run_windows, window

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
