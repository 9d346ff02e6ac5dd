"""What every detector in the registry must do, inside the `change` rule."""

import numpy as np
import pytest

from monitor.alerts.detectors.registry import DETECTORS
from testkit.project import START, make_events
from tests.alerts.feeding import draw, fired, levels, pane, run_change

pytestmark = pytest.mark.parametrize("detector", DETECTORS)


@pytest.mark.parametrize(("rate", "verb"), [(0.3, "rose"), (0.1, "fell")])
def test_a_plain_step_fires_once_with_its_direction_and_size(detector, rate, verb):
    start, end = run_change(draw(levels((0.2, 120), (rate, 35), (0.2, 20))), detector=detector)
    assert start.at > 120 and verb in start.message
    assert start.details["after"] == pytest.approx(rate, abs=0.04)
    assert end.at > 155 and "back" in end.message


def test_it_fires_again_after_an_alert_has_ended(detector):
    panes = draw(levels((0.1, 120), (0.2, 35), (0.1, 100), (0.2, 35)))
    first, second = fired(run_change(panes, detector=detector))
    assert 120 < first <= 155 and second > 255


def test_a_calm_stream_raises_no_alarm(detector):
    assert run_change(draw(np.full(600, 0.1)), detector=detector, min_change=0) == []


def test_one_nan_does_not_blind_it(detector):
    panes = draw(levels((0.1, 120), (0.2, 40)))
    panes[80] = pane(float("nan"))
    assert 120 < fired(run_change(panes, 100, detector=detector))[0] < 145


def test_it_sees_a_tiny_rate_move(detector):
    panes = draw(levels((0.001, 120), (0.0014, 35)), events=100_000)
    (alarm,) = fired(run_change(panes, detector=detector))
    assert alarm > 120


def test_it_remembers_only_what_is_stored(detector):
    panes = draw(levels((0.1, 440), (0.13, 40)))
    whole = run_change(panes, detector=detector)
    assert fired(whole)
    assert run_change(panes, 221, detector=detector) == whole


def test_a_toml_file_selects_it(detector, project):
    project.configure(tables=f'[[monitor.alert]]\nkind = "change"\ndetector = "{detector}"')
    project.append(make_events(16_000, 80 * 300, 0.1))
    project.append(make_events(6000, 30 * 300, 0.7, START + 80 * 300))
    project.run_once()
    (alert,) = project.query("SELECT message FROM alerts")
    assert "rose" in alert["message"]
