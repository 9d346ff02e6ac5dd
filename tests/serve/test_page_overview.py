"""The overview of several monitors or labels."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from monitor import rates
from testkit.project import Project
from tests.serve.browsing import PHONE, go_to, poll
from tests.serve.fleet import fleet_project, monitor_table
from tests.serve.served import recorded_statements, rewrite_estimates, serving
from tests.serve.streaming import SetClock

BY_URGENCY = ["stopped", "campaign", "drifted", "mail"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return fleet_project(tmp_path_factory.mktemp("fleet"))


def tile(page, name):
    return page.locator(".tile").filter(has=page.locator(f"a strong:text-is('{name}')"))


def report_failing(served, name):
    healths = served.health.monitors
    served.report(monitors=[replace(each, keeps_failing=each.name == name) for each in healths])


def test_what_needs_attention_comes_first_says_why_and_stays_put_while_in_use(fleet, visit):
    with serving(fleet, SetClock()) as served:
        page = visit(served)
        names = page.locator(".tile a strong")
        expect(names).to_have_text(BY_URGENCY)
        expect(page.locator("#overview-title")).to_have_text("3 of 4 need attention")
        expect(page.locator("#pulse")).to_have_text("1 of 4 not live")
        expect(page.locator(".tile-head .badge")).to_have_text(
            ["Stopped", "Alert", "Doubtful", "Live"]
        )
        expect(page.locator(".why")).to_contain_text(
            ["No event has been counted for 30", "threshold has been firing", "no longer"]
        )
        expect(page.locator(".tile.old .dating")).to_have_text(
            "As of 1 Jan 2026, 00:25, 35 minutes ago"
        )
        (row,) = served.api("current", monitor="mail", class_="spam")["rows"]
        expect(tile(page, "mail").locator(".figure")).to_contain_text(
            rates.percent(row["prevalence"])
        )

        # One window of 1,700 is at 99%, and a day has none.
        expect(tile(page, "mail").locator("figcaption")).to_contain_text("Peak 99.0%")
        line = tile(page, "mail").locator(".rate")
        assert line.evaluate("line => line.getBBox().height") > 45
        assert line.get_attribute("d").count("M") == 2
        expect(tile(page, "campaign").locator("rect")).to_have_count(1)

        asked = []
        page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
        tile(page, "drifted").hover()
        report_failing(served, "mail")
        poll(page)
        expect(tile(page, "mail")).to_contain_text("Failing")
        expect(names).to_have_text(BY_URGENCY)
        assert set(asked) == {"monitors?", "overview?"}
        page.get_by_role("button", name="Sort by urgency").click()
        expect(names).to_have_text(["mail", *BY_URGENCY[:3]])

        tile(page, "campaign").locator("a").focus()
        report_failing(served, None)
        poll(page)
        expect(tile(page, "mail")).to_contain_text("Live")
        expect(names).to_have_text(["mail", *BY_URGENCY[:3]])
        page.keyboard.press("Enter")
        expect(page.locator("#warnings")).to_contain_text("Alert firing: threshold")
        expect(page.locator("#overview")).to_be_hidden()
        go_to(page, "class=ham")  # A link from before there were several.
        expect(page.locator("#history-title")).to_have_text("Share of ham over time")
        page.get_by_role("link", name="Overview").click()
        expect(names).to_have_text(BY_URGENCY)


def test_no_figure_looks_current_without_the_database_or_the_daemon(fleet, visit):
    with serving(fleet, SetClock()) as served:
        served.report(database_up=False)
        page = visit(served, **PHONE)
        expect(page.locator(".tile-head .badge")).to_have_text(["Database away"] * 4)
        expect(page.locator(".no-chart")).to_contain_text(["database is away"] * 4)
        expect(page.locator(".tile.old")).to_have_count(4)
        served.report(database_up=True)
        poll(page)
        expect(page.locator(".tile svg")).to_have_count(4)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        expect(page.locator("#monitors a")).to_have_text(["Overview"])
        served.server.stop()
        poll(page)
        expect(page.locator("#overview-title")).to_contain_text("As last seen on 1 Jan 2026, 01:00")
        expect(page.locator(".tile-head .badge")).to_have_text(["Offline"] * 4)
        expect(page.locator(".tile.old")).to_have_count(4)
        expect(page.locator("#overview")).not_to_contain_text("ago")
        tile(page, "mail").tap()
        expect(page.locator("#rate")).to_have_text("Not available")


def test_many_monitors_can_be_searched_and_one_without_an_estimate_says_so(fleet, tmp_path, visit):
    project = Project(tmp_path)
    shutil.copytree(fleet.folder, tmp_path, dirs_exist_ok=True)
    with project.config.open("a") as config:
        config.writelines(monitor_table(f"new-{number}") for number in range(7))
    newest = "(SELECT MAX(window_end) FROM estimates) - 600"
    rewrite_estimates(project, f"prevalence = NULL WHERE window_end >= {newest}")
    with serving(project, SetClock()) as served:
        page = visit(served)
        expect(page.locator("#monitors a")).to_have_text(["Overview"])
        expect(tile(page, "mail").locator(".figure")).to_have_text("No estimate")
        expect(tile(page, "mail")).to_contain_text("%, on 1 Jan 2026, 00:45")
        page.get_by_label("Find a monitor").fill("NEW-3")
        expect(page.locator(".tile")).to_contain_text(["No window yet"])
        page.get_by_label("Find a monitor").fill("<b>")
        expect(page.locator("#no-tiles")).to_contain_text("“<b>”")
        go_to(page, "monitor=mail")
        expect(page.locator("#monitors a")).to_contain_text(["10 to look at", "mail"])


def test_polls_of_the_overview_cost_no_query(fleet):
    with serving(fleet, SetClock()) as served:
        charts = served.api("overview/charts")
        with recorded_statements() as statements:
            assert len(served.api("overview")["entries"]) == 4
            assert served.api("overview/charts") == charts
        assert not statements
        assert served.client.get("/api/v1/overview?x=1").status_code == 400


def test_each_label_has_its_own_tile_with_its_own_alerts(tagged, visit):
    with serving(tagged) as served:
        page = visit(served)
        expect(page.locator(".tile a strong")).to_have_text(["adult", "spam", "toxic"])
        expect(page.locator(".why")).to_contain_text(["rule misfit", "rule threshold", "old"])
        expect(tile(page, "toxic")).not_to_contain_text("firing")
        expect(page.locator(".tile svg")).to_have_count(3)
        tile(page, "adult").click()
        expect(page.locator("#next-step")).to_contain_text("10 events wait for a label")
        expect(page.locator("#next-step a")).to_have_attribute(
            "href", "review#monitor=mail&class=adult"
        )
