import pytest

from monitor.config.loading import load_config
from monitor.errors import UserError
from tests.alerts.feeding import configured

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
        (RULE + 'kind = "change"\nseason = "daily"', '"auto", "none" or a duration'),
        (RULE + 'kind = "change"\nsettle = "5m"', "settle"),
        (RULE + 'kind = "change"\nfalse_alarms_every = "1d"', "false_alarm_every"),
        (RULE + 'kind = "change"\nlabels = { segment = "x" }', "segment"),
        (RULE + 'kind = "chnage"', r"alert\[0\]: unknown kind 'chnage': did you mean 'change'"),
        (RULE + "above = 0.1", "`kind` is required"),
        (RULE + 'kind = "change"\ndetector = "ddm"', r"alert\[0\]\.detector: this must be 'cusum'"),
        (RECEIVER + 'kind = "teams"\nurl = "http://x/s3cret"', "unknown kind 'teams'"),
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


@pytest.mark.parametrize(
    ("keys", "digest"),
    [
        ({"kind": "change", "detector": "cusum"}, "8e639d5b8635f8aa"),
        ({"kind": "threshold", "above": 0.1}, "e7874de1d466ba2e"),
        ({"kind": "misfit"}, "b9008fd3231361c2"),
        ({"kind": "stale"}, "2801fa571541a9bb"),
        ({"kind": "rejects"}, "acd8ec57d0a13f6f"),
        ({"kind": "stale", "for": "1m", "segments": ["all", "region"]}, "1833476c77004902"),
    ],
)
def test_digests_are_those_of_the_first_release(keys, digest):
    config = configured(**keys)
    assert [*config.earlier_digests(), config.digest()][0] == digest
