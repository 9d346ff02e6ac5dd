"""The review page in Chromium."""

import re
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from testkit.project import START, Project, make_events
from tests.serve.audited import (
    BUDGET,
    WRITE_TOKEN,
    audited_project,
    reviewing,
    stored_labels,
    with_write_token,
)
from tests.serve.served import HOUR, serving

UNLOCKED = f"review#token={WRITE_TOKEN}"
KEYS = {"ham": "1", "spam": "2"}
SIMPLE_POST = """([url, row]) =>
  void fetch(url, { method: "POST", mode: "no-cors", body: JSON.stringify(row) })"""
CODES = 'async (names) => (await import("./page/review/keys.js")).classCodes(names)'
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def server(audited):
    with reviewing(audited, token="read") as served:
        yield served


def shown_id(page):
    return page.locator("#event-id").inner_text()


def judge(page, count=1):
    """Press the right key for each of the next events, and return their labels by id."""
    given = {}
    for _ in range(count):
        label = page.locator("#event dd").inner_text().split()[-1]
        given[shown_id(page)] = label
        page.keyboard.press(KEYS[label])
    return given


def saved(page, server):
    expect(page.locator("#saving")).to_have_text("All saved")
    return {event_id: label for event_id, (label, _) in stored_labels(server).items()}


def numbers(locator):
    return [float(number) for number in re.findall(r"([\d.]+)%", locator.inner_text())]


def test_labelling_by_keyboard_amends_the_estimate_and_then_narrows_it(tmp_path, visit):
    project = with_write_token(audited_project(tmp_path, schedule="1d"))
    with project.daemon() as daemon:
        page = visit(SimpleNamespace(server=daemon), UNLOCKED)
        (before,) = numbers(page.locator("#estimate .share"))
        judge(page, 8)
        expect(page.locator("#estimate")).to_contain_text("8 labels")
        few_low, few_high = numbers(page.locator("#estimate .now"))
        judge(page, BUDGET - 8)
        expect(page.locator("#event")).to_contain_text("Nothing is waiting")
        expect(page.locator("#progress-words")).to_have_text(f"{BUDGET} answered here, 0 waiting")
        expect(page.locator("#estimate")).to_contain_text(f"{BUDGET} labels")
        expect(page.locator("#estimate .share")).to_contain_text("Labels")
        (after,) = numbers(page.locator("#estimate .share"))
        low, high = numbers(page.locator("#estimate .now"))
    assert WRITE_TOKEN not in daemon.log and "This is" not in daemon.log
    assert abs(after - 50) < 0.7 * abs(before - 50)
    assert low < after < high
    assert high - low < few_high - few_low


def test_undo_cannot_tell_and_the_reviewers_name(server, visit):
    page = visit(server, UNLOCKED)
    page.locator("#reviewer").click()  # Unlike typing, this waits until the field is shown.
    page.keyboard.type("kim 12u")
    page.keyboard.press("Enter")
    first = shown_id(page)
    page.keyboard.press("1")
    second = shown_id(page)
    page.keyboard.press("?")
    assert saved(page, server) == {first: "ham", second: "cannot tell"}
    page.keyboard.press("u")
    assert (shown_id(page), saved(page, server)) == (second, {first: "ham"})
    page.keyboard.press("Backspace")
    assert shown_id(page) == first
    expect(page.locator("#undo")).to_be_disabled()
    page.keyboard.press("2")
    assert (shown_id(page), saved(page, server)) == (second, {first: "spam"})
    assert stored_labels(server)[first] == ("spam", "kim 12u")


def test_a_held_key_a_double_click_and_a_shortcut_label_nothing_unseen(server, visit):
    page = visit(server, UNLOCKED)
    shown_id(page)
    page.keyboard.press("Alt+2")
    for _ in range(3):
        page.keyboard.down("1")
    page.keyboard.up("1")
    assert len(saved(page, server)) == 1
    page.get_by_role("button", name="spam").dblclick()
    page.keyboard.press("Space")
    assert sorted(saved(page, server).values()) == ["ham", "spam"]


def test_two_reviewers_get_different_events_and_a_reload_keeps_its_own(server, visit):
    kim, lee = visit(server, UNLOCKED), visit(server, UNLOCKED)
    before = shown_id(lee)
    lee.reload()
    assert shown_id(lee) == before
    given = [judge(page) for _ in range(5) for page in (kim, lee)]
    saved(kim, server)
    assert len(saved(lee, server)) == len(given) == 10
    server.api("audit", holder="a third", limit=BUDGET)
    late = visit(server, UNLOCKED)
    expect(late.locator("#event")).to_contain_text("Others have the rest")


def test_no_label_is_lost_to_an_outage_a_closed_tab_or_a_lost_answer(audited, visit):
    with reviewing(audited) as server:
        page = visit(server, UNLOCKED)
        given = judge(page)
        saved(page, server)
    given |= judge(page, 3)
    page.keyboard.press("u")
    given.popitem()
    expect(page.locator("#saving")).to_have_text("Offline")
    expect(page.locator("#troubles")).to_contain_text("kept in this browser")
    assert "This is" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    page.evaluate("sessionStorage.clear()")
    page.goto("about:blank")
    with reviewing(audited, listen=f"127.0.0.1:{server.server.port}") as server:
        page.goto(f"{server.server.url}/review")
        expect(page.locator("#troubles")).to_contain_text("3 answers to send")
        page.locator("#write-token").fill(WRITE_TOKEN)
        page.keyboard.press("Enter")
        shown_id(page)
        page.route("**/labels?*", lambda route: (route.fetch(), route.abort()), times=1)
        given |= judge(page)
        assert saved(page, server) == given


def test_an_answer_that_the_daemon_refuses_is_reported(server, visit):
    page = visit(server, UNLOCKED)
    shown_id(page)
    page.evaluate("""async () => {
      const { keep } = await import("./page/review/outbox.js");
      keep({ monitor: "mail", id: "gone", label: "ham" });
      keep({ monitor: "renamed", id: "a", label: "ham" });
    }""")
    given = judge(page)
    expect(page.locator("#troubles")).to_contain_text("1 answer refused. gone:")
    expect(page.locator("#troubles")).to_contain_text("no monitor 'renamed'")
    page.get_by_role("button", name="Discard them").click()
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#troubles")).to_be_empty()
    assert saved(page, server) == given


def test_text_stays_text_and_the_score_stays_hidden_on_a_dark_phone(tmp_path, visit):
    text = '<img src=x onerror=alert(1)><a href="javascript:alert(1)">' + "w" * 1500

    def hostile(event):
        return {**event, "text": text, "id": f"<b>/{event['id']}?"}

    with reviewing(audited_project(tmp_path, change=hostile)) as server:
        page = visit(server, UNLOCKED, color_scheme="dark", **PHONE)
        expect(page.locator("#event dd")).to_have_text(text)
        assert page.locator("main img, main b, dd *").count() == 0
        link = page.locator("#event a").get_attribute("href")
        assert link.startswith("https://admin.example/items/%3Cb%3E%2F")
        assert not re.search(r"score|probab|\d\.\d", page.locator("#task").inner_html(), re.I)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 19, 27)")
        expect(page.locator("#undo")).to_be_in_viewport(ratio=1)
        page.get_by_role("button", name="spam").tap()
        assert list(saved(page, server).values()) == ["spam"]


def test_only_a_web_address_becomes_a_link(server, visit):
    def with_a_script(route):
        audit = route.fetch().json()
        events = [{**event, "link": "javascript:alert(1)"} for event in audit["events"]]
        route.fulfill(json={**audit, "events": events})

    page = visit(server, UNLOCKED)
    page.route("**/audit?*", with_a_script)
    page.reload()
    expect(page.locator("#event")).to_contain_text("javascript:alert(1)")
    assert page.locator("#event a").count() == 0
    page.unroute_all(behavior="ignoreErrors")


def test_each_of_many_classes_has_its_key(tmp_path, visit):
    with reviewing(many_class_project(tmp_path, [f"c{n}" for n in range(1, 41)])) as server:
        page = visit(server, UNLOCKED)
        first = shown_id(page)
        for key in ("1", "Escape", "3", "7"):
            page.keyboard.press(key)
        assert saved(page, server) == {first: "c37"}
        expect(page.locator("#estimate")).to_contain_text("No quantifier of this monitor learns")
        assert page.evaluate(CODES, ["0", "1", "2"]) == ["0", "1", "2"]
        assert page.evaluate(CODES, ["1", "10"]) == ["01", "10"]
        for count, width in ((12, 1), (32, 1), (33, 2), (100, 2)):
            codes = page.evaluate(CODES, [f"c{n}" for n in range(count)])
            assert (len(set(codes)), set(map(len, codes))) == (count, {width})


def many_class_project(folder, classes):
    project = Project(
        folder,
        classes=classes,
        window='size = "1h", lateness = "0s"',
        keys='fields = { id = "id", prediction = "guess" }',
        tables='[monitor.labels]\nbudget = 5\nevery = "1h"\n[[monitor.quantifier]]\nmethod = "cc"',
    )
    rows = [f"{name},{name}" for name in classes] * 20
    (project.folder / "reference.csv").write_text("\n".join(["label,guess", *rows]))
    events = make_events(300, HOUR) + make_events(50, 60, start=START + HOUR)
    project.append({**e, "guess": classes[n % len(classes)]} for n, e in enumerate(events))
    project.run_once()
    return project


def test_the_page_asks_for_the_write_token_and_keeps_it_out_of_the_address(server, visit):
    page = visit(server, "review")
    for token, complaint in (("wröng ☃", "not the write token"), ("read", "only reads")):
        page.locator("#write-token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#unlock-error")).to_contain_text(complaint)
    page.goto(f"{server.server.url}/{UNLOCKED}&monitor=mail")
    expect(page.locator("#event dd")).to_contain_text("This is")
    assert page.url == f"{server.server.url}/review#monitor=mail"
    page.goto(f"{server.server.url}/review#monitor=gone")
    expect(page.locator("#dead-end")).to_contain_text("There is no monitor 'gone'")


def test_without_a_write_token_or_an_audit_the_page_says_what_to_set(eventful, visit):
    with serving(eventful) as server:
        expect(visit(server, "review").locator("#dead-end")).to_contain_text("write_token =")
    with reviewing(eventful) as server:
        expect(visit(server, UNLOCKED).locator("#dead-end")).to_contain_text("budget = 50")


def test_another_sites_page_cannot_post_even_if_a_proxy_adds_the_token(audited, browser, recorder):
    with serving(audited, write_token="plain") as server, closing(browser.new_page()) as page:
        row = {"id": server.api("audit")["events"][0]["id"], "label": "spam"}
        page.set_extra_http_headers({"Authorization": "Bearer plain"})
        page.goto(recorder.url)  # Any page on another port will do: this one is an error's.
        with page.expect_response("**/labels") as posted:
            page.evaluate(SIMPLE_POST, [f"{server.server.url}/api/v1/labels", row])
        assert (posted.value.status, stored_labels(server)) == (403, {})
