"""`init` on what serving stacks log. Each configuration must read the scores that were logged."""

import json
import time
from base64 import b64encode

import polars as pl
import pytest

from monitor.commands.init import proposal
from monitor.commands.init.layout import Hints
from monitor.commands.init.writing import write_configuration
from monitor.commands.reading import ReadCounts, in_time_order, read_batches
from monitor.config.loading import load_config
from monitor.errors import UserError
from monitor.events.reference import read_reference
from monitor.progress import no_progress
from testkit.project import make_events

EVENTS = make_events(120, 3600, rate=0.4)
SCORES = [event["score"] for event in EVENTS]
THREES = [EVENTS[at : at + 3] for at in range(0, len(EVENTS), 3)]


def verdict(e):
    return "spam" if e["score"] > 0.5 else "ham"


def winner(e):
    return {"label": verdict(e), "score": max(e["score"], 1 - e["score"])}


def pairs(e):
    both = [{"label": "ham", "score": 1 - e["score"]}, {"label": "spam", "score": e["score"]}]
    return sorted(both, key=lambda pair: -pair["score"])


def vector(e):
    return [1 - e["score"], e["score"]]


def timed(shape):
    return [{"ts": e["ts"], **shape(e)} for e in EVENTS]


def labelled(e):
    return {"label": e["truth"], "score": e["score"]}


@pytest.fixture
def init(tmp_path, monkeypatch):
    """Returns the monitor, and keeps the text and the remarks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(proposal, "_cycles", lambda *_: "not looked for")

    def run(records, row=labelled, name="events.jsonl", banner="", **hints):
        if name.endswith(".parquet"):
            pl.DataFrame(records).write_parquet(name)
        elif name.endswith(".csv"):
            cells = [
                {k: v if isinstance(v, str) else json.dumps(v) for k, v in r.items()}
                for r in records
            ]
            pl.DataFrame(cells).write_csv(name)
        else:
            (tmp_path / name).write_text(banner + "".join(json.dumps(r) + "\n" for r in records))
        reference, path = tmp_path / "reference.jsonl", tmp_path / "config.toml"
        reference.write_text("".join(json.dumps(row(e)) + "\n" for e in EVENTS))
        path.unlink(missing_ok=True)
        run.text, run.remarks = write_configuration(
            path, reference, [name], None, Hints(**hints), time.time()
        )
        return load_config(path).monitors[0]

    return run


def scores_of(monitor):
    batches = read_batches([monitor.sources[0].path], monitor, ReadCounts(), no_progress)
    return sorted(in_time_order(list(batches)).scores.tolist())


def otlp(some):
    records = [
        {
            "timeUnixNano": e["ts"],
            "attributes": [{"key": "score", "value": {"doubleValue": e["score"]}}],
        }
        for e in some
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


FORMS = {
    "winner": timed(winner),
    "nested winner": timed(lambda e: {"result": winner(e)}),
    "sorted lists": timed(
        lambda e: {key + "s": [p[key] for p in pairs(e)] for key in ("label", "score")}
    ),
    "winner beside p_ fields": timed(
        lambda e: winner(e) | {"p_ham": 1 - e["score"], "p_spam": e["score"]}
    ),
    "pairs": timed(lambda e: {"out": pairs(e)}),
    "top pair": timed(lambda e: {"out": pairs(e)[:1]}),
    "list of one": timed(lambda e: {"data": {"predictions": [vector(e)]}}),
    "commas in a string": timed(lambda e: {"output": {"data": "{:.9f},{:.9f}".format(*vector(e))}}),
    "pattern": timed(
        lambda e: {"proba_ham": 1 - e["score"], "proba_spam": e["score"], "took": 0.5}
    ),
    "plain names": timed(lambda e: {"ham": 1 - e["score"], "spam": e["score"]}),
    "pattern in capitals": timed(lambda e: {"HAM_PROB": 1 - e["score"], "SPAM_PROB": e["score"]}),
    "base64": timed(lambda e: {"out": b64encode(json.dumps({"p": e["score"]}).encode()).decode()}),
    "beside the inputs": timed(lambda e: {"input": "1.5,2.5", "output": str(e["score"])}),
    "the first class's": timed(lambda e: {"ham_prob": 1 - e["score"]}),
    "path into a list": timed(
        lambda e: {"results": [{"flagged": True, "scores": {"spam": e["score"], "hate": 0.5}}]}
    ),
    "JSON in a string": timed(lambda e: {"body": json.dumps({"score": e["score"]})}),
    "batch of objects": [{"events": [{"ts": e["ts"], **winner(e)} for e in s]} for s in THREES],
    "batch of lists": [{"ts": s[0]["ts"], "predictions": list(map(vector, s))} for s in THREES],
    "batch of numbers": [{"ts": s[0]["ts"], "scores": [e["score"] for e in s]} for s in THREES],
    "batch of winners in two lists": [
        {"ts": s[0]["ts"]} | {key + "s": [winner(e)[key] for e in s] for key in ("label", "score")}
        for s in THREES
    ],
    "batch of pairs": [{"ts": s[0]["ts"], "out": list(map(pairs, s))} for s in THREES],
    "attributes in nested batches": list(map(otlp, THREES)),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_of_events_is_found(init, form):
    assert scores_of(init(FORMS[form])) == pytest.approx(sorted(SCORES))


@pytest.mark.parametrize("name", ["events.csv", "events.parquet"])
@pytest.mark.parametrize("form", ["nested winner", "batch of objects"])
def test_a_form_is_found_in_a_table(init, form, name):
    assert scores_of(init(FORMS[form], name=name)) == pytest.approx(sorted(SCORES))


@pytest.mark.parametrize(
    "row",
    [
        lambda e: {"label": e["truth"], "oof_probability": e["score"]},
        lambda e: {"y_true": e["truth"], "y_proba_ham": 1 - e["score"], "y_proba_spam": e["score"]},
        lambda e: {"label": e["truth"], "predicted": verdict(e), "confidence": winner(e)["score"]},
        lambda e: {"true_label": e["truth"], **winner(e)},
        lambda e: {"label": e["truth"], "out": pairs(e)},
    ],
)
def test_a_reference_that_is_written_otherwise_is_found(init, row):
    monitor = init(FORMS["winner"], row)
    assert read_reference(monitor.reference, monitor).scores[:, 1] == pytest.approx(SCORES)
    assert scores_of(monitor) == pytest.approx(sorted(SCORES))


def test_a_banner_above_json_is_not_taken_for_a_header(init):
    banner = "Starting server on port 8080\nLoading model, please wait\n"
    assert len(scores_of(init(FORMS["pairs"], name="app.log", banner=banner))) == len(EVENTS)


def test_true_and_false_are_matched_by_the_reference_or_asked_about(init):
    names = {"ham": "pass", "spam": "fail"}
    events = timed(lambda e: {"verdict": verdict(e) == "spam"})
    monitor = init(events, lambda e: {"label": names[e["truth"]], "verdict": verdict(e) == "spam"})
    assert (monitor.classes, monitor.fields.prediction) == (("pass", "fail"), "verdict")
    assert "1 or true the second" in init.text

    def spelled(e):
        return {"label": names[e["truth"]], "verdict": names[verdict(e)]}

    with pytest.raises(UserError, match="pass --classes"):
        init(events, spelled)
    assert init(events, spelled, classes="pass,fail").classes == ("pass", "fail")


@pytest.mark.parametrize(("wanted", "is_sure"), [("spam", True), ("abuse", False)])
def test_a_log_of_several_metrics_is_not_merged(init, wanted, is_sure):
    records = timed(lambda e: {"name": wanted, "score": e["score"]})
    records += timed(lambda e: {"name": "relevance", "score": 0.99})
    monitor = init(records)
    assert (monitor.where, monitor.segments) == ({"name": (wanted,)}, ())
    assert any("several metrics" in remark for remark in init.remarks) != is_sure


def test_records_of_other_kinds_are_passed_over_and_a_segment_is_no_metric(init):
    records = timed(lambda e: {"event": "scored", "score": e["score"], "type": e["region"]})
    monitor = init(records + timed(lambda _: {"event": "request"}) * 2)
    assert (monitor.where, monitor.segments) == ({"event": ("scored",)}, ("type",))


def test_repeats_are_dropped_only_by_an_id_that_tells_events_apart(init):
    records = timed(lambda e: {"score": e["score"], "id": e["id"]})
    assert init(records).sources[0].deduplicate_for is None
    assert "# deduplicate_for" in init.text
    twice = init(records + records[:10])
    assert (twice.fields.id, twice.sources[0].deduplicate_for) == ("id", 30 * 86_400)
    init([record | {"id": at % 60} for at, record in enumerate(records)])
    assert "deduplicate_for" not in init.text


def test_a_column_of_labels_for_each_class_means_multi_label(init):
    def scores(e):
        return {"scores": {"spam": e["score"], "fine": 1 - e["score"] ** 2, "other": 0.5}}

    def row(e):
        return {
            "label_spam": int(e["truth"] == "spam"),
            "label_fine": e["truth"] == "ham",
        } | scores(e)

    monitor = init(timed(scores), row)
    assert (monitor.multi_label, monitor.classes) == (True, ("spam", "fine"))
    assert monitor.fields.score == "scores"


@pytest.mark.parametrize("name", ["events.parquet", "events.csv"])
@pytest.mark.parametrize(
    "shape",
    [
        lambda e: {"tone": verdict(e), "confidence": winner(e)["score"]},
        lambda e: {"intent": {"name": verdict(e), "confidence": winner(e)["score"]}},
    ],
)
def test_a_winner_is_found_in_a_table_under_any_name(init, name, shape):
    records = timed(shape)
    if name.endswith(".csv"):  # as pandas writes a dict
        records = [{key: str(value) for key, value in record.items()} for record in records]
    assert scores_of(init(records, name=name)) == pytest.approx(sorted(SCORES))


@pytest.mark.parametrize(("predicted", "true"), [("Label", "label"), ("tone", "tone")])
def test_a_winner_is_not_taken_for_the_truth_that_the_reference_has_under_its_name(
    init, predicted, true
):
    records = timed(lambda e: {predicted: verdict(e), "score": winner(e)["score"]})
    monitor = init(records, row=lambda e: {true: e["truth"], "score": e["score"]})
    assert not monitor.fields.label
    assert scores_of(monitor) == pytest.approx(sorted(SCORES))
