import json
import logging
import ssl
import subprocess
import threading
from string import ascii_lowercase

import pytest

from testkit.project import Project, wait_for
from testkit.receivers import receiver, recording
from tests.notify.posting import alert, resolved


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
    assert mail.deliver() == {} and len(recorder.requests) == 2


def test_a_receiver_that_failed_once_waits_for_another_to_drain(post, recorder):
    with recording() as busy:
        mail = post(receiver("webhook", busy.url) + receiver("slack", recorder.url))
        statuses = iter([503])
        recorder.answer = lambda _: next(statuses, 200)

        def slowly(body):
            if body["id"] == "a":
                wait_for(lambda: recorder.requests)
            if body["id"] == "z":  # Its turn is not over until the other has had its retry.
                wait_for(lambda: recorder.bodies, seconds=8)
            mail.now += 1
            return 200

        busy.answer = slowly
        mail.queue(*map(alert, ascii_lowercase))
        assert mail.deliver() == {} and len(busy.requests) == 26


@pytest.mark.parametrize(
    ("kind", "status"), [("webhook", 400), ("webhook", 409), ("alertmanager", 400), ("slack", 413)]
)
def test_sixty_refused_alerts_hold_back_a_good_one(post, recorder, kind, status):
    recorder.answer = lambda body: status if "region=bad" in json.dumps(body) else 200
    mail = post(receiver(kind, recorder.url))
    mail.queue(*(alert(f"bad{number}") for number in range(60)), alert("good"))
    assert mail.deliver() == {kind: 60}, "with no time passing"
    assert "region=good" in json.dumps(recorder.bodies)
    assert len(recorder.requests) <= 2 * 61
    recorder.requests.clear()
    mail.queue(alert("later"))
    assert mail.deliver(after=30) == {kind: 60}
    assert "region=later" in json.dumps(recorder.bodies[-1])
    assert len(recorder.requests) == 2, "what was refused is retried one by one, slowly"
    recorder.answer = lambda _: 200
    assert mail.deliver(after=30) == {}


@pytest.mark.parametrize("kind", ["webhook", "alertmanager", "slack"])
def test_a_403_for_one_body_blocks_the_others(post, recorder, kind):
    recorder.answer = lambda body: 403 if "region=bad" in json.dumps(body) else 200
    mail = post(receiver(kind, recorder.url))
    mail.queue(alert("bad1"), alert("good1"), alert("bad2"), alert("good2"))
    assert mail.deliver() == {kind: 2}
    mail.queue(alert("later"))
    assert mail.deliver(after=30) == {kind: 2}


def test_a_403_for_the_credentials_keeps_the_order_and_the_back_off(post, recorder):
    recorder.answer = lambda _: 403
    mail = post(receiver("webhook", recorder.url))
    mail.queue(alert(), alert("b"), resolved(alert()), alert("c"))
    assert mail.deliver() == mail.deliver() == {"webhook": 4} and len(recorder.requests) == 2
    recorder.answer = lambda _: 200
    assert mail.deliver(after=1) == {}
    assert [body["id"] for body in recorder.bodies] == ["a", "b", "a", "c"]


def test_a_403_for_the_only_notification_ends_the_repeats_of_others(post, recorder):
    recorder.answer = lambda body: 403 if "region=bad" in json.dumps(body) else 200
    mail = post(receiver("alertmanager", recorder.url))
    for name in ("good", "bad"):
        mail.queue(alert(name))
        mail.deliver()
    recorder.bodies.clear()
    mail.deliver(after=60)
    assert "region=good" in json.dumps(recorder.bodies)


def test_a_refused_alert_spoils_the_repeats_that_keep_a_good_one_firing(post, recorder):
    recorder.answer = lambda body: 400 if "region=bad" in json.dumps(body) else 200
    mail = post(receiver("alertmanager", recorder.url))
    mail.queue(alert("bad"), alert("good"))
    mail.deliver()
    recorder.bodies.clear()
    mail.deliver(after=60)
    assert [[each["labels"]["segment"] for each in body] for body in recorder.bodies] == [
        ["region=good"]
    ]


def test_a_resolution_passes_a_firing_that_was_only_refused_with_others(post, recorder):
    mail = post(receiver("slack", recorder.url))

    def answer(body):
        if len(recorder.requests) == 1:
            mail.queue(resolved(alert("good")))
        return 400 if "region=bad" in json.dumps(body) else 200

    recorder.answer = answer
    mail.queue(alert("bad"), alert("good"))
    assert mail.deliver() == {"slack": 1}
    assert ["FIRING" in body["text"] for body in recorder.bodies] == [True, False]


def test_a_clock_that_is_set_back_stops_the_retries(post, recorder):
    mail, statuses = post(receiver("webhook", recorder.url)), iter([400, 503])
    recorder.answer = lambda _: next(statuses, 200)
    mail.now += 365 * 86_400
    mail.queue(alert("refused"), alert("failed"))
    assert mail.deliver() == {"webhook": 2}
    assert mail.deliver(after=-365 * 86_400) == {}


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


def test_another_configurations_notifications_are_left_alone(post, recorder):
    mail = post(receiver("alertmanager", recorder.url))
    mail.queue(alert(monitor="theirs"))
    assert mail.deliver() == {"alertmanager": 1} and recorder.requests == []


def test_an_untrusted_certificate_is_told_from_a_receiver_that_is_down(post, tmp_path, caplog):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    command = ["openssl", *request.split(), "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with recording(tls) as untrusted:
        mail = post(receiver("webhook", untrusted.url))
        mail.queue(alert())
        assert mail.deliver() == {"webhook": 1}
    assert "its TLS certificate is not trusted" in caplog.text
    mail.deliver(after=100)
    assert "cannot connect" in caplog.text
