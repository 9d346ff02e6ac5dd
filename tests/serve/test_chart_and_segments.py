"""The status page's chart and its table of segments, in Chromium."""

import re
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from playwright.sync_api import expect

from monitor.reports.history_plot import plot_history
from monitor.store.filter import Filter
from monitor.times import format_time, parse_time
from testkit.project import START, make_events
from tests.serve import long_history
from tests.serve.browsing import PHONE, go_to, poll, shown_rate
from tests.serve.long_history import HOURS, LONG_NAME, SPIKE, end
from tests.serve.served import serving

PLOT = """async () => {
  const { data, scales: { x, y } } = (await import("./page/history-chart.js")).chart.plot;
  return { times: data[0], rates: data[1], failed: data[6], bounds: [x.min, x.max], top: y.max };
}"""
# The colours within two pixels of a time, this far below the top of the chart.
COLOURS = """async ([time, down]) => {
  const { plot } = (await import("./page/history-chart.js")).chart;
  const [left, top] = [plot.valToPos(time, "x", true) - 2, plot.bbox.top + down];
  const { data } = plot.ctx.getImageData(left, top, 5, 1);
  const hex = (at) => (data[at] << 16 | data[at + 1] << 8 | data[at + 2]).toString(16);
  return [0, 4, 8, 12, 16].map(hex);
}"""
NOTE_CLIPPED_TEXT = """() => {
  window.ticks = [];
  const draw = CanvasRenderingContext2D.prototype.fillText;
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const size = this.measureText(text);
    const [left, right] = [x - size.actualBoundingBoxLeft, x + size.actualBoundingBoxRight];
    window.ticks.push({ text, clipped: left < 0 || right > this.canvas.width });
    draw.call(this, text, x, y);
  };
}"""
BROKEN_WORDS = """() => {
  const [broken, texts] = [[], document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT)];
  while (texts.nextNode()) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/[a-z]+/gi)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(word);
    }
  }
  return broken;
}"""
# Whether a menu has room for its choice, on one line or several.
MENU_FITS = """(menu) => {
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = getComputedStyle(menu).font;
  const { width } = pen.measureText(menu.selectedOptions[0].text);
  const lines = Math.ceil(width / (menu.clientWidth - 36));
  return lines * 16 <= menu.clientHeight - 10 && menu.getBoundingClientRect().right <= innerWidth;
}"""


@pytest.fixture(scope="module")
def long(tmp_path_factory):
    with long_history.serving_long_history(tmp_path_factory.mktemp("long")) as served:
        yield served


def zoom_of(page):
    """The hours that the address names, once the chart has loaded them."""
    wanted = parse_qs(urlsplit(page.evaluate("location.href")).fragment)
    first, last = ((parse_time(wanted[key][0], 0) - START) // 3600 for key in ("from", "to"))
    times = (
        f"{format_time(end(hour))[8:10].lstrip('0')} .*, {hour % 24:02}:00"
        for hour in (first, last)
    )
    expect(page.locator("#history-note")).to_contain_text(
        re.compile("Zoomed to " + " . ".join(times))
    )
    return first, last


def place(page, share):
    """The point at that share of the chart's width."""
    over = page.locator("#history .u-over")
    over.scroll_into_view_if_needed()
    box = over.bounding_box()
    return {"x": box["x"] + share * box["width"], "y": box["y"] + 60}


def test_one_window_in_110_days_shows_and_a_zoom_fetches_the_detail_and_stays(long, visit):
    page = visit(long, "#monitor=mail&range=All")
    note = page.locator("#history-note")
    expect(note).to_contain_text(
        "Of 2,639 windows, it shows the lowest and highest in every 6 hours"
    )
    plot = page.evaluate(PLOT)
    rates = dict(zip(plot["times"], plot["rates"], strict=True))
    assert rates[end(SPIKE)] == 0.99 <= plot["top"] and len(rates) < HOURS / 2
    assert [time for time, rate in rates.items() if rate is None] == [end(long_history.MISSING)]
    failed = [time for time, rate in zip(rates, plot["failed"], strict=True) if rate]
    assert failed == [end(long_history.FIT_FAILED)]
    below = page.locator("#history .u-over").bounding_box()["height"] + 2
    for hour, down, colour in (
        (long_history.HEDGED, -6, "dd8a00"),
        (long_history.MISSING, below, "172033"),
    ):
        assert colour in page.evaluate(COLOURS, [end(hour), down])
        assert colour not in page.evaluate(COLOURS, [end(hour + 24), down])

    page.mouse.move(**place(page, (SPIKE - 20) / HOURS))
    page.mouse.down()
    page.mouse.move(**place(page, (SPIKE + 20) / HOURS))
    page.mouse.up()
    first, last = zoom_of(page)
    assert (first, last) == pytest.approx((SPIKE - 20, SPIKE + 20), abs=4)
    zoomed = page.evaluate(PLOT)
    assert zoomed["times"] == [end(hour) for hour in range(first, last + 1)]
    assert zoomed["bounds"] == [end(first), end(last)] and max(zoomed["rates"]) == 0.99

    with page.expect_response("**/monitors*"):
        poll(page)
    assert page.evaluate(PLOT) == zoomed
    page.reload()
    zoom_of(page)
    assert page.evaluate(PLOT) == zoomed
    page.go_back()
    expect(note).to_contain_text("Of 2,639 windows")
    page.go_forward()
    zoom_of(page)
    page.locator("#history .u-over").dblclick()
    expect(note).to_contain_text("Of 2,639 windows")

    go_to(page, "monitor=mail&from=2026-02-30&to=soon")
    expect(note).to_contain_text("no zoom that can be read")
    go_to(page, "monitor=mail&from=2020-01-01&to=2020-01-02")
    expect(note).to_contain_text("There are no windows in this time range")


def test_the_keyboard_zooms_and_moves_and_buttons_keep_the_focus(long, visit):
    page = visit(long, "#monitor=mail&range=All")
    week = page.get_by_role("button", name="7d")
    week.press("Enter")
    expect(week).to_have_attribute("aria-pressed", "true")
    expect(week).to_be_focused()
    page.locator("#history").focus()
    for key, before_the_end in ("+", (126, 42)), ("ArrowLeft", (168, 84)), ("-", (210, 42)):
        page.keyboard.press(key)
        assert zoom_of(page) == tuple(HOURS - hours for hours in before_the_end)
    expect(week).to_have_attribute("aria-pressed", "false")
    later = page.get_by_role("button", name="Later")
    later.press("Enter")
    assert zoom_of(page) == (HOURS - 168, HOURS)
    expect(later).to_have_attribute("aria-disabled", "true")
    expect(later).to_be_focused()
    page.locator("#history").press("Escape")
    expect(week).to_have_attribute("aria-pressed", "true")


def test_a_finger_and_a_pinch_zoom(long, visit):
    page = visit(long, "#monitor=mail&range=All", **PHONE)
    device = page.context.new_cdp_session(page)

    def touch(*fingers):
        for kind, part in ("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1):
            points = [place(page, a + part * (b - a)) for a, b in fingers]
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    for fingers, shares in [
        ([(0.25, 0.75)], (0.25, 0.75)),
        ([(0.4, 0.1), (0.6, 0.9)], (0.4375, 0.5625)),
        ([(0.1, 0.3), (0.9, 0.7)], (0.375, 0.625)),
    ]:
        before = page.url
        touch(*fingers)
        expect(page).not_to_have_url(before)
        assert zoom_of(page) == pytest.approx([share * HOURS for share in shares], abs=15)
    before = page.url
    # The headless shell has a mouse in its corner even on a phone, and soon takes the pointer back.
    page.evaluate("addEventListener('mouseleave', (event) => event.stopPropagation(), true)")
    page.touchscreen.tap(**place(page, 0.5))
    expect(page.locator("#history .u-legend")).to_contain_text("% at 2")
    assert page.url == before


@pytest.mark.parametrize("width", [320, 390])
def test_a_phone_cuts_no_menu_word_or_tick_and_a_rare_rate_fills_the_axis(long, visit, width):
    page = visit(long, "#monitor=mail", **PHONE | {"viewport": {"width": width, "height": 700}})
    page.evaluate(NOTE_CLIPPED_TEXT)
    series = f"segment={quote(LONG_NAME)}&quantifier=classify_and_count_baseline"
    go_to(page, f"monitor=mail&{series}&range=1d")
    expect(page.locator("#history-cut")).to_have_text(
        "The naive count reaches 2.0%, above the chart."
    )
    assert 0.00004 < page.evaluate(PLOT)["top"] < 0.0001
    ticks = page.evaluate("ticks")
    assert {"0.004%", "21 Apr"} <= {tick["text"] for tick in ticks}
    assert not [tick for tick in ticks if tick["clipped"]]
    page.locator("#search").fill("e")
    for menu in page.locator(".controls select").all():
        assert menu.evaluate(MENU_FITS)
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#segments").evaluate("table => table.scrollWidth <= table.clientWidth")


def test_a_segment_that_stopped_a_day_ago_is_found_dated_and_not_called_current(project, visit):
    project.configure(
        window='size = "1h", step = "1h", lateness = "0s"', keys='segments = ["region"]'
    )
    project.append(make_events(1500, 3 * 3600, 0.3, regions=["gone"]), "gone.jsonl")
    project.append(make_events(2750, 27 * 3600 + 1800, 0.05, seed=1, regions=["eu"]))
    project.run_once()
    with serving(project) as served:
        page = visit(served)
        row = page.locator("#segments tbody tr", has_text="region=gone")
        expect(row).to_contain_text("Stopped Last estimate 1 Jan 2026, 03:00")
        expect(page.locator("#segments-note")).to_contain_text("the hour to 2 Jan 2026, 03:00 UTC")
        assert page.locator("#segments .state").count() == 1
        page.locator("#segment").select_option(label="region=gone (stopped)")
        expect(page.locator("#sentence")).to_contain_text("1 Jan 2026, 03:00")
        expect(page.locator("#caveat")).to_contain_text("Segment stopped")
        assert shown_rate(page) == pytest.approx(0.3, abs=0.07)
        expect(row).to_contain_text(page.locator("#rate strong").inner_text())
        assert page.evaluate(PLOT)["times"] == [end(1), end(2), end(3)]


def test_the_table_names_its_class_and_window_and_says_why_it_is_empty(long, visit):
    page = visit(long, "#monitor=mail&range=1d")
    names, card = page.locator("#segments tbody td:first-child a"), page.locator("#segments-card")
    card.get_by_role("button", name="Show 100 more of 134").click()
    card.get_by_role("button", name="Show all 134").click()
    expect(names).to_have_count(134)
    card.get_by_role("button", name="No estimate now 1").click()
    expect(page.locator("#segments tbody")).to_contain_text("Last estimate 20 Apr 2026, 14:00")
    card.get_by_role("button", name="Stopped 1").click()
    names.click()
    expect(page.locator("#history-note")).to_contain_text("last estimate is of 9 Jan 2026, 08:00")
    assert page.evaluate(PLOT)["times"] == [end(hour) for hour in range(176, 201)]

    card.get_by_role("button", name="All 134").click()
    page.locator("#segments").get_by_role("button", name="Estimate").click()
    page.locator("#search").fill("R13 region")
    with page.expect_response("**/monitors*"):
        poll(page)
    expect(names).to_have_text(["region=r130", "region=r13"])
    expect(page.locator("#search")).to_be_focused()

    page.locator("#monitors").get_by_role("link", name="topics").click()
    expect(card).to_contain_text("None of the 3 segments of topics has “R13 region” in its name.")
    card.get_by_role("button", name="Clear the search").click()
    expect(card).to_contain_text("Share of news by segment")
    expect(card).to_contain_text("By auto, in the hour to 1 Jan 2026, 05:00 UTC.")
    expect(names).to_have_text(["desk=a", "all", "desk=b"])
    expect(page.locator("#by-class tbody td:first-child")).to_have_text(long_history.TOPICS)
    page.locator("#by-class").get_by_role("link", name="misinformation").click()
    expect(card).to_contain_text("Share of misinformation by segment")
    expect(names).to_have_text(["desk=b", "all", "desk=a"])
    page.get_by_role("link", name="Overview").click()
    subject = page.locator(".tile").get_by_text("news (1 of 4 classes)")
    assert subject.evaluate("text => text.scrollWidth <= text.clientWidth")


def test_without_the_database_the_table_has_the_newest_window_and_says_so(long, visit):
    page = visit(long, "#monitor=topics")
    expect(page.locator("#segments tbody tr")).to_have_count(3)
    page.route(re.compile("/api/v1/(segments|series)"), lambda route: route.fulfill(status=503))
    go_to(page, "monitor=mail")
    expect(page.locator("#segments-note")).to_contain_text("have stopped could not be loaded")
    expect(page.locator("#states")).to_contain_text("All 133")
    expect(page.locator("#history-note")).to_have_text("The history could not be loaded.")


def test_the_plot_of_the_command_shows_the_spike_too(long, tmp_path):
    path = tmp_path / "plot.svg"
    plot_history(long.snapshots.reader(), Filter(monitor="mail", quantifier="auto"), None, path)
    assert "100%" in path.read_text()
