"""The demo's traffic, its quantifiers and its audit."""

import re
from pathlib import Path

import polars as pl
import pytest

from monitor.commands.demo.comparison import drift_table
from monitor.commands.demo.digits import Scans
from monitor.commands.demo.files import DemoFiles, demo_config, monitor_of
from monitor.commands.demo.reviewer import answer_audit
from monitor.commands.demo.tour import with_review_page
from monitor.commands.demo.traffic import HOUR, Traffic
from monitor.config.loading import load_config
from monitor.config.root import ServerConfig
from monitor.engine.once import run_once
from monitor.engine.references import fit_references
from monitor.engine.registration import register_monitors
from monitor.engine.review import waiting_events
from monitor.quantifiers.registry import build
from monitor.store.database import open_for_reading, open_for_writing
from testkit.project import START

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


def test_labels_put_the_drifting_classifier_right_and_leave_scans_to_review(tmp_path):
    config, now = demo_config(tmp_path / "config.toml"), START + Scans.backfill + 60
    audited = monitor_of(config, tmp_path / "demo/scans", Scans)
    config = config.model_copy(update={"monitors": (audited,)})
    (tmp_path / "demo").mkdir()
    files = DemoFiles(tmp_path / "demo/scans", Scans, now)
    files.append_until(now)
    run_once(config, lambda: now)

    def newest():
        with open_for_reading(config.database) as database:
            table = drift_table(database, audited, files.stream, now)
        line = [line for line in table.splitlines() if line.startswith("20")][-1]
        return *(float(share) for share in re.findall(r"([\d.]+)%", line)), line.split()[-1]

    scripted, naive, _, _, upper, basis = newest()
    assert (naive < upper < scripted, basis) == (True, "hedged")
    answer_audit(config, audited, files.stream, lambda: now)
    scripted, naive, estimate, _, _, basis = newest()
    assert basis == "labels"
    assert abs(estimate - scripted) < abs(naive - scripted) / 2
    with open_for_writing(config.database) as database:
        (monitor,) = register_monitors(database, [audited], fit_references(config), lambda: now)
        (event,) = waiting_events(monitor, 1, now)
    assert event.time >= now - HOUR - 60
    assert "█" in event.fields["scan"]


def test_scans_do_not_depend_on_how_they_are_batched():
    scans = Scans.train(START)
    seconds = [scans.events(second, second + 1) for second in range(START, START + 20)]
    assert pl.concat(seconds).equals(scans.events(START, START + 20))


def test_each_run_has_a_new_write_token_and_the_users_own_is_not_shown():
    (first, link), (second, _) = (with_review_page(ServerConfig()) for _ in range(2))
    assert first.write_token != second.write_token
    assert link.endswith(f"/review#token={first.write_token.get_secret_value()}")
    own = ServerConfig(write_token="mine")
    assert with_review_page(own) == (own, "http://127.0.0.1:9753/review")
