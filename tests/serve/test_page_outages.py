"""The page of a real daemon, while a private PostgreSQL and a private Redis go down and return."""

import json
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis
from playwright.sync_api import expect

from testkit.project import FILE_SOURCE, Project, make_events, wait_for
from testkit.servers import HOST, Postgres, free_port, postgres_programs, running
from tests.serve.browsing import poll


class Broker:
    """A Redis that keeps its stream through a crash."""

    def __init__(self, folder):
        self.port, self._folder, self._running = free_port(), folder, ExitStack()

    def start(self):
        options = ["--bind", HOST, "--port", self.port, "--dir", self._folder]
        durable = ["--appendonly", "yes", "--appendfsync", "always"]
        self._running.enter_context(running(["redis-server", *options, *durable], self.port))

    def crash(self):
        self._running.close()

    def publish(self, count, seconds):
        """Events of the last so many seconds."""
        with redis.Redis(HOST, self.port) as client, client.pipeline() as pipeline:
            for event in make_events(count, seconds, start=time.time() - seconds):
                pipeline.xadd("scores", {"e": json.dumps(event)})
            pipeline.execute()


@pytest.fixture(scope="module")
def site():
    if not (postgres_programs() and shutil.which("redis-server")):
        pytest.skip("needs PostgreSQL's programs and redis-server")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        postgres = stack.enter_context(Postgres(folder / "postgres", folder / "log"))
        broker = Broker(folder)
        stack.callback(broker.crash)
        broker.start()
        broker.publish(900, 1800)
        queue = f'name = "queue"\nkind = "redis"\nurl = "redis://{HOST}:{broker.port}"'
        sources = f'[[monitor.source]]\n{queue}\nstream = "scores"\n{FILE_SOURCE}'
        project = Project(folder / "project", postgres.url(), source=sources)
        daemon = stack.enter_context(project.daemon())
        yield SimpleNamespace(project=project, server=daemon, postgres=postgres, broker=broker)


def await_text(page, selector, text):
    def is_shown():
        poll(page)
        page.wait_for_timeout(700)
        return text in page.locator(selector).inner_text()

    wait_for(is_shown, f"{text!r} in {selector}")


@pytest.fixture
def page(site, visit):
    """Of a monitor that is live."""
    site.project.append([])
    page = visit(site)
    await_text(page, "#pulse", "Live")
    return page


def test_a_path_that_matches_no_file_shows_on_the_page_in_the_metrics_and_in_the_log(site, page):
    (site.project.folder / "events/a.jsonl").unlink()
    await_text(page, "#pulse", "No file")
    expect(page.locator("#notices")).to_contain_text("No file matches 'events/*'")
    expect(page.locator("#sources .badge")).to_have_text(["Up", "No file"])
    assert site.server.metric("prevmon_problem", kind="no_file", source="events/*") == 1
    assert "source events/*: no file matches" in site.server.log


def test_through_an_outage_of_postgresql(site, page):
    site.postgres.crash()
    await_text(page, "#pulse", "Database away")
    expect(page.locator("#caveat")).to_contain_text("Database away Last known figure")
    page.locator("#class").select_option("ham")
    expect(page.locator("#rate")).to_contain_text("% ham")
    expect(page.locator("#history-note")).to_contain_text("could not be loaded")
    expect(page.locator("#history canvas")).to_be_hidden()
    assert site.server.metric("prevmon_live") == 0

    site.postgres.start()
    await_text(page, "#pulse", "Live")
    expect(page.locator("#history canvas")).to_be_visible()
    expect(page.locator("#caveat")).to_be_hidden()


def test_through_an_outage_of_the_broker(site, page):
    site.broker.crash()
    await_text(page, "#pulse", "Source down")
    expect(page.locator("#notices")).to_contain_text("Source queue is down.")
    expect(page.locator("#caveat")).to_contain_text("Source down")
    expect(page.locator("#sources .badge").first).to_have_text("Down")

    site.broker.start()
    await_text(page, "#pulse", "Live")
    site.broker.publish(50, 1)
    await_text(page, "#sources", "950 events")
