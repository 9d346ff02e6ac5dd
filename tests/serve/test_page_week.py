"""Against last week: the card, and the sharing of comparisons between pages."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from monitor import rates
from monitor.serve.api import compare as compare_api
from monitor.serve.api import slow_answers
from monitor.store import monitors
from tests.serve.browsing import go_to, poll
from tests.serve.fleet import WEEKS_NOW, weeks_project
from tests.serve.served import serving
from tests.serve.streaming import DAY, SetClock


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    return weeks_project(tmp_path_factory.mktemp("weeks"))


class Comparisons:
    """Notes each comparison that the server makes, and holds it while `may_end` is clear."""

    def __init__(self, compare):
        self._compare, self.made = compare, []
        self.begun, self.may_end = threading.Event(), threading.Event()
        self.may_end.set()

    def __call__(self, reader, question, *rest):
        self.made.append(question.segments[0])
        self.begun.set()
        assert self.may_end.wait(60)
        return self._compare(reader, question, *rest)


@pytest.fixture
def comparisons(monkeypatch):
    noted = Comparisons(compare_api.compare_history)
    monkeypatch.setattr(compare_api, "compare_history", noted)
    yield noted
    noted.may_end.set()


def test_the_card_follows_the_choice_and_lists_only_findings_unasked(weeks, comparisons, visit):
    clock = SetClock(WEEKS_NOW)
    with serving(weeks, clock) as served:
        page = visit(served)
        card, sentence = page.locator("#week-card"), page.locator("#week-sentence")
        listed = page.locator("#week-segments tbody td:first-child")
        expect(page.locator("#week-figures dt")).to_have_text(
            ["6 – 12 Jan 2026", "13 – 19 Jan 2026", "Difference"]
        )
        page.get_by_role("button", name="Monday to Sunday").click()
        found = served.api("compare", class_="spam", period="week")
        whole = found["rows"][0]
        size, lower, upper = rates.signed_points(
            whole["difference"], whole["difference_lower"], whole["difference_upper"]
        )
        expect(sentence).to_have_text(found["sentence"])
        expect(page.locator("#week-figures dd:not(.quiet)")).to_have_text(
            [*rates.percents_apart(whole["against"], whole["prevalence"]), f"{size} points Up"]
        )
        expect(card).to_contain_text(f"95% interval {lower} to {upper}")
        expect(page.locator("#week-remarks")).to_contain_text("errs alike")
        expect(page.locator("#week-doubts")).to_be_hidden()
        expect(listed).to_have_text(["region=eu Its rate moved", "The rest of region"])
        parts = page.locator("#week-segments td:last-child").all_inner_texts()
        assert sum(map(float, parts)) == pytest.approx(100 * whole["difference"], abs=0.011)
        page.locator("#week-others").click()
        expect(listed).to_contain_text(["moved", "<b>apac Does not stand out", "us Does not"])

        # A slow comparison holds up nothing, outlasts polls, and leaves no other in its place.
        comparisons.may_end.clear()
        card.get_by_role("link", name="region=us").click()
        expect(page.locator("#sentence")).to_contain_text("in region=us")
        expect(sentence).to_have_text("Comparing…")
        expect(card).not_to_contain_text("%", use_inner_text=True)
        with page.expect_response("**/problems?*"):
            poll(page)
        comparisons.may_end.set()
        expect(sentence).to_contain_text("no clear change in the rate of spam in region=us")
        assert comparisons.made.count("region=us") == 1

        clock.now += 90 * DAY
        go_to(page, "quantifier=cc&class=ham")
        expect(sentence).to_contain_text("ham is down")
        expect(sentence).to_contain_text("not corrected")
        expect(page.locator("#week-doubts")).to_contain_text("This is not the past week")

        page.route("**/compare?*", lambda route: route.fulfill(status=503, json={"detail": "away"}))
        go_to(page, "segment=region=eu")
        expect(sentence).to_contain_text("could not be loaded. Away.")
        expect(page.locator("#week-figures")).to_be_hidden()


def test_too_little_history_is_explained_without_a_comparison(live, comparisons, visit):
    with serving(live, SetClock()) as served:
        sentence = visit(served).locator("#week-sentence")
        expect(sentence).to_contain_text("too little history: it begins on 1 Jan 2026")
        expect(sentence).to_contain_text("reach 9 Jan 2026")
    assert not comparisons.made


def test_many_pages_share_one_comparison_and_leave_a_query_slot_free(weeks, comparisons):
    with serving(weeks, SetClock(WEEKS_NOW)) as served, ThreadPoolExecutor(6) as pages:
        comparisons.may_end.clear()
        segments = ["all", "region=eu"] * 3
        asked = [pages.submit(served.api, "compare", segment=s, max_age=60) for s in segments]
        assert comparisons.begun.wait(60)
        assert served.api("history", limit=1)["rows"]
        assert len(comparisons.made) == 1
        comparisons.may_end.set()
        assert [each.result()["rows"][0]["segment"] for each in asked] == segments
        assert sorted(comparisons.made) == ["all", "region=eu"]


def test_a_kept_comparison_ends_with_its_age_or_if_cheap_with_new_history(
    weeks, comparisons, monkeypatch
):
    clock = SetClock(WEEKS_NOW)
    with serving(weeks, clock) as served:

        def is_made(seconds_later, **parameters):
            clock.now += seconds_later
            before = len(comparisons.made)
            served.api("compare", segment="region=us", **parameters)
            return len(comparisons.made) > before

        assert [is_made(0), is_made(0)] == [True, True]
        assert [is_made(wait, max_age=60) for wait in (0, 59, 1)] == [True, False, True]
        with served.database.write() as connection:
            monitors.note_history_changed(connection, served.monitors[0].id)
        served.refresh()
        monkeypatch.setattr(slow_answers, "_REST", 1e9)
        assert not is_made(1, max_age=60)
        monkeypatch.setattr(slow_answers, "_REST", 0)
        assert is_made(1, max_age=60)
