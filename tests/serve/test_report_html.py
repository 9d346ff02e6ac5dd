from tests.cli.running import run


def test_the_html_report_stands_alone_fits_a_phone_and_keeps_names_as_text(
    browser, six_days, tmp_path
):
    file = tmp_path / "report.html"
    file.write_text(run(six_days, "report --period day --format html").stdout, encoding="utf-8")
    page, requests = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file.as_uri())

    assert requests == [file.as_uri()] and page.locator("script, img, a, link").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".answer").inner_text().startswith("On 5 January 2026, an estimated")
    assert "region=<img src=x>|*a* [b](http://c)" in page.locator("bdi").all_inner_texts()
    # Five days have an estimate, no line crosses the sixth, and the last is not over.
    counts = [page.locator(mark).count() for mark in ("circle", ".trend", ".gap", "circle.flagged")]
    assert counts == [5, 3, 1, 1]
    low, high = (page.locator("circle").nth(at).bounding_box() for at in (2, 3))
    assert high["y"] < low["y"] - 50 and high["x"] > low["x"]
    page.close()
