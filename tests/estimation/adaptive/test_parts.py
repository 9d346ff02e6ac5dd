"""A period that is estimated from its parts."""

import numpy as np
import pytest

from monitor.estimation.adaptation import Earlier, Past, adapt
from monitor.estimation.assessment import Assessment
from monitor.estimation.label_spread import LabelSpread
from monitor.estimation.span_labels import Source, SpanLabels
from monitor.windows.segments import ALL
from testkit.adaptive import KEY, Events, Stream, draw, fit
from tests.windows.batches import one_pane


@pytest.fixture(scope="module")
def stream():
    return Stream(fit(draw(np.random.default_rng(0), 4_000, 0.3)))


def estimate(stream, days, earlier=(), in_parts=True):
    whole = Assessment(
        1, 1.0, np.zeros(2), [1.0], evidence={KEY: stream.evidence(Events.joined(days))}
    )
    parts = [(-0.5 - index, {KEY: stream.evidence(day)}) for index, day in enumerate(days)][::-1]
    recent = [(1.0 + age, {KEY: stream.evidence(day)}) for age, day in enumerate(earlier)]
    past = Past(lambda _: Earlier(recent, (), parts if in_parts else ()))
    adapt(stream.reference, {ALL: whole}, past)
    found = whole.estimates["auto"]
    return found.prevalence[1], found.lower[1], found.upper[1]


def share(days):
    return Events.joined(days).truth.mean()


def test_days_with_more_labels_do_not_count_for_more(stream):
    rng = np.random.default_rng(1)
    days = [draw(rng, 3_000, 0.1, labels=1_500) for _ in range(2)]
    days += [draw(rng, 3_000, 0.1, drift=1.5, labels=100) for _ in range(6)]
    rate, lower, upper = estimate(stream, days)
    assert lower < share(days) < upper < lower + 0.05
    assert (
        abs(rate - share(days)) < abs(estimate(stream, days, in_parts=False)[0] - share(days)) / 2
    )


def test_days_without_labels_widen_the_interval(stream):
    def width(labels):
        rng = np.random.default_rng(2)
        days = [draw(rng, 2_000, 0.1, drift=0.1 * n, labels=k) for n, k in enumerate(labels)]
        _, lower, upper = estimate(stream, days)
        assert lower < share(days) < upper
        return upper - lower

    assert width([400] * 2 + [0] * 6) > 1.5 * width([100] * 8)


def test_a_hedged_period_shows_a_short_campaign(stream):
    rng = np.random.default_rng(3)
    weak = Stream(fit(draw(rng, 4_000, 0.1, separation=1.5)))
    days = [draw(rng, 3_000, 0.1, separation=1.5) for _ in range(30)]
    campaign = draw(rng, 3_000, 0.6, separation=1.5)
    for day in (*days, campaign):
        day.scores[::12] = [0.6, 0.4]  # No mix of the classes has this spike.
    earlier, quiet = days[:10], days[10:]
    loud = [*quiet[:10], campaign, *quiet[11:]]
    rise = estimate(weak, loud, earlier)[0] - estimate(weak, quiet, earlier)[0]
    assert rise == pytest.approx(share(loud) - share(quiet), rel=0.25)


@pytest.mark.parametrize(
    ("counts", "uneven", "reweighted"),
    [
        ([40, 35, 45, 40], False, False),
        ([1, 0, 2, 0], False, False),
        ([150, 10, 10, 10], True, True),
        ([80, 80, 0, 0], True, False),
    ],
)
def test_the_spread_of_labels(counts, uneven, reweighted):
    panes = [
        one_pane(np.full(200, 0.3), labels=np.where(np.arange(200) < n, 0, -1)) for n in counts
    ]
    spread = LabelSpread.of(panes, [SpanLabels.of(pane, {}) for pane in panes])
    assert (bool(spread.uneven), bool(spread.by_parts)) == (uneven, reweighted)
    assert spread.has_gaps == (uneven and not reweighted)
    if reweighted:
        assert spread.by_parts[Source.EVENTS][""].weights == pytest.approx([200] * 4)
