"""docs/extending/rule.md and detector.md, followed step by step on a copy of the source."""

import pytest

from testkit.extending import Extended
from testkit.project import START, make_events


@pytest.mark.parametrize(
    ("page", "kind", "words"),
    [("rule.md", "imprecise", "points wide"), ("detector.md", "change", "The rate of spam rose")],
)
def test_one_file_and_one_registry_line_pass_the_shared_suite_and_raise_alerts(
    project, tmp_path_factory, page, kind, words
):
    extended = Extended(tmp_path_factory.mktemp("copy"), page)
    assert " passed" in extended.run_suite()

    project.configure(tables=extended.table)
    project.append(make_events(10_000, 50 * 300, rate=0.1))
    project.append(make_events(1000, 25 * 300, rate=0.7, start=START + 50 * 300))
    extended.prevmon("run", "--once", "-c", project.config)
    assert words in extended.prevmon("alerts", "--kind", kind, "--format=csv", "-c", project.config)
