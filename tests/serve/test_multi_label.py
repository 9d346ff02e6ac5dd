"""The API, the metrics and both pages."""

from playwright.sync_api import expect

from tests.serve.audited import WRITE_TOKEN, reviewing
from tests.tagged import CLASSES, stored


def test_the_api_and_the_metrics_give_each_class_its_fit_and_no_inner_name(tagged):
    with reviewing(tagged) as served:
        paths = "metrics", *(f"api/v1/{p}" for p in ("current", "history", "alerts", "rules"))
        for text in (served.client.get(f"/{path}").text for path in paths):
            assert "~class" not in text
            assert not any(f"not {name}" in text for name in CLASSES)

        def by_class(metric):
            own = (s for s in served.samples(metric) if s.labels.get("segment", "all") == "all")
            return {sample.labels["class"]: sample.value for sample in own}

        assert by_class("prevmon_fit_failed") == {"toxic": 0, "spam": 0, "adult": 1}
        assert by_class("prevmon_audit_waiting_events") == dict.fromkeys(CLASSES, 10)
        assert [sample.value for sample in served.samples("prevmon_events_total")] == [900]
        rules = served.api("rules", segment="all")["rules"]
        assert sorted((rule["alert"], rule["class"]) for rule in rules) == [
            *(("misfit", name) for name in sorted(CLASSES)),
            ("stale", ""),
            ("threshold", "spam"),
        ]
        scores = [served.api("scores", monitor="mail", class_=name) for name in CLASSES]
        assert [each["observed"][0] > 0 for each in scores] == [True, True, False]
        assert served.client.get("/api/v1/scores?monitor=mail").status_code == 400


def test_the_status_page_lists_every_class_and_the_review_page_asks_about_one(tagged, visit):
    with reviewing(tagged) as served:
        page = visit(served, "#monitor=mail")
        expect(page.locator("#history-title")).to_have_text("Share of toxic over time")
        expect(page.locator("#monitor")).not_to_contain_text("The fit check fails")
        expect(page.locator("#segments")).not_to_contain_text("firing")
        expect(page.locator("#alerts")).to_contain_text("adult in all")
        rows = page.locator("#by-class tbody tr")
        expect(rows).to_contain_text(list(CLASSES))
        expect(rows).to_contain_text(["Passes–", "Passes1 firing", "Fails1 firing"])
        page.locator("#by-class").get_by_role("link", name="adult", exact=True).click()
        expect(page.locator("#monitor")).to_contain_text("The fit check fails")
        expect(page.locator("#rate")).to_be_in_viewport()
        expect(page.locator("#alerts summary").last).to_contain_text("spam in all")
        page.locator("#class").select_option("spam")
        expect(page.locator("#alerts summary").last).to_contain_text("adult in all")
        page.go_back()
        expect(page.locator("#rate")).to_contain_text("adult")

        address = page.locator("#review").get_attribute("href")
        page = visit(served, f"{address}&token={WRITE_TOKEN}")
        expect(page.locator("#classes button")).to_have_text(["1not adult", "2adult"])
        event_id = page.locator("#event-id").inner_text()
        page.keyboard.press("2")
        expect(page.locator("#asked a")).to_have_text(["toxic (10)", "spam (10)", "adult (9)"])
        assert stored(tagged, "audit_events") == {(event_id, "adult"): 1}
