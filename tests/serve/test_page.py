"""The status page in Chromium."""

import pytest
from playwright.sync_api import expect

from monitor.alerts.sensitivity import Sensitivity
from monitor.serve.health import MonitorHealth, SourceHealth
from monitor.store import alert_states
from testkit.project import START, make_events
from tests.engine.labelling import export
from tests.serve.browsing import shown_rate
from tests.serve.served import (
    LABEL_SOURCE,
    NOTE,
    eventful_project,
    project_with_labels,
    rewrite_estimates,
    serving,
)

# The opaque colour just above the chart, at a share of its width.
STRIP_COLOUR = """(over, share) => {
  const canvas = over.parentElement.querySelector("canvas").getContext("2d");
  const x = over.offsetLeft + share * over.offsetWidth;
  const [red, green, blue, alpha] = canvas.getImageData(x, over.offsetTop - 6, 1, 1).data;
  return alpha < 255 ? null : `#${(red << 16 | green << 8 | blue).toString(16)}`;
}"""


def estimate(served, **series):
    wanted = {"segment": "all", "quantifier": "auto", "class": "spam", **series}
    return served.api("current", **wanted)["rows"][0]["prevalence"]


def test_the_page_shows_the_rate_the_charts_a_failed_fit_alerts_and_sources(served, visit):
    page = visit(served)
    expect(page.locator("#sentence")).to_contain_text("500 events in the 10 minutes to 1 Jan 2026")
    assert shown_rate(page) == pytest.approx(estimate(served), abs=0.0005)
    expect(page.locator("#warnings")).to_contain_text("The fit check fails")
    expect(page.locator("#history canvas")).to_be_visible()
    expect(page.locator("#scores canvas")).to_be_visible()
    expect(page.locator("#alerts")).to_contain_text("Firing")
    expect(page.locator("#alerts")).to_contain_text("Resolved")
    expect(page.locator("#sources")).to_contain_text("9,005 events · 2 rejects")
    page.locator("#history .u-over").hover()
    expect(page.locator("#history .u-legend")).to_contain_text("% at 1 Jan 2026, 01:")
    assert "default-src 'none'" in served.client.get("/").headers["content-security-policy"]


@pytest.mark.parametrize(
    ("address", "name", "sentence", "warning", "tone"),
    [
        ("segment=all", "Hedged", "can still miss", "go by the interval", "warn"),
        (
            "segment=region=eu",
            "Labels",
            "true class was checked",
            "the labels correct for that",
            "",
        ),
        ("segment=region=us", "Reference", "assumes that it still errs", "may be far off", "bad"),
        ("quantifier=cc", "Uncorrected", "own count", "may be far off", "bad"),
    ],
)
def test_the_summary_and_its_warning_follow_the_basis(
    every_basis, visit, address, name, sentence, warning, tone
):
    with serving(every_basis) as served:
        page = visit(served, f"#{address}")
        expect(page.locator("#rests-on")).to_contain_text(sentence)
        expect(page.locator("#rests-on .badge")).to_have_text(name)
        about_fit = page.locator("#warnings .notice").first
        expect(about_fit).to_contain_text(warning)
        expect(about_fit).to_have_class(f"notice {tone}")
        assert page.locator("#rate.doubtful").count() == (name != "Labels")
        # The misfit is told once, with one figure.
        expect(page.locator("#warnings .notice")).to_have_count(2)
        expect(page.locator("#warnings")).to_contain_text("Alert firing: misfit. Fired on 1 Jan")
        expect(page.locator("#warnings")).not_to_contain_text("At that time")
        assert ("Volume" in page.locator("#facts").inner_text()) == (name == "Labels")


def test_the_chart_and_the_segments_show_bases_and_notes(every_basis, visit):
    with serving(every_basis) as served:
        page = visit(served)
        expect(page.locator("#warnings")).to_contain_text(NOTE)
        expect(page.locator("#segments .noted")).to_have_attribute("title", NOTE)
        page.locator("#segments").get_by_role("button", name="Basis").click()
        bases = page.locator("#segments tbody td:nth-child(6)")
        expect(bases).to_have_text(["Hedged", "Reference", "Labels", "–"])
        chart = page.locator("#history .u-over")
        width = chart.bounding_box()["width"]
        for share, words, colour in [
            (0.05, "An earlier release stored it", None),
            (0.25, "That assumes", "#c5cedb"),
            (0.5, "true class was checked", "#13713f"),
            (0.9, f"can still miss. {NOTE}", "#dd8a00"),
        ]:
            chart.hover(position={"x": share * width, "y": 50})
            expect(page.locator("#history-point")).to_contain_text(words)
            assert chart.evaluate(STRIP_COLOUR, share) == colour


def test_a_hedge_is_explained_in_a_window_that_passes_its_own_check(project, visit):
    project.append(make_events(900, 900))
    project.run_once()
    rewrite_estimates(project, "basis = 'hedged'")
    with serving(project) as served:
        page = visit(served)
        expect(page.locator("#facts")).to_contain_text("Passes")
        expect(page.locator("#warnings")).to_contain_text("Recent windows, taken together")


def test_a_window_of_the_first_release_is_not_called_a_count(project, visit):
    project.append(make_events(900, 900))
    project.run_once()
    rewrite_estimates(project, "basis = NULL, volume = NULL")
    with serving(project) as served:
        page = visit(served)
        expect(page.locator("#rests-on .badge")).to_have_text("Not recorded")
        assert "weight" not in page.locator("#sentence").inner_text()
        assert "strip" not in page.locator("#history-note").inner_text()


def test_choosing_a_series_and_sorting_segments(served, visit):
    page = visit(served)
    names = page.locator("#segments tbody td:first-child a")
    header = page.locator("#segments").get_by_role("button", name="Segment")
    header.click()
    expect(names).to_have_text(["all", "region=eu", "region=quiet", "region=us"])
    header.click()
    expect(names).to_have_text(["region=us", "region=quiet", "region=eu", "all"])
    names.first.click()
    page.locator("#quantifier").select_option("cc")
    page.locator("#class").select_option("ham")
    page.reload()
    expect(page.locator("#sentence")).to_contain_text("in region=us")
    expect(page.locator("#rate")).to_contain_text("ham")
    wanted = {"segment": "region=us", "quantifier": "cc", "class": "ham"}
    assert shown_rate(page) == pytest.approx(estimate(served, **wanted), abs=0.0005)


def test_a_segment_named_script_stays_text_also_on_a_dark_phone(tmp_path, visit):
    names = ("<script>", "<img src=x onerror=alert(1)>", "#&=%" + "w" * 100, "\u202eevil")
    with serving(eventful_project(tmp_path, regions=names)) as served:
        page = visit(served, viewport={"width": 360, "height": 740}, color_scheme="dark")
        for name in (*names[:-1], r"\u202eevil"):  # which would reverse the figures after it
            page.locator("#segments").get_by_role("link", name=f"region={name}").click()
            expect(page.locator("#sentence")).to_contain_text(f"in region={name}")
        assert page.locator("main script, main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 19, 27)")


def test_with_no_data_yet_and_then_filling_in_by_itself(project, visit):
    with serving(project) as served:
        page = visit(served)
        expect(page.locator("#rate")).to_have_text("No events yet")
        expect(page.locator("#pulse")).to_have_text("No events yet")
        project.append(make_events(200, 100))
        project.run_once()
        served.refresh()
        expect(page.locator("#sentence")).to_contain_text("This window is not final")
        expect(page.locator("#history canvas")).to_be_visible()


def test_bare_predictions_say_that_no_fit_check_is_possible(project, visit):
    rows = ["ham,ham"] * 90 + ["ham,spam"] * 10 + ["spam,spam"] * 80 + ["spam,ham"] * 20
    (project.folder / "reference.csv").write_text("\n".join(["label,truth", *rows]))
    project.configure(keys='fields = { prediction = "truth" }')
    project.append(make_events(900, 900))
    project.run_once()
    with serving(project) as served:
        page = visit(served)
        expect(page.locator("#warnings")).to_contain_text("No fit check is possible")
        expect(page.locator("#facts")).to_contain_text("No check")


def test_a_quiet_window_shows_the_reason_and_no_rate(project, visit):
    project.append(make_events(8, 900))
    project.run_once()
    with serving(project) as served:
        page = visit(served)
        expect(page.locator("#rate")).to_have_text("No estimate")
        expect(page.locator("#sentence")).to_contain_text("min_events")


def test_the_page_asks_for_the_token_and_keeps_it_out_of_the_address(eventful, visit):
    with serving(eventful, token="öpen sesame") as served:
        page = visit(served)
        expect(page.locator("#token")).to_be_focused()
        page.locator("#token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#token-error")).to_have_text("That is not the token.")
        page.locator("#token").fill("öpen sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#rate")).to_contain_text("spam")
        page.reload()
        expect(page.locator("#rate")).to_contain_text("spam")
        assert "sesame" not in page.url


def test_a_source_that_is_down_and_a_daemon_that_has_gone(served, visit):
    label = served.monitors[0].config.sources[0].label
    down = SourceHealth(label, "file", False, error="<b>permission denied")
    served.report(monitors=[MonitorHealth("mail", [down])])
    page = visit(served)
    expect(page.locator("#notices")).to_contain_text("is down. <b>permission denied")
    served.server.stop()
    page.locator("#class").select_option("ham")
    expect(page.locator("#notices")).to_contain_text("The daemon does not answer")


def test_each_rule_shows_what_it_can_see_in_the_chosen_segment(project, visit):
    kinds = ("stale", "change", "threshold")  # The first watches only the whole stream.
    tables = "".join(f'[[monitor.alert]]\nkind = "{kind}"\n' for kind in kinds) + "above = 0.6"
    project.configure(keys='segments = ["region"]', tables=tables)
    project.append(make_events(900, 900, regions=["eu"]))
    project.append(make_events(1, 1, regions=["mars"]))
    project.run_once()
    with serving(project) as served:
        page = visit(served)
        rules, move = page.locator("#rules li"), 100 * (0.6 - estimate(served))
        expect(rules.locator(".badge")).to_have_text(["Watching", "Warming up", "Watching"])
        expect(rules.last).to_contain_text(f"spam move by {move:.1f} points")
        expect(page.locator("#labels-card")).to_be_hidden()
        page.evaluate("location.hash = 'segment=region=mars'")
        expect(page.locator("#rules-title")).to_contain_text("in region=mars")
        expect(rules.locator(".badge")).to_have_text(["Warming up", "Blind"])
        blind = {"change": [Sensitivity("all", "spam", blind="The readings <i>vary.")]}
        with served.database.write() as connection:
            alert_states.write_sensitivities(connection, served.monitors[0].id, blind)
        with serving(project) as restarted:
            warnings = visit(restarted).locator("#warnings")
            expect(warnings).to_contain_text("The rule change is blind. The readings <i>vary.")


def test_labels_and_their_source_are_shown_and_waiting_events_link_to_the_review(tmp_path, visit):
    project = project_with_labels(tmp_path)
    rewrite_estimates(project, "basis = 'hedged'")
    with serving(project) as served:
        page = visit(served)
        expect(page.locator("#labels strong")).to_have_text(["30", "10", "7", "2"])
        expect(page.locator("#labels")).to_contain_text("model-labelled")
        expect(page.locator("#labels")).to_contain_text('"<b>typo"')
        expect(page.locator("#sources li").last).to_contain_text(
            f"{LABEL_SOURCE}39 labels · 1 reject"
        )
        expect(page.locator("#review")).to_be_hidden()
        assert "label a sample" not in page.locator("main").inner_text().lower()
        export(project, 10)
        served.refresh()
        page.reload()
        expect(page.locator("#review")).to_contain_text("10 events wait")
        expect(page.locator("#review")).to_have_attribute("href", "review#monitor=mail")


def test_a_misfit_that_has_ended_no_longer_asks_for_labels(project, visit):
    project.append({**e, "score": 0.1 + e["score"] / 4} for e in make_events(3000, 1800))
    project.append(make_events(6000, 3600, start=START + 1800, seed=1))
    project.run_once()
    rewrite_estimates(project, "basis = 'labels'")
    with serving(project) as served:
        assert [alert["kind"] for alert in served.api("alerts")["alerts"]] == ["misfit"]
        page = visit(served, "#range=All")
        expect(page.locator("#alerts summary").first).to_contain_text("Resolvedmisfit")
        assert "label a sample" not in page.locator("main").inner_text().lower()
