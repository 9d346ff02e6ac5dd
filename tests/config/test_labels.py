"""Mistakes in `[monitor.labels]`."""

import pytest

from monitor.config.loading import load_config
from monitor.errors import UserError

IDS = 'fields = { id = "id" }'
QUEUE = '[[monitor.source]]\nkind = "rabbitmq"\nurl = "amqp://127.0.0.1"\nqueue = "q"'


@pytest.mark.parametrize(
    ("keys", "labels", "words"),
    [
        ("", 'join_for = "1d"', '"@place"'),
        (IDS, "budget = 5", "go together"),
        (IDS, 'join_for = "1d"\ncomplete_after = "2d"', "at least complete_after"),
        (IDS, 'show = ["Score"]', "classifier's answer"),
        ('fields = { id = "id", score = "result.p" }', 'show = ["result"]', "classifier's answer"),
        (IDS, f"show = {list('abcdefghi')}", "limit is 8"),
        (IDS, 'link = "javascript:alert({id})"', "http or https"),
        (IDS, 'link = "https://{id}/"', "fixed host"),
        (IDS, 'link = "https://me:secret@admin.example/{id}"', "password"),
        (IDS, 'link = "https://admin.example/{item}"', "needs {id}"),
        (IDS, "reviewer_error_rates = { model = { spma = 0.1 } }", "'spam'"),
    ],
)
def test_a_mistake_is_named(project, keys, labels, words):
    project.configure(keys=keys, tables=f"[monitor.labels]\n{labels}")
    with pytest.raises(UserError) as refusal:
        load_config(project.config)
    assert words in str(refusal.value)
    assert "secret" not in str(refusal.value)


def test_a_queue_has_no_places_to_take_as_ids(project):
    project.configure(keys='fields = { id = "@place" }', source=QUEUE)
    with pytest.raises(UserError, match="no lasting place"):
        load_config(project.config)


def test_events_and_labels_cannot_share_a_queue(project):
    labels = QUEUE.replace("monitor.", "monitor.labels.")
    project.configure(keys=IDS, source=QUEUE, tables=labels)
    with pytest.raises(UserError, match="only a part"):
        load_config(project.config)
