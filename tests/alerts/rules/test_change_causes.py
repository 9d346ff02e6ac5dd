"""The `change` rule tells a change of the rate from one of the scores, and uses labels."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from monitor.alerts.cycles import DAY, HOUR
from monitor.alerts.inputs import FinalSpan
from monitor.estimation.assessment import read_rates
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings, QuantifierSettings, ReferenceRows
from monitor.events.batch import Batch
from monitor.quantifiers.sample import Basis, as_matrix
from testkit.panes import summarise
from testkit.project import draw_scores
from tests.alerts.feeding import CONTEXT, build, configured, draw, levels, timeline, window


def context_of(scores, labels):
    classes = ("ham", "spam", "scam")[: scores.shape[1]]
    quantifiers = [QuantifierSettings.with_defaults("auto", "auto", {})]
    settings = EstimationSettings(list(classes), 1, 30, 0.95, None, quantifiers)
    rows = ReferenceRows(scores, labels, np.full(len(labels), ""))
    reference = FittedReference(settings, rows, "reference")
    read = partial(read_rates, reference)
    return replace(CONTEXT, classes=classes, read_rates=read, reference=reference)


@pytest.fixture(scope="module")
def context():
    labels = np.arange(4000) % 2
    return context_of(as_matrix(draw_scores(labels, np.random.default_rng(0))), labels)


def pane_of(scores):
    classes = 2 if scores.ndim == 1 else scores.shape[1]
    return summarise(Batch(np.zeros(len(scores), int), scores), 1, None, classes, {}, [])["all", 0]


def scored(*spans, events=1000):
    """Panes for spans of (rate, drift of the log-odds, panes)."""
    random = np.random.default_rng(1)
    return [
        pane_of(expit(logit(draw_scores((random.random(events) < rate) * 1, random)) + drift))
        for rate, drift, panes in spans
        for _ in range(panes)
    ]


def notices_of(panes, context=CONTEXT, windows=()):
    rule = build(configured("change", false_alarm_every="1d"), context=context)
    by_end = [{n + 1: {"all": x} for n, x in enumerate(each) if x} for each in (panes, windows)]
    return rule.advance(FinalSpan(len(panes), *by_end))


def labelled(rates, margin=0.04):
    return [window(rate, margin, basis=Basis.LABELS) for rate in rates]


@pytest.mark.parametrize("old_drift", [0.0, 0.5])
@pytest.mark.parametrize(("rate", "words"), [(0.4, "more of spam"), (0.1, "less of spam")])
def test_more_or_less_of_a_class_is_a_change_of_the_rate(context, old_drift, rate, words):
    (notice,) = notices_of(scored((0.2, old_drift, 45), (rate, old_drift, 5), events=4000), context)
    assert notice.details["cause"] == "rate" and notice.message.startswith("The rate of spam")
    assert words in notice.message


@pytest.mark.parametrize("drift", [1.5, -1.5])
def test_drifted_scores_make_no_claim_about_the_rate(context, drift):
    start, end = notices_of(scored((0.3, 0, 45), (0.3, drift, 5), (0.3, 0, 10)), context)
    assert start.details["cause"] == "scores" and start.message.startswith(
        "The scores have changed"
    )
    assert not any(word in start.message + end.message for word in ("rose", "fell", "rate of"))


def test_a_campaign_after_a_drift_has_settled_is_a_change_of_the_rate(context):
    notices = notices_of(scored((0.2, 0, 45), (0.2, 1, 50), (0.5, 1, 3)), context)
    assert [each.details["cause"] for each in notices if each.firing] == ["scores", "rate"]


def test_pooled_nights_do_not_upset_a_daily_cycle(context):
    hours = np.arange(9 * 24 + 14)
    rates = 0.25 * (1 + 0.4 * np.sin(hours * np.pi / 12)) + 0.3 * (hours >= 9 * 24 + 12)
    random, sizes = np.random.default_rng(0), np.where(hours % 24 < 6, 12, 1000)
    panes = {
        int(hour + 1) * HOUR: {"all": pane_of(draw_scores(random.random(size) < rate, random))}
        for hour, rate, size in zip(hours, rates, sizes, strict=True)
    }
    rule = build(configured("change"), context=replace(context, size=HOUR, step=HOUR))
    notices = rule.advance(FinalSpan(max(panes), panes, {}))
    assert [n.at // HOUR for n in notices if n.at > 5 * DAY] == [9 * 24 + 13]
    assert rule.sensitivities({})[0].season == DAY


def test_three_classes_can_trade_places():
    random = np.random.default_rng(0)

    def scores(labels):
        return softmax(3 * np.eye(3)[labels] + random.normal(size=(len(labels), 3)), axis=1)

    context = context_of(scores(np.arange(3000) % 3), np.arange(3000) % 3)
    shares = [(0.5, 0.3, 0.2)] * 42 + [(0.5, 0.1, 0.4)] * 2
    notices = notices_of([pane_of(scores(random.choice(3, 500, p=p))) for p in shares], context)
    assert {(n.series[1], n.details["cause"]) for n in notices} == {
        ("spam", "rate"),
        ("scam", "rate"),
    }


def test_labels_show_a_move_that_the_scores_do_not():
    rates = levels((0.1, 60), (0.4, 10), (0.1, 10))
    start, end = notices_of(draw(np.full(80, 0.1)), windows=labelled(rates))
    assert timeline([start, end]) == [(61, True), (73, False)]
    assert "rose from 10.0% to 40.0%" in start.message and "rest on labels" in start.message


def test_labels_that_stray_within_their_interval_do_not_fire():
    rates = levels((0.1, 60), (0.135, 100))
    assert notices_of(draw(np.full(160, 0.1)), windows=labelled(rates)) == []


def test_labels_that_rule_a_move_out_keep_it_quiet_and_vague_ones_do_not():
    panes, steady = draw(levels((0.1, 60), (0.4, 60))), np.full(120, 0.1)
    assert notices_of(panes, windows=labelled(steady)) == []
    assert notices_of(panes, windows=labelled(steady, margin=0.2))[0].at == 61


def test_a_move_that_both_show_is_one_alert():
    rates = levels((0.1, 60), (0.4, 120))
    notices = notices_of(draw(rates), windows=labelled(np.r_[[0.1] * 5, rates[:-5]], margin=0.17))
    assert [notice.firing for notice in notices] == [True, False]


def test_labels_turn_changed_scores_into_a_change_of_the_rate(context):
    windows = labelled(levels((0.2, 48)), margin=0.2) + labelled([0.5] * 13)
    notices = notices_of(scored((0.2, 0, 45), (0.2, 1.5, 16)), context, windows)
    assert timeline(notices) == [(46, True), (60, False), (60, True)]
    assert [notices[n].details["cause"] for n in (0, 2)] == ["scores", "rate"]


def test_estimates_that_briefly_follow_a_drift_make_no_claim_about_the_rate(context):
    windows = labelled(levels((0.2, 45), (0.45, 10))) + labelled([0.2] * 6)
    notices = notices_of(scored((0.2, 0, 45), (0.2, 1.5, 16)), context, windows)
    assert [notice.details["cause"] for notice in notices if notice.firing] == ["scores"]


def test_labels_withdraw_a_move_that_only_the_scores_showed():
    windows = labelled(levels((0.2, 60), (0.06, 8), (0.2, 12)))
    start, end = notices_of(draw(levels((0.2, 60), (0.05, 20))), windows=windows)
    assert (start.at, end.at, "do not bear the move out" in end.message) == (61, 70, True)


def test_an_alert_from_labels_ends_when_they_do():
    notices = notices_of(draw(np.full(150, 0.1)), windows=labelled(levels((0.1, 60), (0.4, 5))))
    assert [notice.firing for notice in notices] == [True, False]
    assert "unknown" in notices[1].message
