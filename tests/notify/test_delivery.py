import json
import logging
import threading
import time
from dataclasses import replace

import pytest

from monitor.alerts.records import Alert
from monitor.config.loading import load_config
from monitor.notify.delivery import Delivery
from monitor.notify.receivers.alertmanager import RESEND_EVERY
from monitor.store import alerts, outbox
from monitor.store.database import open_for_writing
from monitor.times import format_time
from testkit.project import START, Project, make_events, wait_for
from testkit.receivers import Alertmanager, receiver, recording


def alert(name="a", **changes):
    segment = f"region={name}"
    made = Alert(name, "mail", segment, "change", "change", "spam", START, "It rose.", {}, {})
    return replace(made, announced=True, **changes)


def resolved(firing):
    return replace(firing, resolved_at=START + 5, resolution="It is back.")


class Post:
    """A database with an outbox, and a clock that the test moves."""

    def __init__(self, project, receivers):
        project.configure(tables=receivers)
        self.config = load_config(project.config)
        self.database = open_for_writing(self.config.database)
        self.now = START + 100
        self.delivery = self.worker()

    def worker(self):
        return Delivery(self.database, self.config.notify, lambda: self.now, ["mail"])

    def queue(self, *news):
        with self.database.write() as connection:
            alerts.write(connection, {each.id: each for each in news}.values())
            outbox.add(connection, [(r.label, each) for each in news for r in self.config.notify])

    def deliver(self, after=0):
        self.now += after
        self.delivery.deliver_due()
        with self.database.read() as connection:
            return outbox.waiting(connection)


@pytest.fixture
def post(project):
    made = []

    def make(receivers, project=project):
        made.append(Post(project, receivers))
        return made[-1]

    yield make
    for each in made:
        each.database.close()


def test_a_receiver_that_is_down_loses_nothing_and_is_backed_off(
    post, recorder, tmp_path, database_url
):
    mail = post(receiver("webhook", recorder.url), Project(tmp_path / "other", database_url))
    recorder.answer = lambda _: 503
    mail.queue(alert(), resolved(alert()), alert("b"))
    for _ in range(20):
        assert mail.deliver(after=1) == {"webhook": 3}
    assert len(recorder.requests) == 5
    recorder.answer = lambda _: 200
    assert mail.deliver(after=30) == {}
    sent = [(body["id"], body["status"]) for body in recorder.bodies]
    assert sent == [("a", "firing"), ("a", "resolved"), ("b", "firing")]


def test_a_receiver_that_hangs_holds_up_neither_another_nor_the_stop(post, recorder):
    release = threading.Event()
    with recording() as hanging:
        hanging.answer = lambda _: release.wait(120) and 500
        mail = post(
            receiver("slack", hanging.url, 'timeout = "60s"') + receiver("webhook", recorder.url)
        )
        mail.queue(alert())
        thread = threading.Thread(target=mail.delivery.run)
        thread.start()
        wait_for(lambda: recorder.bodies and hanging.requests)
        mail.queue(alert("b"))
        wait_for(lambda: len(recorder.bodies) == 2, seconds=40)
        mail.delivery.close()
        thread.join(30)
        release.set()
    assert not thread.is_alive()
    assert mail.deliver()["slack"] == 2


def test_a_silent_receiver_times_out(post, recorder, caplog):
    release = threading.Event()
    recorder.answer = lambda _: release.wait(60) and 500
    mail = post(receiver("webhook", recorder.url, 'timeout = "1s"'))
    mail.queue(alert())
    assert mail.deliver() == {"webhook": 1}
    release.set()
    assert "no answer within 1s" in caplog.text


def test_retry_after_is_obeyed(post, recorder):
    recorder.answer, recorder.answer_headers = lambda _: 429, {"Retry-After": "120"}
    mail = post(receiver("slack", recorder.url))
    mail.queue(alert())
    for after, requests in ((0, 1), (119, 1), (1, 2)):
        mail.deliver(after)
        assert len(recorder.requests) == requests


def test_an_alert_that_is_refused_does_not_block_the_others(post, recorder):
    recorder.answer = lambda body: 400 if "region=bad" in json.dumps(body) else 200
    mail = post(receiver("slack", recorder.url))
    mail.queue(alert("bad"), alert("good"))
    assert [mail.deliver(after=10) for _ in range(8)][-1] == {"slack": 1}
    assert "region=good" in recorder.bodies[0]["text"]


def test_a_refused_firing_never_follows_its_resolution(post, recorder):
    recorder.answer = lambda body: 400 if body["status"] == "firing" else 200
    mail = post(receiver("webhook", recorder.url))
    mail.queue(alert(), resolved(alert()))
    assert [mail.deliver(after=1) for _ in range(2)] == [{"webhook": 2}, {}]


def test_urls_and_headers_reach_the_receiver_and_no_log(post, recorder, caplog):
    caplog.set_level(logging.DEBUG)
    recorder.answer = lambda _: 403
    headers = 'headers = { Authorization = "Bearer s3cret" }'
    mail = post(receiver("webhook", f"{recorder.url}/s3cret", headers))
    mail.queue(alert())
    mail.deliver()
    path, sent = recorder.requests[0]
    assert (path, sent["Authorization"]) == ("/s3cret", "Bearer s3cret")
    assert "HTTP 403" in caplog.text and "s3cret" not in caplog.text + repr(mail.config)


def test_a_redirect_is_not_followed(post, recorder):
    recorder.answer, recorder.answer_headers = lambda _: 307, {"Location": f"{recorder.url}/other"}
    mail = post(receiver("webhook", recorder.url))
    mail.queue(alert())
    assert mail.deliver() == {"webhook": 1} and len(recorder.requests) == 1


def test_users_text_stays_text_in_slack_and_a_storm_is_batched(post, recorder):
    mail = post(receiver("slack", recorder.url))
    mail.queue(alert("<!channel>\n[RESOLVED] *x*"), *(alert(str(number)) for number in range(29)))
    mail.deliver()
    assert [len(body["blocks"]) for body in recorder.bodies] == [20, 10]
    first = recorder.bodies[0]
    assert "<" not in json.dumps(first) and first["mrkdwn"] is False
    assert first["blocks"][0]["text"]["text"].count("\n") == 1
    assert {block["text"]["type"] for block in first["blocks"]} == {"plain_text"}


def test_another_configurations_notifications_are_left_alone(post, recorder):
    mail = post(receiver("alertmanager", recorder.url))
    mail.queue(alert(monitor="theirs"))
    assert mail.deliver() == {"alertmanager": 1} and recorder.requests == []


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
