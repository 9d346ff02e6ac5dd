"""`backtest --alerts` shows the alerts that the daemon raises, and has no other effect."""

import json
import socket
import time

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.errors import UserError
from testkit.project import FILE_SOURCE, START, make_events, wait_for
from testkit.receivers import receiver

STEP = 300
THRESHOLD = '[[monitor.alert]]\nkind = "threshold"\nabove = 0.4\n'
OTHERS = "".join(
    f'[[monitor.alert]]\nkind = "{kind}"\n' for kind in ("change", "misfit", "rejects")
)


def prevmon(project, *arguments):
    given = [*map(str, arguments), "-c", str(project.config)]
    return CliRunner().invoke(app, given, catch_exceptions=False)


def tried(project, *arguments):
    result = prevmon(project, "backtest", "--alerts", "--format", "json", *arguments)
    return json.loads(result.stdout), result.stderr


def panes(first, count, rate, power=1):
    events = make_events(300 * count, STEP * count, rate, START + first * STEP, seed=first)
    return [event | {"score": event["score"] ** power} for event in events]


def test_the_alerts_are_those_of_a_daemon_that_got_the_events_bit_by_bit(project):
    project.configure(keys='segments = ["region"]', tables=THRESHOLD + OTHERS)
    parts = [panes(0, 50, 0.1), panes(50, 6, 0.7), panes(56, 10, 0.1), panes(66, 9, 0.1, 0.2)]
    with project.daemon():
        for index, part in enumerate(parts):
            project.append(part)
            written = sum(map(len, parts[: index + 1]))
            wait_for(lambda written=written: project.total() == written)
        rows, remarks = tried(project)

        def listed():
            return json.loads(prevmon(project, "alerts", "--format", "json").stdout)

        wait_for(lambda: listed() == rows, "the daemon to raise the same alerts", seconds=30)
    assert {row["kind"] for row in rows} == {"change", "threshold", "misfit"}
    assert "22,500 records" in remarks and "arrive: rejects." in remarks


def test_it_stores_nothing_tells_nobody_and_leaves_queues_alone(project, recorder):
    with socket.create_server(("127.0.0.1", 0)) as queue:
        url = f"redis://127.0.0.1:{queue.getsockname()[1]}"
        stream = f'[[monitor.source]]\nkind = "redis"\nurl = "{url}"\nstream = "scores"'
        project.configure(
            source=f'{FILE_SOURCE}\nstart = "latest"\n{stream}',
            tables=THRESHOLD + receiver("webhook", recorder.url),
        )
        project.append(make_events(900, 1800, rate=0.7, start=int(time.time()) - 1900))
        before = set(project.folder.iterdir())
        rows, remarks = tried(project)
        queue.setblocking(False)
        with pytest.raises(BlockingIOError):
            queue.accept()
    assert len(rows) == 1 and "Not read, since they are no files: redis:scores" in remarks
    assert recorder.requests == [] and set(project.folder.iterdir()) == before


def test_named_files_replace_the_monitors_and_refusals_are_counted(project):
    project.configure(tables=THRESHOLD)
    project.append(panes(0, 4, 0.1))
    project.append([*panes(0, 4, 0.7), "not json"], "../old.jsonl")
    assert tried(project)[0] == []
    rows, remarks = tried(project, project.folder / "old.jsonl")
    assert len(rows) == 1 and "Refused records: " in remarks


def test_silence_from_a_rule_that_is_warming_up_is_explained(project):
    project.append(panes(0, 5, 0.1))
    assert "change: no alert. At the end it could not fire." in tried(project)[1]


def test_labels_are_used_as_the_monitor_would_or_as_asked(project):
    project.append(panes(0, 9, 0.1, power=0.2))
    rows, remarks = tried(project)
    assert [row["kind"] for row in rows] == ["misfit"] and "--label-field 'truth'" in remarks
    assert tried(project, "--label-field", "truth")[0] == []


@pytest.mark.parametrize(
    ("keys", "arguments", "words"),
    [
        ("", ["--window", "1h"], "--window does not go with --alerts"),
        ("", ["--resample"], "--resample does not go with --alerts"),
        ("", ["missing.csv"], "no file matches"),
        ("alert = []", [], "nothing to try"),
    ],
)
def test_what_cannot_be_tried_is_refused(project, keys, arguments, words):
    project.configure(keys=keys)
    with pytest.raises(UserError, match=words):
        tried(project, *arguments)


def test_records_that_stand_for_many_events_are_not_called_events(project):
    project.configure(keys='weight_kind = "count"\nfields = { weight = "times" }', tables=THRESHOLD)
    project.append(event | {"times": 70} for event in panes(0, 2, 0.1))
    assert "The rules read 600 records" in tried(project)[1]
