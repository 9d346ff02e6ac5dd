"""A project's database behind the real server, in this process."""

import time
from contextlib import contextmanager
from dataclasses import dataclass, replace

import httpx
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.loading import load_config
from monitor.config.root import ServerConfig
from monitor.engine.references import fit_references
from monitor.engine.registration import register_monitors
from monitor.serve.health import Health, MonitorHealth, SourceHealth
from monitor.serve.server import start_server
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.store.database import open_for_writing
from testkit.project import START, Project, make_events
from tests.engine.labelling import append_labels, labelled_project

TWO_QUANTIFIERS = '[[monitor.quantifier]]\nmethod = "auto"\n[[monitor.quantifier]]\nmethod = "cc"\n'
THRESHOLD = '[[monitor.alert]]\nkind = "threshold"\nabove = 0.4\n'
HOUR = 3600
LABEL_SOURCE = "labels:labels/*"
NOTE = "The <b>newest</b> labels cost $5 and $6, and are too old."


def eventful_project(folder, database="sqlite:///prevalence.db", regions=("eu", "us")):
    """Three hours: a calm one, a campaign, and one whose scores fit no mixture."""
    project = Project(
        folder,
        database,
        keys='segments = ["region"]',
        tables=TWO_QUANTIFIERS + THRESHOLD + '[[monitor.alert]]\nkind = "misfit"\n',
    )
    project.append(make_events(3000, HOUR, 0.1, regions=regions))
    project.append(make_events(5, 60, start=START + 600, seed=5, regions=["quiet"]))
    project.append(make_events(3000, HOUR, 0.7, START + HOUR, 1, regions))
    drifted = make_events(3000, HOUR, 0.1, START + 2 * HOUR, 2, regions)
    project.append({**event, "score": 0.1 + event["score"] / 4} for event in drifted)
    project.append(["not json", '{"ts": "2026-01-01T00:00:00Z", "score": 7}'])
    project.run_once()
    return project


def every_basis_project(folder):
    """`eventful_project` with its rows rewritten, so that the displays meet every basis.

    `all` has half an hour as the first release stored it, then label shift, labels, and in the
    last hour a hedge. `region=eu` rests on labels and is weighted. `region=us` assumes label shift.
    """
    project, auto = eventful_project(folder), "quantifier = 'auto' AND prevalence IS NOT NULL"
    of = "segment_id = (SELECT id FROM segments WHERE name = '{}')".format
    rewrite_estimates(
        project,
        f"basis = 'label_shift', note = NULL WHERE {auto}",
        f"basis = 'labels' WHERE {auto} AND {of('region=eu')}",
        f"volume = 2.5 * events WHERE {of('region=eu')}",
        f"basis = 'labels' WHERE {auto} AND {of('all')} AND window_end > {START + HOUR}",
        f"basis = 'hedged', note = '{NOTE}' "
        f"WHERE {auto} AND {of('all')} AND window_end > {START + 2 * HOUR}",
        f"basis = NULL, volume = NULL WHERE window_end <= {START + HOUR // 2}",
    )
    return project


def project_with_labels(folder, database=None):
    """30 labels are joined, 10 of them a model's. 7 are too recent, 2 unmatched and 1 refused."""
    project = labelled_project(folder, 'join_for = "30d"\ncomplete_after = "10m"', database)
    events = make_events(900, 1800)
    project.append(events)
    append_labels(project, events[:20] + events[-7:])
    append_labels(project, events[20:30], reviewer="model:small")
    odd = [("nobody", "ham"), ("<b>typo", "spam"), ("refused", "eggs")]
    append_labels(project, [{"id": name, "truth": label} for name, label in odd])
    project.run_once()
    return project


@contextmanager
def recorded_statements():
    statements = []
    listener = (sa.Engine, "before_cursor_execute", lambda *args: statements.append(args[2]))
    sa.event.listen(*listener)
    try:
        yield statements
    finally:
        sa.event.remove(*listener)


def rewrite_estimates(project, *changes):
    with open_for_writing(load_config(project.config).database) as db, db.write() as connection:
        for change in changes:
            connection.execute(sa.text(f"UPDATE estimates SET {change}"))


@dataclass
class Served:
    database: object
    monitors: list
    snapshots: SnapshotCache
    health: Health
    server: object = None
    client: httpx.Client = None

    def refresh(self):
        self.snapshots.refresh(self.monitors)

    def report(self, **changes):
        self.health = replace(self.health, **changes)

    def api(self, path, **parameters):
        named = {key.rstrip("_"): value for key, value in parameters.items()}
        response = self.client.get(f"/api/v1/{path}", params=named)
        assert response.status_code == 200, response.text
        return response.json()

    def samples(self, name):
        return samples(self.client.get("/metrics").text, name)


def samples(text, name):
    families = text_string_to_metric_families(text)
    return [sample for family in families for sample in family.samples if sample.name == name]


@contextmanager
def serving(project, clock=time.time, **server_keys):
    config = load_config(project.config)
    with open_for_writing(config.database) as database:
        monitors = register_monitors(database, config.monitors, fit_references(config), clock)
        healths = [
            MonitorHealth(
                monitor.name,
                [SourceHealth(source.label, source.kind, True, 0) for source in monitor.sources],
                evaluation_seconds=0.01,
                last_success=clock(),
                quantifier_failures={quantifier.label: 0 for quantifier in monitor.quantifiers},
            )
            for monitor in config.monitors
        ]
        served = Served(
            database, monitors, SnapshotCache(database, clock), Health(True, monitors=healths)
        )
        served.refresh()
        settings = ServerConfig(**{"listen": "127.0.0.1:0", **server_keys})
        served.server = start_server(settings, served.snapshots, lambda: served.health, clock)
        try:
            url = f"http://127.0.0.1:{served.server.port}"
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as served.client:
                yield served
        finally:
            served.server.stop()
