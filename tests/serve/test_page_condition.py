"""The status page over work that has stopped, names that are gone and a daemon that is away."""

import shutil
from contextlib import suppress

from playwright.sync_api import expect

from monitor import rates
from monitor.errors import UserError
from testkit.project import START, Project, make_events
from tests.serve.browsing import go_to, poll
from tests.serve.served import THRESHOLD, serving
from tests.serve.streaming import DAY, NOW, SetClock, deliver, report_monitor, report_source


def expect_badge(page, text, tone):
    poll(page)
    expect(page.locator("#pulse")).to_have_text(text)
    expect(page.locator("#pulse")).to_have_class(f"badge {tone}")


def test_live_is_earned_also_with_a_segment_chosen(live, tmp_path, visit):
    project, clock = Project(tmp_path), SetClock()
    shutil.copytree(live.folder, tmp_path, dirs_exist_ok=True)
    with serving(project, clock) as served:
        page, sound = visit(served), served.health
        notices, caveat = page.locator("#notices"), page.locator("#caveat")

        def expect_everywhere(text, tone, words):
            for address in ("segment=region=eu", ""):
                go_to(page, address)
                expect(page.locator("#segment")).to_have_value(address[8:] or "all")
                expect_badge(page, text, tone)
                expect(notices).to_contain_text(words)
                expect(caveat).to_contain_text(f"{text} Last known figure")

        expect_badge(page, "Live", "good")  # Whatever the browser's clock says.
        expect(page.locator("#sources")).to_contain_text("Upevents/*2,200 events")
        expect(page.locator("#sources")).to_contain_text("under a minute ago")
        expect(caveat).to_be_hidden()

        go_to(page, "segment=region=gone")
        expect_badge(page, "Segment stopped", "warn")
        expect(notices).to_contain_text("no event in region=gone since 1 Jan 2026, 00:20 UTC")
        expect(caveat).to_contain_text("from 35 minutes ago")

        report_monitor(served, keeps_failing=True)
        expect_everywhere("Failing", "bad", "The estimates are not being renewed")
        expect(page.locator("#rules .good")).to_have_count(0)
        served.health = sound

        clock.now += 660
        expect_everywhere("Stopped", "bad", "No event has been counted for 11 minutes")
        expect(page.locator("#sources .badge")).to_have_text("Quiet")

        with suppress(UserError):  # A single run says so too.
            deliver(project, served, clock, ["not json"] * 20)
        served.refresh()
        expect_everywhere("All refused", "bad", "since 1 Jan 2026, 01:00 UTC was refused")

        clock.now += 100 * DAY
        deliver(project, served, clock, make_events(600, 600, start=NOW, seed=3))
        expect_everywhere("Old data", "warn", "3 months ago")
        report_source(served, backlog=10**9)
        expect_everywhere("Catching up", "", "Catching up on earlier events")


def test_a_link_to_a_name_that_is_gone_shows_no_other_figure(served, visit):
    page = visit(served)
    for kind, way_on in [
        ("monitor", "mail"),
        ("class", "ham"),
        ("quantifier", "cc"),
        ("segment", "all"),
    ]:
        go_to(page, f"{kind}=<b>old")
        expect(page.locator("#missing")).to_contain_text(f"There is no {kind} named “<b>old”")
        expect(page.locator("#monitor")).to_be_hidden()
        expect(page.locator("#pulse")).to_have_text("Not found")
        page.locator("#missing").get_by_role("link", name=way_on).click()
        expect(page.locator("#rate strong")).to_be_visible()
        assert "monitor=mail" in page.url and f"{kind}={way_on}" in page.url


def test_a_segments_own_alerts_come_first_and_every_text_is_dated(project, visit):
    project.configure(keys='segments = ["region"]', tables=THRESHOLD + 'segments = ["region"]')
    project.append(make_events(600, 1200, 0.9, regions=["own"]))
    project.append(make_events(9000, 600, 0.9, START + 600, 1, [f"r{n:02}" for n in range(60)]))
    project.append(make_events(100, 60, 0.9, START + 1200, 2, ["own"]))
    project.run_once()
    with serving(project) as served:
        page = visit(served, "#segment=region=own")
        alerts = page.locator("#alerts details")
        expect(alerts.first).to_contain_text("thresholdregion=own")
        dated = "Fired on 1 Jan 2026, 00:05 UTC. At that time: The rate of spam in region=own"
        expect(alerts.first).to_contain_text(dated)
        expect(page.locator("#warnings")).to_contain_text(dated)
        expect(page.locator("#alerts")).to_contain_text("Elsewhere: 60 firing")
        page.locator("#alerts").get_by_role("button", name="10 left").click()
        expect(alerts).to_have_count(61)
        page.locator("#alerts").get_by_role("link", name="region=r07").click()
        expect(page.locator("#sentence")).to_contain_text("in region=r07")
        expect(alerts.first).to_contain_text("region=r07")


class Network:
    """Holds back the page's requests whose address has `held` in it."""

    def __init__(self, page):
        self.held, self.waiting = None, []
        page.route("**/api/v1/*", self._route)

    def _route(self, route):
        if self.held and self.held in route.request.url:
            self.waiting.append(route)
        else:
            route.continue_()

    def release(self, then_hold=None):
        waiting, self.waiting, self.held = self.waiting, [], then_hold
        for route in waiting:
            route.continue_()


def test_nothing_old_passes_as_fresh_or_as_another_choices(live, visit):
    clock = SetClock()
    with serving(live, clock) as served:
        page = visit(served)
        page.clock.install()
        network, rate = Network(page), page.locator("#rate")
        network.held = "/monitors"  # A first visit, where the status is slow and the cards too.
        with page.expect_request("**/monitors*"):
            page.reload()
        page.clock.fast_forward(400)
        network.release(then_hold="/series")
        expect(rate).to_have_text("Loading…")
        network.release()
        expect(rate).to_contain_text("spam")

        network.held = "class=ham"  # A slow answer, which comes after the menu has changed again.
        page.locator("#class").select_option("ham")
        expect(rate).to_have_text("Loading…")
        expect(page.locator("#history-card")).to_have_css("opacity", "0")
        page.locator("#class").select_option("spam")
        expect(rate).to_contain_text("spam")
        network.release()
        expect_badge(page, "Live", "good")
        expect(rate).to_contain_text("spam")

        network.held = "/monitors"  # The tab was hidden for a day, and the daemon now hangs.
        page.clock.set_system_time(page.evaluate("Date.now()") / 1000 + DAY)
        expect_badge(page, "Connecting", "")
        expect(rate).to_have_text("Loading…")
        page.clock.fast_forward(7000)
        expect(page.locator("#notices")).to_contain_text("no answer came in 6 seconds")
        network.release()
        clock.now += 120
        expect_badge(page, "Live", "good")

        served.server.stop()
        expect_badge(page, "Offline", "bad")
        expect(page.locator("#notices")).to_contain_text("Offline since 1 Jan 2026, 01:02 UTC")
        expect(page.locator("#caveat")).to_contain_text("Offline Last known figure")
        expect(page.locator("#sources .badge")).to_have_text("Not known")
        assert " ago" not in page.locator("main").inner_text()
        page.locator("#class").select_option("ham")
        expect(rate).to_have_text("Not available")
        assert "%" not in page.locator("main").inner_text()
        page.locator("#class").select_option("spam")
        expect(rate).to_contain_text("% spam")


def test_each_monitor_has_its_own_condition_and_a_failed_card_says_so(live, tmp_path, visit):
    project = Project(tmp_path)
    shutil.copytree(live.folder, tmp_path, dirs_exist_ok=True)
    text = project.config.read_text()
    project.config.write_text(text + text[text.index("[[monitor]]") :].replace("mail", "chat"))
    with serving(project, SetClock()) as served:
        page = visit(served, "#monitor=mail")
        expect_badge(page, "Live", "good")
        expect(page.locator("#monitors a")).to_have_text(["Overview", "mail", "chatNo events yet"])
        page.route("**/api/v1/alerts?*", lambda route: route.fulfill(status=500))
        report_monitor(served, last_success=NOW + 1)
        expect_badge(page, "Incomplete", "warn")
        expect(page.locator("#alerts")).to_have_text("The alerts could not be loaded.")


def test_with_a_token_the_metrics_link_shows_the_metrics(live, visit):
    with serving(live, token="sesame") as served:
        page = visit(served)
        expect(page.locator("#pulse")).to_have_text("Locked")
        page.get_by_role("link", name="Metrics").click()
        page.locator("#token").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#metrics-text")).to_contain_text("prevmon_prevalence_ratio{")
        page.get_by_role("link", name="Back to the monitor").click()
        expect(page.locator("#rate")).to_contain_text("spam")
        page.get_by_role("link", name="Metrics").click()
        expect(page.locator("#metrics-text")).to_be_visible()
        assert "sesame" not in page.url


def test_a_changed_list_keeps_its_focus_and_rates_read_as_in_the_commands(served, visit):
    page = visit(served, "review")  # It shares these modules, and is the quicker to open.
    assert page.evaluate(
        """async () => {
          const { element, fill } = await import("./page/dom.js");
          const list = document.body.appendChild(element("ul"));
          const show = (names, text) => fill(list, ...[...names].map((name) =>
            element("li", {}, element("a", { href: `#${name}${text}` }, name), text)));
          show("abc", "1");
          const link = list.children[2].firstChild;
          link.focus();
          show("cda", "2");
          return [list.textContent, link.hash, link === document.activeElement];
        }"""
    ) == ["c2d2a2", "#c2", True]
    shares = [0, 1e-13, 3e-9, 0.00052, 0.000999, 0.00999, 0.254, 0.99948, 1 - 3e-9, 1]
    rows = [(share, 0.99 * share, min(1.01 * share, 1)) for share in shares]
    written = page.evaluate(
        """async rows => {
          const { percent, percents } = await import("./page/words.js");
          return rows.map(([prevalence, lower, upper]) =>
            [percent(prevalence), ...percents({ prevalence, lower, upper })]);
        }""",
        [list(row) for row in rows],
    )
    assert written == [[rates.percent(row[0]), *rates.percents(*row)] for row in rows]
    assert written[3][0] == "0.052%"
