"""Reports that rest on labels, and their words for someone who does not know the tool."""

import numpy as np
import pytest

from monitor.estimation.difference import notes
from monitor.reports.period_report.plain_words import in_plain_words
from testkit.project import START, Project, draw_scores, make_events
from tests.cli.running import rows_of, run

DAY, MONDAY = 86_400, START + 4 * 86_400
NAMES = "ham", "spam"


def test_bare_predictions_with_weights_groups_crossings_and_labels_by_id(tmp_path):
    keys = (
        'segments = [["region", "app"]]\nreference_by = "region"\nweight_kind = "exposure"\n'
        'fields = { id = "id", weight = "views", prediction = "verdict" }\n'
        'labels.join_for = "7d"'
    )
    source = '[[monitor.labels.source]]\nkind = "file"\npath = "labels.jsonl"'
    project = Project(tmp_path, window='size = "1d"', keys=keys, tables=source)
    rng, known = np.random.default_rng(0), np.arange(400) % 2
    rows = (
        f"{NAMES[label]},{NAMES[int(score > 0.5)]},{region}\n"
        for region, separation in (("eu", 3.0), ("us", 2.0))
        for label, score in zip(known, draw_scores(known, rng, separation), strict=True)
    )
    (tmp_path / "reference.csv").write_text("label,prediction,region\n" + "".join(rows))
    days = [make_events(800, DAY, rate, START + n * DAY, n) for n, rate in enumerate((0.1, 0.4))]
    for event in (events := [*days[0], *days[1]]):
        is_spam = event["truth"] == "spam"
        event |= {"verdict": NAMES[event.pop("score") > 0.5], "views": 1 + is_spam, "app": "ios"}
    project.append(events)
    project.append([{"id": e["id"], "label": e["truth"]} for e in events[::4]], "../labels.jsonl")
    project.run_once(lambda: START + 3 * DAY)

    def truth(day, region):
        own = [event for event in day if region in (None, event["region"])]
        return np.average([e["truth"] == "spam" for e in own], weights=[e["views"] for e in own])

    for segment, region in (("all", None), ("region=eu,app=ios", "eu")):
        _, row = rows_of(project, f"report --period day --class spam --segment {segment}")
        before, after = (truth(day, region) for day in days)
        assert (row["basis"], row["change_basis"]) == ("labels", "labels")
        assert row["count_lower"] < after * row["volume"] < row["count_upper"]
        assert 0.2 < row["change_lower"] < after - before < row["change_upper"]
    text = run(project, "report --period day --format markdown").stdout
    assert "The rate is up by" in text and "- Labels: " in text and "errs alike" not in text


def test_a_drift_that_few_labels_or_none_have_seen_is_said(tmp_path):
    project = Project(tmp_path, window='size = "1d"', keys='fields = { label = "review" }')
    for day in range(8):
        events = make_events(400, DAY, start=MONDAY + day * DAY, seed=day)
        for index, event in enumerate(events):
            event["score"] **= 0.5 if day else 1
            if day < 7 and index % (40 if day else 4) == 0:
                event["review"] = event["truth"]
        project.append(events)
    project.run_once()
    week, _ = rows_of(project, "report --class spam")
    assert (week["labels"], week["basis"]) == (160, "labels") and "can miss" in week["note"]
    text = run(project, "report --period day --limit 1 --format markdown").stdout
    assert "less sure than usual" in text.split("**")[1] and "| earlier labels |" in text


@pytest.mark.parametrize(
    ("note", "caveats"),
    [
        (
            "9 labels were left out, as they do not look like a random sample: 60.5% of the "
            "labelled events are predicted 'spam', against 20.1% of all. Label every exported "
            "event. The newest labels are older than memory = 26 allows. The interval spans them.",
            [
                "9 labels were left out, as they may not be typical of the whole period.",
                "The newest labels are too old to use. The interval spans them.",
            ],
        ),
        (
            "Only site=a.org fails the fit check, so the classifier may treat it differently: give "
            "the reference a column 'site', and set reference_by = \"site\".",
            ["The classifier may treat site=a.org differently from the rest."],
        ),
        ("Something new. It has 2.5 parts.", ["Something new.", "It has 2.5 parts."]),
    ],
)
def test_a_document_has_each_caveat_of_a_note_without_its_advice(note, caveats):
    assert in_plain_words(note) == caveats


def test_a_change_is_between_periods_and_not_sides():
    for note in (notes.UNLIKE, notes.MISFIT, notes.OTHER_ERRORS, notes.OUT_OF_RANGE):
        (caveat,) = in_plain_words(note)
        assert "side" not in caveat and "reference" not in caveat and "The interval" in caveat
