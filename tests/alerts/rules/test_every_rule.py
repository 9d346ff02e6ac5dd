"""What every rule in the registry must do, on a stream in which many things go wrong."""

import math
import re
import tomllib
from collections import defaultdict
from pkgutil import resolve_name

import pytest
from pydantic import create_model
from typer.testing import CliRunner

from monitor.alerts.inputs import ACCEPTED, Arrivals, FinalSpan
from monitor.alerts.rules.base import Rule
from monitor.alerts.rules.registry import RULES
from monitor.cli.main import app
from monitor.config.loading import load_config
from monitor.engine.alerting_inputs import read_spans, rule_context
from monitor.errors import UserError
from monitor.store.tables import alerts
from testkit.extending import example_keys
from testkit.project import START, Project, make_events
from tests.alerts.feeding import build, changes, configured
from tests.serve.served import serving

pytestmark = pytest.mark.parametrize("kind", RULES)

STEP, CALM_STEPS = 300, 55
TEXTS = ("basis", "cause")
TROUBLES = [
    *["none"] * CALM_STEPS,
    *["campaign"] * 6 + ["none"] * 10,
    *["drifted classifier"] * 6 + ["none"] * 10,
    *["little traffic"] * 6 + ["none"] * 10,
    *["rejects"] * 6 + ["none"] * 10,
    *["silence"] * 6 + ["none"] * 10,
    *["campaign"] * 6,
    *["events without a final pane"] * 60,
]
"""One for each step. A rule that looks for something else needs that added."""


def events_of(index, trouble):
    count = {"little traffic": 70, "silence": 0, "events without a final pane": 0}.get(trouble, 600)
    rate = 0.7 if trouble == "campaign" else 0.1
    events = make_events(count, STEP, rate, START + index * STEP, seed=index)
    if trouble == "drifted classifier":
        return [event | {"score": 0.4 + event["score"] / 5} for event in events]
    return events


def arrivals():
    accepted = rejected = 0
    for index, trouble in enumerate(TROUBLES):
        now = START + (index + 1) * STEP
        if trouble != "silence":
            accepted, last_event_at = accepted + 600, now
        rejected += 400 * (trouble == "rejects")
        totals = {"file": {ACCEPTED: accepted, "no_score": rejected}}
        newest = {"region=eu": (last_event_at - STEP, 300)}
        yield Arrivals(now, START, totals, last_event_at, newest)


@pytest.fixture(scope="module")
def replay(tmp_path_factory):
    """Gives a rule the stream, `every` steps at a time, and builds it anew from JSON for each."""
    project = Project(tmp_path_factory.mktemp("troubled"), keys='segments = ["region"]')
    project.append([event for each in enumerate(TROUBLES) for event in events_of(*each)])
    project.run_once()
    panes, windows = {}, {}
    with serving(project) as served, served.database.exclusive("test") as connection:
        (monitor,) = served.monitors
        for span in read_spans(connection, monitor, START, START + len(TROUBLES) * STEP):
            panes, windows = panes | span.panes, windows | span.windows
    looks = list(arrivals())

    def run(config, every):
        notices, stored = [], {}
        for first in range(0, len(looks), every):
            rule, part = build(config, stored, rule_context(monitor)), looks[first : first + every]
            ends = [look.now for look in part]
            final = [{end: by[end] for end in ends if end in by} for by in (panes, windows)]
            notices += rule.advance(
                FinalSpan(ends[-1], final[0] if config.reads_panes else {}, final[1])
            )
            notices += [notice for look in part for notice in rule.observe(look)]
            stored |= changes(rule)
        return sorted(notices, key=lambda notice: (notice.at, notice.series)), stored

    return run


@pytest.fixture
def keys(kind):
    return example_keys(resolve_name(RULES[kind]))


@pytest.fixture
def config(kind, keys):
    return configured(kind, **tomllib.loads(keys))


def test_it_is_quiet_on_a_calm_stream_and_fires_on_trouble(replay, config):
    notices, _ = replay(config, len(TROUBLES))
    assert notices and notices[0].at > START + CALM_STEPS * STEP


def test_notices_alternate_and_nothing_fires_for_ever(replay, config):
    by_series = defaultdict(list)
    for notice in replay(config, len(TROUBLES))[0]:
        by_series[notice.series].append(notice.firing)
    assert all(each == [True, False] * (len(each) // 2) for each in by_series.values())


def test_notices_are_of_the_declared_series_and_can_be_stored(replay, config):
    for notice in replay(config, len(TROUBLES))[0]:
        segment, class_name = notice.series
        assert config.covers(segment) and class_name in config.watched(("ham", "spam")).values()
        assert notice.message.endswith(".")
        numbers = [value for key, value in notice.details.items() if key not in TEXTS]
        assert all(type(value) in (int, float) and math.isfinite(value) for value in numbers)


@pytest.mark.parametrize("every", [1, 7])
def test_restarts_and_the_length_of_spans_change_nothing(replay, config, every):
    assert replay(config, every) == replay(config, len(TROUBLES))


def test_it_declares_what_it_reads(config):
    assert config.by_event_time == (config.rule_class.advance is not Rule.advance)
    assert config.by_event_time or not config.reads_panes


def test_its_kind_fits_the_column_and_the_flag(kind):
    assert re.fullmatch("[a-z_]+", kind) and len(kind) <= alerts.c.kind.type.length


def test_a_key_added_with_its_default_leaves_the_digest(kind, keys, config):
    later = create_model("Later", __base__=type(config), added=(int, 3))
    given = {"kind": kind, **tomllib.loads(keys)}
    assert later(**given).digest() == later(**given, added=3).digest() == config.digest()
    assert later(**given, added=4).digest() != config.digest()


def test_its_name_and_labels_are_not_in_the_digest(config):
    assert config.model_copy(update={"name": "x", "labels": {"a": "b"}}).digest() == config.digest()


def test_a_toml_file_runs_it_and_the_flag_and_the_metrics_know_it(kind, keys, project):
    project.configure(tables=f'[[monitor.alert]]\nkind = "{kind}"\n{keys}')
    project.append(make_events(1800, 900, rate=0.1))
    project.run_once()
    listed = CliRunner().invoke(app, ["alerts", "-c", str(project.config), "--kind", kind.upper()])
    assert listed.exit_code == 0
    with serving(project) as served:
        (sample,) = served.samples("prevmon_alert_firing")
    assert (sample.labels["kind"], sample.value) == (kind, 0)


def test_a_misspelt_key_is_refused(kind, keys, project):
    project.configure(tables=f'[[monitor.alert]]\nkind = "{kind}"\n{keys}lables = {{}}')
    with pytest.raises(UserError, match="did you mean 'labels'"):
        load_config(project.config)
