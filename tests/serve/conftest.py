"""Chromium for both pages, and a project whose events wait for labels."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from testkit.project import Project
from tests.serve.audited import audited_project
from tests.serve.streaming import live_project

QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-first-run"),
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    # The headless shell is the same engine, at about half the processor time.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("needs chromium-headless-shell or chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens the page. Any script error, broken policy or request elsewhere fails the test."""
    faults, pages = [], []

    def note_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    def open_page(served, address="", **options):
        home = served.server.url
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", note_console)
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request))
        page.goto(f"{home}/{address}")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="session")
def live(tmp_path_factory):
    """Shared, so no test may change it. Serve it with a `SetClock`."""
    return live_project(tmp_path_factory.mktemp("live"))


@pytest.fixture(scope="session")
def _audited_original(tmp_path_factory):
    return audited_project(tmp_path_factory.mktemp("audited"))


@pytest.fixture
def audited(_audited_original, tmp_path):
    """A copy of its own, since labels change it."""
    project = Project(tmp_path)
    shutil.copytree(_audited_original.folder, tmp_path, dirs_exist_ok=True)
    return project
