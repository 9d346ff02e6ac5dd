import time

from monitor.notify.receivers.alertmanager import RESEND_EVERY
from monitor.times import format_time
from testkit.project import START, make_events, wait_for
from testkit.receivers import Alertmanager, receiver
from tests.notify.posting import alert, resolved


def test_alertmanager_hears_again_of_what_fires_and_briefly_of_what_resolved(post, recorder):
    mail = post(receiver("alertmanager", recorder.url + "/prefix/"))
    mail.queue(alert(labels={"severity": "page"}))
    mail.deliver()
    recorder.bodies.clear()
    mail.deliver(RESEND_EVERY - 1)
    mail.deliver(1)
    ((again,),) = recorder.bodies
    assert recorder.requests[0][0] == "/prefix/api/v2/alerts"
    assert again["labels"]["severity"] == "page"
    assert again["endsAt"] > format_time(mail.now + 3 * RESEND_EVERY)
    mail.queue(resolved(alert(labels={"severity": "page"})))
    for _ in range(10):
        mail.deliver(RESEND_EVERY)
    ends = [body[0]["endsAt"] for body in recorder.bodies[1:]]
    assert set(ends) == {format_time(START + 5)} and 2 <= len(ends) <= 7


def forwarded(recorder):
    return [each["status"] for body in recorder.bodies for each in body["alerts"]]


def test_alertmanager_that_was_down_when_the_daemon_was_killed_shows_firing_and_resolving(
    project, recorder
):
    alertmanager = Alertmanager(project.folder, recorder.url)
    rule = '[[monitor.alert]]\nkind = "threshold"\nabove = 0.4\n'
    project.configure(tables=rule + receiver("alertmanager", alertmanager.url))
    start = int(time.time()) - 7200
    project.append(make_events(3000, 1800, 0.8, start))
    with project.daemon() as daemon:
        wait_for(lambda: "cannot connect" in daemon.log, "a failed delivery")
    assert len(project.query("SELECT id FROM outbox")) == 1
    with alertmanager.running(), project.daemon():
        (active,) = wait_for(alertmanager.active, "the alert")
        assert {"monitor": "mail", "class": "spam"}.items() <= active["labels"].items()
        assert "above 40%" in active["annotations"]["description"]
        wait_for(lambda: forwarded(recorder) == ["firing"], "the page")
        project.append(make_events(4000, 2400, 0.05, start + 1800))
        wait_for(lambda: forwarded(recorder) == ["firing", "resolved"], "the resolution")
        assert alertmanager.active() == []


def test_alertmanager_that_missed_a_whole_alert_still_tells_of_it(project, post, recorder):
    alertmanager = Alertmanager(project.folder, recorder.url)
    mail = post(receiver("alertmanager", alertmanager.url))
    mail.now = int(time.time()) - 30
    mail.queue(alert(), resolved(alert()))
    assert mail.deliver() == {"alertmanager": 2}
    with alertmanager.running():
        assert mail.deliver(after=30) == {}
        wait_for(lambda: forwarded(recorder) == ["firing", "resolved"], "both")
