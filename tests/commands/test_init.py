import json
import time
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from monitor.commands.init.proposal import Hints
from monitor.commands.init.writing import write_configuration
from monitor.commands.window_size import suitable_window
from monitor.config.loading import load_config
from monitor.errors import UserError
from monitor.times import parse_duration
from testkit.project import START, Project, make_events

EVENTS = make_events(600, 3600, rate=0.4)


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Writes both files from the same events, reshaped, and returns the monitor."""
    monkeypatch.chdir(tmp_path)

    def run(event, row=None, config="config.toml", globs=("events.jsonl",), **hints):
        row = row or (lambda e: {"label": e["truth"], **event(e)})
        for name, shape in (("events.jsonl", event), ("reference.jsonl", row)):
            (tmp_path / name).write_text("".join(json.dumps(shape(e)) + "\n" for e in EVENTS))
        reference, path = tmp_path / "reference.jsonl", tmp_path / config
        write_configuration(path, reference, globs, None, Hints(**hints), time.time())
        return load_config(path).monitors[0]

    return run


def plain(e):
    return {"ts": e["ts"], "score": e["score"]}


def test_init_check_and_run_need_no_edit(tmp_path):
    project = Project(tmp_path)
    project.config.unlink()
    project.append(EVENTS)
    for arguments in (["init", "--reference", "reference.csv", "events/*"], ["check"]):
        result = project.command(*arguments)
        assert result.returncode == 0, result.stderr
    assert "points wide" in result.stdout
    project.run_once()
    assert {row["segment"] for row in project.history()} == {"all", "region=eu", "region=us"}
    assert project.total() == len(EVENTS)


def test_overwrites_nothing(init, tmp_path):
    (tmp_path / "config.toml").write_text("mine")
    with pytest.raises(UserError, match="exists"):
        init(plain)
    assert (tmp_path / "config.toml").read_text() == "mine"


def test_order_of_the_classes_follows_the_scores_and_not_the_alphabet(init):
    monitor = init(lambda e: {"ts": e["ts"], "score": 1 - e["score"]})
    assert monitor.classes == ("spam", "ham")


def test_fields_with_other_names_among_lookalikes(init):
    def event(e):
        return {
            "user_id": START + hash(e["id"]) % 1000,
            "meta": {"logged_at": e["ts"], "shop": e["region"], "status": len(e["id"])},
            "latency": e["score"] / 3,
            "result": {"spam_prob": e["score"], "class": "spam" if e["score"] > 0.5 else "ham"},
        }

    monitor = init(event, lambda e: {"y_true": e["truth"], "result": event(e)["result"]})
    named = {"time": "meta.logged_at", "score": "result.spam_prob", "label": "y_true"}
    assert monitor.fields.named() == named
    assert monitor.segments == ("meta.shop",)


@pytest.mark.parametrize(
    "scores",
    [
        lambda p: {"p_ham": 1 - p, "p_spam": p},
        lambda p: {"probs": [1 - p, p]},
        lambda p: {"output": {"ham": 1 - p, "spam": p}},
        lambda p: {"verdict": "spam" if p > 0.5 else "ham"},
    ],
    ids=["fields", "list", "object", "bare prediction"],
)
def test_every_form_of_scores(init, scores):
    monitor = init(lambda e: {"ts": e["ts"], **scores(e["score"])})
    assert monitor.classes == ("ham", "spam")
    assert monitor.segments == ()
    assert (monitor.fields.prediction == "verdict") == ("verdict" in scores(0.5))


@pytest.mark.parametrize(
    ("scale", "convert"),
    [
        ("percent", lambda p: round(100 * p)),
        ("logit", lambda p: np.log(p / (1 - p))),
        ("log_probability", np.log),
    ],
)
def test_scale(init, scale, convert):
    assert init(lambda e: {"ts": e["ts"], "score": convert(e["score"])}).score_scale == scale


def test_events_on_another_scale_than_the_reference_are_refused(init, tmp_path):
    with pytest.raises(UserError, match="would be refused"):
        init(
            lambda e: {"ts": e["ts"], "score": 100 * e["score"]},
            lambda e: {"label": e["truth"], "score": e["score"]},
        )
    assert not (tmp_path / "config.toml").exists()


def test_two_likely_scores_are_asked_about(init):
    def event(e):
        return {"ts": e["ts"], "old_score": e["score"] ** 2, "new_score": e["score"]}

    with pytest.raises(UserError, match="--score"):
        init(event)
    assert init(event, score="new_score").fields.score == "new_score"


def test_day_and_month_are_not_guessed(init):
    def event(e):
        moment = datetime.fromisoformat(e["ts"]).astimezone(UTC)
        return {"date": moment.strftime("%d/%m/%Y %H:%M"), "score": e["score"]}

    with pytest.raises(UserError, match='--time-format "%d/%m/%Y %H:%M"'):
        init(event)
    assert init(event, time_format="%d/%m/%Y %H:%M").fields.time == "date"


def test_reference_with_an_unnamed_index_column_and_no_usual_name(init, tmp_path):
    init(
        lambda e: {"ts": e["ts"], "proba": e["score"], "^x.*$": None},
        lambda e: {"label": e["truth"], "proba": e["score"]},
    )
    rows = (f"{n},{int(e['truth'] == 'spam')},{e['score']}\n" for n, e in enumerate(EVENTS))
    reference, path = tmp_path / "pandas.csv", tmp_path / "second.toml"
    reference.write_text(",y,proba\n" + "".join(rows))
    write_configuration(path, reference, ["events.jsonl"], None, Hints(), time.time())
    monitor = load_config(path).monitors[0]
    assert (monitor.classes, monitor.fields.label) == (("0", "1"), "y")


def test_names_that_need_escaping_in_toml(init):
    names = {"ham": 'say "no"\\', "spam": "спам 🙂"}
    monitor = init(plain, lambda e: {"label": names[e["truth"]], "score": e["score"]})
    assert monitor.classes == tuple(names.values())


def test_control_characters_in_paths_and_field_names_leave_a_valid_file(init, tmp_path):
    assert init(lambda e: plain(e) | {"re\x7fgion": e["region"]}).segments == ()
    odd = "".join(map(chr, [*range(1, 32), 0x7F, 0x85, 0x2028, 0xFEFF])) + "'\"\\#.jsonl"
    reference, path = (tmp_path / "reference.jsonl").rename(tmp_path / odd), tmp_path / "odd.toml"
    write_configuration(path, reference, ["events.jsonl"], None, Hints(), time.time())
    assert load_config(path).monitors[0].reference == reference


def test_whole_text_of_the_file(init, tmp_path):
    init(lambda e: {"at": e["ts"], "score": e["score"], "region": e["region"], "n": 1})
    lines = [" ".join(line.split()) for line in (tmp_path / "config.toml").read_text().splitlines()]
    assert lines == [
        "# Try it with `prevmon check`. Paths are relative to this file.",
        "",
        "[[monitor]]",
        'name = "spam"',
        'classes = ["ham", "spam"] # a lone score is the probability of the second',
        'reference = "reference.jsonl" # labelled, out-of-sample scores',
        'fields.time = "at"',
        'segments = ["region"] # a series for each value',
        'window = { size = "1h", step = "5m" } # about 600 events in each',
        "# For labels. If set after the first run, stored events need `prevmon replay`.",
        '# fields.id = "@place" # for audits: each record\'s place as its id',
        '# fields.weight = "n" # with one of these, the likeliest first:',
        '# weight_kind = "count" # a record stands for that many separate events',
        '# weight_kind = "sampling" # a record is one event, logged one time in that many',
        '# weight_kind = "exposure" # a record is one item, viewed that many times',
        "",
        "[[monitor.source]]",
        'kind = "file"',
        'path = "events.jsonl" # a file, a folder or a glob',
    ]


@pytest.mark.parametrize(("field", "suggested"), [("id", "message_id"), ("region", "@place")])
def test_only_a_field_that_tells_events_apart_is_suggested_as_the_id(
    init, tmp_path, field, suggested
):
    assert init(lambda e: {**plain(e), "message_id": e[field]}).fields.id is None
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace("# fields.id", "fields.id"))
    assert load_config(config).monitors[0].fields.id == suggested


def test_advice_names_the_option_and_leaves_the_value_alone(init):
    with pytest.raises(UserError, match=r"ts is 'set time_format', .* or pass --time-format$"):
        init(lambda e: {"ts": "set time_format", "score": e["score"]})
    with pytest.raises(UserError, match=r"^--timezone: 'Europe/Berln' is not a time zone"):
        init(plain, timezone="Europe/Berln")


def test_paths_are_relative_to_the_file_that_is_written(init, tmp_path):
    monitor = init(plain, config="etc/prevmon.toml")
    assert monitor.reference.samefile(tmp_path / "reference.jsonl")
    assert monitor.sources[0].path == "../events.jsonl"


def test_glob_that_the_shell_expanded_is_put_together_again(init, tmp_path):
    names = ["day-2026-01-01.parquet", "day-2026-01-02.parquet"]
    for number, name in enumerate(names):
        pl.DataFrame(EVENTS[number::2]).write_parquet(tmp_path / name)
    assert [source.path for source in init(plain, globs=names).sources] == ["day-*.parquet"]


@pytest.mark.parametrize(
    ("every", "rate", "size"),
    [
        (0.01, 0.3, "10m"),
        (1, 0.3, "1h"),
        (1, 0.002, "3h"),
        (1800, 0.3, "7d"),
        (40_000, 0.3, "180d"),
    ],
)
def test_window_suits_the_traffic_despite_an_event_from_1970(every, rate, size):
    seconds = np.append(START + every * np.arange(200_000.0), 5)
    assert suitable_window(seconds, np.array([[1 - rate, rate]]))[0] == parse_duration(size)


@pytest.mark.parametrize("field", ["label", "ground_truth"])
def test_labels_on_the_events_are_suggested_and_not_switched_on(init, tmp_path, field):
    monitor = init(lambda e: {**plain(e), field: e["truth"]})
    assert monitor.fields.label is None
    assert f'# fields.label = "{field}"' in (tmp_path / "config.toml").read_text()
