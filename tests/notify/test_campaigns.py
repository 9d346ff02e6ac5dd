"""A campaign across many segments is one message to Slack, and each alert to the others."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.notify.campaigns import plan
from monitor.store import outbox
from monitor.store.outbox import OutboxEntry
from testkit.project import START, Project, make_events
from testkit.receivers import receiver
from tests.notify.posting import STEP, alert, resolved

WHOLE = alert("all", segment="all", message="Everywhere it rose.")
SEGMENTS = [alert(f"r{number:03}") for number in range(1000)]
WAIT = 6 * STEP


@pytest.fixture
def mail(post, recorder):
    return post(receiver("slack", recorder.url))


def headings(recorder):
    texts = [[block["text"]["text"] for block in body["blocks"]] for body in recorder.bodies]
    return [[text.split("\n")[0] for text in own if text.startswith("[")] for own in texts]


def test_a_thousand_segments_are_one_message_and_so_is_their_end(
    post, recorder, tmp_path, database_url
):
    mail = post(receiver("slack", recorder.url), Project(tmp_path / "other", database_url))
    for news in ([*SEGMENTS, WHOLE], [*map(resolved, [*SEGMENTS, WHOLE])]):
        mail.queue(*news)
        assert mail.deliver() == {}
    assert headings(recorder) == [
        ["[FIRING] mail: change (spam) in all and 1,000 segments"],
        ["[RESOLVED] mail: change (spam) in all and 1,000 segments"],
    ]
    lead, segments = (block["text"]["text"] for block in recorder.bodies[0]["blocks"])
    assert lead.endswith("Everywhere it rose.")
    assert segments.count("region=") + int(re.search(r"(\d+) more", segments)[1]) == 1000
    assert "prevmon alerts --monitor mail --alert change --since 2026-01-01T00:00:00Z" in segments


def test_the_first_news_goes_at_once_and_later_segments_follow_together(mail, recorder):
    mail.queue(WHOLE, *SEGMENTS[:100])
    mail.deliver()
    for first in 100, 400, 700:
        mail.queue(*SEGMENTS[first : first + 300])
        mail.delivery = mail.worker()  # A restart changes nothing.
        assert mail.deliver(after=STEP) == {"slack": first + 200}
    with mail.database.read() as connection:
        assert outbox.waiting(connection, now=mail.now) == {}
    assert mail.deliver(after=WAIT - 2 * STEP - 1) and not mail.deliver(after=1)
    assert headings(recorder) == [
        ["[FIRING] mail: change (spam) in all and 100 segments"],
        ["[FIRING] mail: change (spam) in 900 segments"],
    ]


def test_a_campaign_that_ends_by_degrees_is_one_message_with_what_waited(mail, recorder):
    for news in [WHOLE], SEGMENTS[:50], map(resolved, [WHOLE, *SEGMENTS[:30]]):
        mail.queue(*news)
        mail.deliver(after=STEP)
    assert len(recorder.bodies) == 1
    mail.queue(*map(resolved, SEGMENTS[30:50]))
    assert mail.deliver(after=STEP) == {}
    assert headings(recorder)[1:] == [
        [
            "[FIRING] mail: change (spam) in 50 segments (all since resolved)",
            "[RESOLVED] mail: change (spam) in all and 50 segments",
        ]
    ]


@pytest.mark.parametrize(
    "news",
    [
        alert("x", alert="threshold"),
        alert("x", class_name="ham"),
        alert("x", fired_at=START + WAIT + 1),
        WHOLE,
    ],
    ids=["another rule", "another class", "long after", "the whole stream"],
)
def test_other_news_does_not_wait_for_a_campaign(mail, recorder, news):
    mail.queue(*SEGMENTS[:20])
    mail.deliver()
    mail.queue(news)
    assert mail.deliver(after=1) == {} and len(recorder.bodies) == 2


def test_a_few_segments_do_not_wait_for_each_other(mail, recorder):
    for each in (*SEGMENTS[:4], *map(resolved, SEGMENTS[:4])):
        mail.queue(each)
        assert mail.deliver(after=1) == {}
    assert len(recorder.bodies) == 8


def test_a_single_run_leaves_nothing_waiting(mail):
    for each in WHOLE, SEGMENTS[0]:
        mail.queue(each)
        waiting = mail.deliver()
    mail.delivery = mail.worker(once=True)
    assert waiting == {"slack": 1} and mail.deliver() == {}


@pytest.mark.parametrize(("interval", "waiting"), [("0s", [{}, {}]), ("1m", [{"slack": 1}, {}])])
def test_group_interval_sets_the_wait(post, recorder, interval, waiting):
    mail = post(receiver("slack", recorder.url, f'group_interval = "{interval}"'))
    mail.queue(WHOLE)
    mail.deliver()
    mail.queue(SEGMENTS[0])
    assert [mail.deliver(), mail.deliver(after=60)] == waiting


def test_a_refused_campaign_is_not_sent_alert_by_alert(mail, recorder):
    recorder.answer = lambda body: 400 if "region=r000" in json.dumps(body) else 200
    mail.queue(*SEGMENTS[:200])
    assert [mail.deliver(after=40) for _ in range(30)][-1] == {"slack": 1}
    assert len(recorder.bodies) < 40


def test_many_campaigns_at_once_keep_within_slacks_limits(mail, recorder):
    names = [f"{'<&>' * 100}{number}" for number in range(6)]
    mail.queue(*(alert(n, id=f"{c}-{n[-1]}", class_name=f"c{c}") for n in names for c in range(28)))
    assert mail.deliver() == {}
    assert [len(body["blocks"]) for body in recorder.bodies] == [40, 16]
    texts = [block["text"]["text"] for body in recorder.bodies for block in body["blocks"]]
    assert all(len(text) < 3000 and "<" not in text for text in texts)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sets(st.integers(0, 11)), max_size=15))
def test_whatever_fires_all_is_sent_in_order_and_in_time(evaluations):
    firing, waiting, queued_at, sent = {}, [], [], []
    for turn, toggled in enumerate([*evaluations, *[()] * 6]):
        now = START + turn * STEP
        for number in sorted(toggled):
            new = replace([WHOLE, *SEGMENTS][number], id=f"{turn} {number}", fired_at=now)
            news = (
                resolved(firing.pop(number)) if number in firing else firing.setdefault(number, new)
            )
            waiting.append(OutboxEntry(len(queued_at), news, 0, 0))
            queued_at.append(now)
        decided = plan(waiting, list(firing.values()), {"mail": WAIT}, now, 20)
        assert all(now - queued_at[entry.id] <= WAIT for entry in decided.send)
        sent += [entry.id for entry in decided.send]
        held = {entry.id: until for until, own in decided.hold.items() for entry in own}
        waiting = [
            replace(e, not_before=held.get(e.id, e.not_before)) for e in waiting if e.id not in sent
        ]
    assert sent == list(range(len(queued_at)))


def test_from_events_slack_gets_one_message_and_a_webhook_each_alert(project, recorder):
    rule = '[[monitor.alert]]\nkind = "threshold"\nabove = 0.4\n'
    receivers = receiver("slack", recorder.url) + receiver("webhook", recorder.url)
    project.configure(keys='segments = ["region"]', tables=rule + receivers)
    project.append(make_events(9000, 900, rate=0.8, regions=[f"r{n}" for n in range(30)]))
    project.run_once(lambda: START + 1000)
    (slack,) = (body for body in recorder.bodies if "blocks" in body)
    assert slack["text"].startswith("[FIRING] mail: threshold (spam) in all and 30 segments\n")
    assert len(recorder.bodies) == 1 + 31
