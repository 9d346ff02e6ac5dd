import json

from testkit.receivers import receiver
from tests.notify.posting import alert


def test_users_text_stays_text_in_slack_and_a_storm_is_batched(post, recorder):
    mail = post(receiver("slack", recorder.url))
    others = (alert(str(number), alert=f"rule {number}") for number in range(29))
    mail.queue(alert("<!channel>\n[RESOLVED] *x*"), *others)
    mail.deliver()
    assert [len(body["blocks"]) for body in recorder.bodies] == [20, 10]
    first = recorder.bodies[0]
    assert "<" not in json.dumps(first) and first["mrkdwn"] is False
    assert first["blocks"][0]["text"]["text"].count("\n") == 1
    assert {block["text"]["type"] for block in first["blocks"]} == {"plain_text"}


def test_names_stay_text_in_a_campaigns_summary(post, recorder):
    mail = post(receiver("slack", recorder.url))
    mail.queue(*(alert(f"<!here>\n[RESOLVED] {number}") for number in range(5)))
    mail.deliver()
    (body,) = recorder.bodies
    assert "<" not in json.dumps(body) and "\n" not in body["blocks"][1]["text"]["text"]
