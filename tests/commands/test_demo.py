"""The demo's quantifiers on the demo's traffic."""

from pathlib import Path

import pytest

from monitor.commands.demo.traffic import HOUR, Traffic
from monitor.config.loading import load_config
from monitor.quantifiers.registry import build

CONFIG = Path(__file__).parents[2] / "config.toml"
CALM_HOURS = range(0, 10 * HOUR, HOUR)


@pytest.fixture(scope="module")
def traffic():
    return Traffic.train(0)


def estimates(traffic, quantifier):
    reference = traffic.reference()
    quantifier.fit(reference["score"].to_numpy(), reference["label"].to_numpy())
    hours = (traffic.events(start, start + HOUR) for start in CALM_HOURS)
    return [quantifier.estimate(events["score"].to_numpy()) for events in hours]


def test_emq_with_bcts_says_that_its_calibration_is_poor(traffic):
    for estimate in estimates(traffic, build("emq", {"calib_function": "bcts"})):
        assert estimate.prevalence[1] == estimate.upper[1]
        assert "calibration is poor" in estimate.note


def test_the_second_method_is_near_the_script_and_off_its_bounds(traffic):
    second = load_config(CONFIG).monitors[0].quantifiers[1]
    for estimate in estimates(traffic, build(second.method, second.parameters)):
        assert estimate.lower[1] < estimate.prevalence[1] < estimate.upper[1]
        assert estimate.prevalence[1] == pytest.approx(traffic.scripted_rate(0, HOUR), abs=0.015)
