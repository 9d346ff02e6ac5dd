import pytest

from monitor.config.loading import load_config
from monitor.errors import UserError

RULE, RECEIVER = "[[monitor.alert]]\n", "[[notify]]\n"


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        (RULE + 'kind = "threshold"', "above"),
        (RULE + 'kind = "threshold"\nabove = 20', "0.05 for 5%"),
        (RULE + 'kind = "threshold"\nabove = 0.1\nbelow = 0.2', "smaller"),
        (RULE + 'kind = "threshold"\nabove = 0.1\nclass = "spma"', "'spam'"),
        (RULE + 'kind = "change"\nsegments = ["country=fr"]', "country=fr"),
        (RULE + 'kind = "change"\nseason = "7m"', "season"),
        (RULE + 'kind = "change"\nsettle = "5m"', "settle"),
        (RULE + 'kind = "change"\nfalse_alarms_every = "1d"', "false_alarm_every"),
        (RULE + 'kind = "change"\nlabels = { segment = "x" }', "segment"),
        (2 * (RULE + 'kind = "stale"\nname = "quiet"\n'), "twice"),
        (RECEIVER + 'kind = "slack"\nurl = "hooks.example/s3cret"', "http"),
        (RECEIVER + 'kind = "slack"\nurl = "http://127.0.0.1:s3cret/"', "http"),
        (
            RECEIVER + 'kind = "webhook"\nurl = "http://x"\nheaders = { A = "s3cret\\nB" }',
            "one line",
        ),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_repeated(project, tables, words):
    project.configure(tables=tables)
    with pytest.raises(UserError, match=words) as error:
        load_config(project.config)
    assert "s3cret" not in str(error.value)


def test_unnamed_rules_of_one_kind_are_numbered(project):
    project.configure(tables=2 * (RULE + 'kind = "threshold"\nabove = 0.1\n'))
    rules = load_config(project.config).monitors[0].alerts
    assert [rule.label for rule in rules] == ["threshold", "threshold_2"]
