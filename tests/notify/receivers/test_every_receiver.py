"""What every receiver in the registry must do, configured in TOML and sending to a recorder."""

import json
import logging
import math
from pkgutil import resolve_name

import pytest

from monitor.errors import UserError
from monitor.notify.receivers.registry import RECEIVERS
from testkit.extending import example_keys
from testkit.project import START, make_events
from testkit.receivers import receiver
from tests.notify.posting import alert, resolved

pytestmark = pytest.mark.parametrize("kind", RECEIVERS)


@pytest.fixture
def table(kind, recorder):
    """More keys can be appended to it."""
    return receiver(kind, f"{recorder.url}/s3cret", example_keys(resolve_name(RECEIVERS[kind])))


def test_a_run_sends_it_the_alert_that_fires(project, table, recorder):
    project.configure(tables='[[monitor.alert]]\nkind = "threshold"\nabove = 0.4\n' + table)
    project.append(make_events(600, 900, rate=0.7))
    project.run_once(lambda: START + 1000)
    assert "The rate of spam has been above 40%" in json.dumps(recorder.bodies[0])
    assert project.query("SELECT id FROM outbox") == []


def test_a_firing_and_its_resolution_wait_while_it_is_down_and_come_in_order(
    kind, post, table, recorder
):
    mail = post(table)
    recorder.answer = lambda _: 503
    mail.queue(alert(), resolved(alert()))
    assert mail.deliver() == {kind: 2}
    recorder.answer = lambda _: 200
    assert mail.deliver(after=30) == {}
    sent = json.dumps(recorder.bodies)
    assert "region=a" in sent and sent.index("It rose.") < sent.index("It is back.")


def test_a_storm_arrives_whole_in_batches_of_its_size(post, table, recorder):
    mail = post(table)
    storm = [alert(f"n{number:03}") for number in range(25)]
    mail.queue(*storm)
    assert mail.deliver() == {}
    requests = math.ceil(len(storm) / mail.config.notify[0].batch_size)
    sent = json.dumps(recorder.bodies[:requests])
    assert all(each.segment in sent for each in storm)


def test_any_text_and_an_alert_without_a_class_can_be_sent(post, table):
    mail = post(table)
    odd = alert('"<@all>\n🌍', class_name="", message="é" * 10_000, details={"since": START})
    mail.queue(odd)
    assert mail.deliver() == {}


def test_its_url_and_headers_reach_no_log_and_no_body(post, table, recorder, caplog):
    caplog.set_level(logging.DEBUG)
    mail = post(table + 'headers = { Authorization = "Bearer s3cret" }')
    mail.queue(alert())
    for status in (403, 200):
        recorder.answer = lambda _, status=status: status
        mail.deliver(after=30)
    path, headers = recorder.requests[0]
    assert path.startswith("/s3cret") and headers["Authorization"] == "Bearer s3cret"
    assert "HTTP 403" in caplog.text
    assert "s3cret" not in caplog.text + repr(mail.config) + json.dumps(recorder.bodies)


def test_a_misspelt_key_is_refused(post, table):
    with pytest.raises(UserError, match="did you mean 'timeout'"):
        post(table + 'timeuot = "5s"')
