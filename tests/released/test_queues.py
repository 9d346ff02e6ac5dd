"""Each kind of broker is read on from the position that a release stored."""

import pytest

from testkit.databases import KINDS, fresh_database
from testkit.project import PREVMON
from tests.released.brokers import empty_brokers
from tests.released.comparing import TOLERANCE, row_differences
from tests.released.fixtures import RELEASES, Fixtures
from tests.released.installation import Installation


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("release", RELEASES)
def test_only_the_unread_messages_are_counted(release, kind, tmp_path):
    fixtures = Fixtures(release)
    files, released = fixtures.read_files("queues"), fixtures.read_json("queues")[kind]
    messages = files["messages.jsonl"].splitlines()
    with fresh_database(kind) as url, empty_brokers() as brokers:
        installation = Installation(PREVMON, tmp_path, url, **brokers.variables)
        installation.append(files)
        fixtures.restore_database("queues", installation.url)
        brokers.publish_again(messages)
        installation.command("run", "--once")
        results = installation.results()

    counts, estimates = results["counts"], results["estimates"]
    assert {row["total"] for row in counts if row["kind"] == "event"} == {len(messages)}
    assert row_differences(released["counts"], counts, ("source", "kind")) == []
    key = ("window_end", "class_index")
    assert row_differences(released["estimates"], estimates, key, TOLERANCE) == []
