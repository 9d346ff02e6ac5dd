"""The one step that would improve an estimate."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from monitor.config.loading import load_config
from monitor.engine.references import fit_references
from monitor.estimation import note_phrases as phrases
from monitor.estimation.model_labels import model_note
from monitor.quantifiers.sample import RESHAPED
from monitor.reports.next_step import Situation, next_step
from monitor.store.label_totals import LabelTotals
from testkit.project import Project, make_events
from tests.serve.browsing import go_to
from tests.serve.served import TWO_QUANTIFIERS, serving
from tests.serve.streaming import SetClock

SOUND = {
    "segment": "all",
    "quantifier": "auto",
    "basis": "label_shift",
    "note": None,
    "prevalence": 0.2,
    "lower": 0.19,
    "upper": 0.21,
    "events": 900,
    "volume": 900,
    "labels": 0,
    "fit_pvalue": 0.5,
    "fit_failed": False,
}
HEDGED, LABELS = {"basis": "hedged"}, {"basis": "labels"}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    project = Project(
        tmp_path_factory.mktemp("sound"),
        keys='fields = { id = "id" }',
        tables=TWO_QUANTIFIERS + '[[monitor.quantifier]]\nmethod = "ac"\n'
        '[monitor.labels]\ncomplete_after = "3d"\n',
    )
    config = load_config(project.config)
    return Situation(SOUND, config.monitors[0], *fit_references(config), LabelTotals(), lambda: 0)


@pytest.mark.parametrize(
    ("row", "labels", "action", "words"),
    [
        ({}, {}, "label", "no longer needs that assumption. `prevmon audit export`"),
        ({}, {"waiting": 1}, "review", "1 event waits"),
        ({"fit_pvalue": None}, {}, "label", "With no fit check"),
        ({"lower": 0.1, "upper": 0.3}, {}, "longer_window", "20.0 points wide"),
        ({"basis": None, "quantifier": "cc"}, {}, "other_quantifier", "Go by auto"),
        ({"basis": None, "volume": None}, {}, "recompute", "prevmon recompute"),
        ({"fit_failed": True, "quantifier": "ac"}, {"waiting": 5}, "other_quantifier", "learns"),
        ({"prevalence": None, "note": "auto failed: no"}, {}, "check", "prevmon check"),
        ({"note": f"9% {phrases.NO_REFERENCE}"}, {}, "reference_groups", "no rows"),
        (HEDGED, {}, "label", "Label a sample"),
        (HEDGED, {"unmatched": 9, "joined": 2}, "match_labels", "9 match no event"),
        (HEDGED, {"immature": 9}, "await_labels", "3d old"),
        (HEDGED | {"note": phrases.LABELS_TOO_OLD}, {}, "label", "too old"),
        (HEDGED | {"note": phrases.LABELS_LEFT_OUT}, {"waiting": 5}, "random_labels", "left out"),
        (LABELS, {}, "label", "Keep the labels coming"),
        (LABELS | {"fit_failed": True}, {"waiting": 5}, "review", "5 events wait"),
        (LABELS | {"note": phrases.LABELS_AGEING}, {}, "label", "Label recent events"),
        (LABELS | {"note": RESHAPED}, {}, "label", "scores have changed"),
        (LABELS | {"note": model_note(9, 9, 9)}, {}, "error_rates", "reviewer_error_rates"),
    ],
)
def test_the_step_fits_the_state(sound, row, labels, action, words):
    step = next_step(replace(sound, row=SOUND | row, labels=LabelTotals(**labels)))
    assert step.action == action
    assert words in f"{step.title} {step.detail}"


def test_a_small_reference_is_blamed_only_where_its_error_dominates(project):
    project.configure(keys='segments = ["region"]')
    project.write_reference(rows=200)
    project.append(make_events(9000, 900, regions=["big"]))
    project.append(make_events(60, 900, seed=1, regions=["small"]))
    project.append(make_events(9, 900, seed=2, regions=["tiny"]))
    project.run_once()
    with serving(project) as served:
        series = {"monitor": "mail", "quantifier": "auto", "class": "spam"}
        big, small, tiny = (
            served.api("next-step", segment=f"region={name}", **series)
            for name in ("big", "small", "tiny")
        )
        assert big["action"] == "larger_reference"
        assert "100 of ham, 100 of spam" in big["detail"]
        assert small["action"] == tiny["action"] == "longer_window"
        assert "for want of events" in small["detail"]
        assert "takes 30 events" in tiny["detail"]
        for wrong, status in [("segment", 400), ("quantifier", 400), ("window_end", 404)]:
            asked = series | {wrong: "2020-01-01"}
            assert served.client.get("/api/v1/next-step", params=asked).status_code == status


@pytest.mark.parametrize(
    ("is_labelled", "action", "words"),
    [
        (lambda event: event["score"] > 0.5, "random_labels", "left out"),
        (lambda event: event["ts"] < "2026-01-01T00:10", "label", "too old to be used"),
    ],
)
def test_the_step_follows_what_an_evaluation_made_of_the_labels(
    project, is_labelled, action, words
):
    project.configure(
        window='size = "10m", lateness = "0s"',
        keys='fields = { label = "review" }',
        tables='[[monitor.quantifier]]\nmethod = "auto"\nmemory = 2\n',
    )
    events = make_events(1200, 2500)
    project.append(e | {"review": e["truth"]} if is_labelled(e) else e for e in events)
    project.run_once()
    with serving(project) as served:
        step = served.api("next-step", monitor="mail", quantifier="auto", class_="spam")
    assert step["action"] == action
    assert words in step["detail"]


def test_the_page_gives_the_step_of_the_chosen_series(live, visit):
    with serving(live, SetClock()) as served:
        page = visit(served, "#quantifier=cc")
        step = page.locator("#next-step")
        expect(page.locator("#rests-on")).to_contain_text("the classifier's own count")
        step.get_by_role("link", name="Show auto").click()
        expect(page.locator("#rests-on")).to_contain_text("still errs in the same way")
        expect(step).to_contain_text("Lengthen the window")
        go_to(page, "segment=region=gone&quantifier=cc")  # Its window is an earlier one.
        expect(step).to_contain_text("Go by auto")
        served.server.stop()
        go_to(page, "segment=region=eu")
        expect(page.locator("#rate")).to_have_text("Not available")
        expect(page.locator("#basis")).to_be_hidden()
