from monitor.alerts.inputs import ACCEPTED, Arrivals
from tests.alerts.feeding import build, changes, configured


class Feed:
    """Restarts the rule from its JSON at every look."""

    def __init__(self):
        self.totals, self.stored, self.now, self.notices = {}, {}, 0, []

    def add(self, events, rejects=0, source="file", after=15):
        totals = self.totals.setdefault(source, {ACCEPTED: 0, "no_score": 0})
        totals[ACCEPTED] += events
        totals["no_score"] += rejects
        self.now += after
        rule = build(configured("rejects"), self.stored)
        self.notices += rule.observe(Arrivals(self.now, 0, self.totals, None, {}))
        self.stored = changes(rule) or self.stored
        return [notice.firing for notice in self.notices]


def test_forty_percent_of_scores_going_missing_fires_and_then_resolves():
    feed = Feed()
    for _ in range(200):
        assert feed.add(995, 5) == []
    assert [feed.add(600, 400) for _ in range(10)][-1] == [True]
    assert "no_score" in feed.notices[0].message and "file" in feed.notices[0].message
    assert [feed.add(995, 5) for _ in range(70)][-1] == [True, False]


def test_a_large_healthy_source_does_not_hide_a_broken_one():
    feed = Feed()
    feed.add(10**6, source="kafka")
    assert feed.add(0, 50) == [True]


def test_a_trickle_that_is_all_refused_fires():
    feed = Feed()
    assert [feed.add(0, 1, after=3600) for _ in range(10)][-2:] == [[], [True]]


def test_silence_after_rejects_is_no_recovery_but_a_good_event_is():
    feed = Feed()
    feed.add(0, 500)
    assert feed.add(0, after=5000) == [True]
    assert feed.add(3) == [True, False]
    assert feed.add(3, 1) == [True, False]


def test_old_rejects_do_not_fire_again_with_the_next_stray_one():
    feed = Feed()
    feed.add(0, 9)
    feed.add(20, after=5000)
    assert feed.add(3, 1) == []


def test_a_share_that_hovers_at_the_limit_does_not_flap():
    feed = Feed()
    for index in range(300):
        feed.add(1000, 58 if index // 70 % 2 == 0 else 45)
    assert feed.add(0) == [True]
