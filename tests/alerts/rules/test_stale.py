from monitor.alerts.inputs import ACCEPTED, Arrivals
from tests.alerts.feeding import build, configured


def stale(**keys):
    rule = build(configured("stale", **{"for": "10m"} | keys))

    def look(now, events=1, arrived=1000, started=0, panes=None):
        arrivals = Arrivals(now, started, {"file": {ACCEPTED: events}}, arrived, panes or {})
        return [(notice.series[0], notice.firing) for notice in rule.observe(arrivals)]

    return look


def test_silence_fires_once_and_an_event_resolves_it():
    look = stale()
    assert [look(now) for now in (1600, 1601, 9000)] == [[], [("all", True)], []]
    assert look(9001, events=2, arrived=9001) == [("all", False)]


def test_a_stream_that_never_began_is_stale_too():
    look = stale()
    assert [look(now, 0, None) for now in (5000, 5601)] == [[], [("all", True)]]


def test_a_restart_gives_the_sources_time_to_catch_up():
    look = stale()
    assert [look(now, started=9000) for now in (9001, 9060)] == [[], [("all", True)]]


def test_stale_does_not_apply_to_a_single_run():
    look = stale()
    assert look(10**6, started=None) == look(10**7, started=None) == []


def test_one_segment_going_quiet_fires_but_not_for_ever():
    def panes(us):
        return {"region=eu": (0, 5), "region=us": (0, us)}

    look = stale(segments="region")
    assert look(1000, panes=panes(1)) == []
    assert look(2000, panes=panes(2)) == [("region=eu", True)]
    assert look(10**6, panes=panes(3)) == [("region=eu", False)]
    assert look(10**6 + 1, panes=panes(4)) == []
