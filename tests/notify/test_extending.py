"""docs/extending/receiver.md, followed step by step on a copy of the source."""

import time

from testkit.extending import Extended
from testkit.project import make_events


def test_one_file_and_one_registry_line_pass_the_shared_suite_and_get_alerts(
    project, recorder, tmp_path_factory, monkeypatch
):
    extended = Extended(tmp_path_factory.mktemp("copy"), "receiver.md")
    assert " passed" in extended.run_suite()

    monkeypatch.setenv("CHAT_URL", recorder.url)
    project.configure(
        tables='[[monitor.alert]]\nkind = "threshold"\nabove = 0.4\n' + extended.table
    )
    project.append(make_events(600, 900, rate=0.7, start=int(time.time()) - 1800))
    extended.prevmon("run", "--once", "-c", project.config)
    (body,) = recorder.bodies
    assert body["channel"] == "trust-and-safety" and "above 40%" in body["text"]
