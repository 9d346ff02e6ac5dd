from datetime import UTC, datetime

import pytest

from monitor.config.loading import load_config
from monitor.config.schedule import build_trigger
from monitor.errors import UserError

SMALLEST = """
[[monitor]]
name = "mail"
classes = ["ham", "spam"]
reference = "reference.csv"
window = { size = "1h" }
[[monitor.source]]
kind = "file"
path = "events/*"
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "config.toml")

    return load


def test_defaults_and_paths_beside_the_file(load, tmp_path):
    config = load(SMALLEST)
    (monitor,) = config.monitors
    assert config.database.address.database == str(tmp_path / "prevalence.db")
    assert (config.server.host, config.server.port) == ("127.0.0.1", 9753)
    assert monitor.reference == tmp_path / "reference.csv"
    assert (monitor.window.step, monitor.window.lateness) == (3600, 60)
    assert [q.label for q in monitor.quantifiers] == ["auto"]
    assert [a.kind for a in monitor.alerts] == ["change", "misfit", "stale", "rejects"]


@pytest.mark.parametrize("name", ["mail", "café", "Zürich Süd €"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_saved_by_notepad(load, encoding, name):
    for padding in ("", " "):  # An even number of bytes might pass for UTF-16.
        text = SMALLEST.replace("mail", name).replace("\n", "\r\n") + padding
        assert load(text, encoding).monitors[0].name == name


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "reference =",
            "refrence =",
            "monitor[0]: unknown key 'refrence': did you mean 'reference'?",
        ),
        ('name = "mail"', "", "monitor[0].name: this key is required"),
        ('"1h"', "3600", "monitor[0].window.size: a duration needs quotes and a unit"),
        ('"1h"', '"1 fortnight"', "monitor[0].window.size: '1 fortnight' is not a duration"),
        ('"1h"', '"30d", step = "1s"', "the limit is 50,000"),
        ('"file"', '"files"', "monitor[0].source[0]: unknown kind 'files': did you mean 'file'?"),
        ("path =", "paht =", "monitor[0].source[0]: unknown key 'paht': did you mean 'path'?"),
        ("[[monitor.source]]", "[monitor.source]", "double brackets"),
        ('["ham", "spam"]', '["spam"]', "monitor[0].classes"),
        ('"reference.csv"', '"${NO_SUCH_NAME}"', "monitor[0].reference: the environment variable"),
        ("window", 'schedule = "often"\nwindow', "monitor[0].schedule: 'often' is neither"),
        ("window", "confidence = 95\nwindow", "monitor[0].confidence: this must be less than 1"),
        ("window", "max_segments = 1e6\nwindow", "must be less than or equal to 100000"),
        ("window", "max_segments = 1.5\nwindow", "max_segments: this must be a whole number"),
        ("window", 'weight_kind = "n"\nwindow', "this must be 'count', 'sampling' or 'exposure'"),
        ("window", "quantifier = []\nwindow", "this must have at least 1 item, not 0"),
        ("window", "fields = 3\nwindow", "this must be a table, as in { key = value }"),
        ('"mail"', '"mail', "not valid TOML"),
        ('"mail"', "[" * 100_000, "config.toml: "),
    ],
    ids=lambda value: value[:20],
)
def test_an_error_names_the_file_and_the_key(load, old, new, message):
    with pytest.raises(UserError) as error:
        load(SMALLEST.replace(old, new, 1))
    assert message in str(error.value)
    assert all("config.toml: " in line for line in str(error.value).splitlines())


def test_size_is_no_multiple_of_the_step(load):
    with pytest.raises(UserError, match=r"size \(1h\) must be a whole multiple of step \(7m\)"):
        load(SMALLEST.replace('"1h"', '"1h", step = "7m"'))


def test_all_faults_are_listed_at_once(load):
    with pytest.raises(UserError) as error:
        load('[server]\nlisten = "9753"\n' + SMALLEST.replace('"1h"', '"0s"'))
    assert "server.listen" in str(error.value)
    assert "monitor[0].window.size" in str(error.value)
    assert "at least 1 item" not in str(error.value)


def test_two_monitors_of_one_name(load):
    with pytest.raises(UserError, match="2 monitors are called 'mail'"):
        load(SMALLEST * 2)


def test_a_variable_stays_a_value(load, monkeypatch):
    monkeypatch.setenv("TEAM", 'a" = "b')
    assert load(SMALLEST.replace("mail", "${TEAM}")).monitors[0].name == 'a" = "b'


@pytest.mark.parametrize(
    "url",
    [
        "oracle://me:hunter2@db/x",
        "postgresql://me:a@hunter2@db/x",
        "postgresql://me:hunter2@db:x/y",
    ],
)
def test_password_in_a_bad_url_reaches_no_error(load, url):
    with pytest.raises(UserError, match=r"database\.url") as error:
        load(f'[database]\nurl = "{url}"\n{SMALLEST}')
    assert "hunter2" not in str(error.value)


THURSDAY = datetime(2026, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("schedule", "day"),
    [("0 3 * * 0", 4), ("0 3 * * 7", 4), ("0 3 * * SUN", 4), ("0 3 * * 1-4", 5), ("0 3 20 * 6", 3)],
)
def test_cron_weekday_zero_is_sunday_in_utc(schedule, day):
    following = build_trigger(schedule).next_after(THURSDAY)
    assert following == datetime(2026, 1, day, 3, tzinfo=UTC)


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ("0 0 1 jan-dec/3 *", "04-01 07-01 10-01 01-01"),
        ("0 0 1 FEB-aug/3 *", "02-01 05-01 08-01 02-01"),
        ("0 */24 * * *", "01-02 01-03 01-04 01-05"),
        ("*/60 0 */31 * *", "02-01 03-01 04-01 05-01"),
        ("0 0 * * */10", "01-04 01-11 01-18 01-25"),
        ("0 0 * * mon-fri/2", "01-02 01-05 01-07 01-09"),
        ("0 0 * * 1/2", "01-02 01-05 01-07 01-09"),
        ("0 0 * * fri-mon", "01-02 01-03 01-04 01-05"),
        ("0 0 * * sat-sun,3", "01-03 01-04 01-07 01-10"),
        ("0 0 */2 * mon", "01-05 01-19 02-09 02-23"),
        ("0 0 30 2 mon", "02-02 02-09 02-16 02-23"),
        ("0 0 last * *", "01-31 02-28 03-31 04-30"),
    ],
)
def test_cron_steps_and_names_mean_something_else_than_in_cron(schedule, days):
    trigger, time = build_trigger(schedule), THURSDAY
    following = [time := trigger.next_after(time) for _ in range(4)]
    assert [f"{each:%m-%d %H:%M}" for each in following] == [f"{d} 00:00" for d in days.split()]


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("0 0 30 2 *", "never comes"),
        ("0 24 * * *", "bad hour"),
        ("*/0 * * * *", "bad minute"),
        ("0 0 1 janx *", "bad month"),
        ("0 0 * * 8", "bad day-of-week"),
        ("0 0 * * ²l", "bad day-of-week"),
        ("9" * 5000 + " * * * *", "too long"),
    ],
    ids=lambda value: value[:20],
)
def test_a_cron_expression_that_cannot_run(schedule, message):
    with pytest.raises(UserError, match=message):
        build_trigger(schedule)
