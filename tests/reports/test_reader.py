import pytest

from monitor.errors import UserError
from testkit.project import make_events
from tests.cli.running import rows_of, run


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("history --monitor post", "'mail'"),
        ("history --segment eu", "Did you mean 'region=eu'"),
        ("history --class Spam", "Did you mean 'spam'"),
        ("history --quantifier emq", "'auto', 'cc'"),
        ("history --since 01/09/2018", "is not a time"),
        ("history --plot chart.gif", r"\.png or \.svg"),
        ("history --plot /no/such/folder/chart.png", "No such file"),
        ("history --plot chart.png --until 2020-01-01", "nothing to plot"),
        ("rejects --reason bad_scor", "Did you mean 'bad_score'"),
        ("rejects --source queue", "Known: "),
    ],
)
def test_a_filter_that_names_nothing_says_what_exists(eventful, line, words):
    with pytest.raises(UserError, match=words):
        run(eventful, line)


def test_a_quantifier_that_left_the_configuration_keeps_its_history(project):
    project.configure(tables='[[monitor.quantifier]]\nmethod = "pcc"')
    project.append(make_events(300, 600))
    project.run_once()
    project.configure()
    assert len(rows_of(project, "history --quantifier pcc")) == 4
    assert rows_of(project, "history --quantifier auto") == []
