"""Steps that the tests of the status page share."""

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def poll(page):
    """Have the page ask the daemon now, and not in up to five seconds."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def go_to(page, address):
    """Change the address of an open page, which costs far less than opening another."""
    page.evaluate("address => { location.hash = address; }", address)


def shown_rate(page):
    return float(page.locator("#rate strong").inner_text().rstrip("%")) / 100
