"""The files for Prometheus and Grafana, against real servers."""

import json
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import pytest
import yaml

from monitor.config.loading import load_config
from monitor.store.database import open_for_writing
from testkit.databases import fresh_database
from testkit.project import wait_for
from tests.serve.served import eventful_project, serving

ROOT = Path(__file__).parents[2]
PROMETHEUS, GRAFANA = ROOT / "deploy" / "prometheus", ROOT / "deploy" / "grafana"
ODD = r"""="a" \" it's C:\new (.*[/"""
needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs Prometheus"
)


def dashboard(name):
    return json.loads((GRAFANA / "dashboards" / f"prevmon-{name}.json").read_text())


def variables(board):
    return [each for each in board["templating"]["list"] if each["type"] == "query"]


def interpolated(query, chosen):
    """As the formats of Grafana's `formatRegistry` write the variables."""
    formats = {
        "raw": lambda value: value,
        "regex": lambda value: re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value),
        "sqlstring": lambda value: "'{}'".format(value.replace("'", "''").replace('"', r"\"")),
    }
    query = query.replace("$__rate_interval", "1m")
    return re.sub(r"\$\{(\w+):(\w+)\}", lambda found: formats[found[2]](chosen[found[1]]), query)


def queries(board):
    targets = [target for panel in board["panels"] for target in panel.get("targets", ())]
    return targets + [each.get("target", each) for each in board["annotations"]["list"]]


@needs_prometheus
@pytest.mark.parametrize(
    "line",
    [
        "check config prometheus.yml",
        "test rules prevmon.rules.test.yml prevmon.rules.days.test.yml",
        "test rules prevmon.rules.faults.test.yml",
    ],
)
def test_promtool_accepts(line):
    result = subprocess.run(["promtool", *line.split()], cwd=PROMETHEUS, capture_output=True)
    assert result.returncode == 0, result


def test_every_rule_is_tested_and_every_metric_in_use_is_served_and_documented(served):
    rules = (PROMETHEUS / "prevmon.rules.yml").read_text()
    tests = "".join(path.read_text() for path in PROMETHEUS.glob("*.test.yml"))
    assert [name for name in re.findall(r"- alert: (\w+)", rules) if name not in tests] == []
    exported = set(re.findall(r"# TYPE (prevmon_\w+)", served.client.get("/metrics").text))
    # This project has no queue, receiver, source of labels or season.
    exported |= {"prevmon_label_records_total", "prevmon_alert_season_seconds"}
    exported |= {"prevmon_source_backlog_messages", "prevmon_notifications_waiting"}
    assert set(re.findall(r"prevmon_\w+", rules)) <= exported
    assert set(re.findall(r"`(prevmon_\w+)`", (ROOT / "docs/metrics.md").read_text())) == exported


def test_the_committed_dashboards_are_what_the_script_writes(tmp_path):
    subprocess.run([sys.executable, GRAFANA / "generate.py", tmp_path], check=True)
    written = {path.name: path.read_text() for path in tmp_path.iterdir()}
    committed = {path.name: path.read_text() for path in (GRAFANA / "dashboards").iterdir()}
    assert written == committed, "run deploy/grafana/generate.py"


@pytest.mark.parametrize("name", ["metrics", "history"])
def test_panels_have_distinct_queries_and_a_provisioned_kind_of_source(name):
    provisioned = yaml.safe_load((GRAFANA / "provisioning/datasources/prevmon.yml").read_text())
    kinds = {source["type"] for source in provisioned["datasources"]}
    for panel in dashboard(name)["panels"]:
        if panel["type"] != "row":
            assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"])
            assert panel["datasource"]["type"] in kinds


@needs_prometheus
def test_a_name_with_quotes_breaks_the_queries(tmp_path):
    board = dashboard("metrics")
    chosen = {each["name"]: each["name"] + ODD for each in variables(board)}
    labels = ", ".join(f"{name}={json.dumps(value)}" for name, value in chosen.items())
    series = [
        {"series": f"prevmon_{name}{{{labels}}}", "values": "1"}
        for name in ("prevalence_ratio", "fit_failed")
    ]
    figures = {panel["title"]: panel.get("targets") for panel in board["panels"]}
    expressions = [figures[title][0]["expr"] for title in ("Estimate", "Fit check")]
    expressions += [f"count({each['expr']}) ^ 0 or vector(1)" for each in queries(board)]
    cases = [
        {"expr": interpolated(each, chosen), "exp_samples": [{"labels": "{}", "value": 1}]}
        for each in expressions
    ]
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": cases}]
    (tmp_path / "odd.yml").write_text(yaml.safe_dump({"tests": tests}))
    result = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "odd.yml"], capture_output=True
    )
    assert result.returncode == 0, result


@contextmanager
def prometheus_scraping(url, folder):
    """The shipped configuration, with this target and a quicker pace."""
    config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [url.removeprefix("http://")]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(PROMETHEUS / "prevmon.rules.yml", folder)
    port = free_port()
    arguments = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    arguments.append(f"--web.listen-address=127.0.0.1:{port}")
    process = subprocess.Popen(["prometheus", *arguments], cwd=folder, stderr=subprocess.DEVNULL)

    def ask(path, **parameters):
        try:
            response = client.get(path, params=parameters)
        except httpx.ConnectError:
            return None
        assert response.status_code in (200, 503), response.text
        return response.json()["data"] if response.is_success else None

    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}/api/v1", trust_env=False, timeout=60
        ) as client:
            yield ask
    finally:
        process.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@needs_prometheus
def test_every_query_of_the_metrics_dashboard_returns_data_from_the_demo(project):
    board, chosen = dashboard("metrics"), {}
    filled = partial(interpolated, chosen=chosen)
    config = (ROOT / "config.toml").read_text()
    project.config.write_text(config.replace("127.0.0.1:9753", "127.0.0.1:0"))
    with (
        project.daemon("demo", "-c", "config.toml") as demo,
        prometheus_scraping(demo.url, project.folder) as ask,
    ):
        for variable in variables(board):
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            values = partial(ask, f"label/{label}/values", **{"match[]": filled(selector)})
            chosen[variable["name"]] = wait_for(values, variable["query"])[0]

        def has_data(target):
            expression, now = filled(target["expr"]), time.time()
            if target.get("instant"):
                return ask("query", query=expression)["result"]
            return ask("query_range", query=expression, start=now - 60, end=now, step=1)["result"]

        for target in queries(board):
            wait_for(partial(has_data, target), target["expr"])
        rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
        assert rules
        assert not [rule for rule in rules if rule["health"] == "err"]
        assert not ask("query", query='ALERTS{alertstate="firing", severity="critical"}')["result"]


@needs_prometheus
def test_prometheus_reads_each_basis_as_the_dashboard_rules_and_manual_say(every_basis, tmp_path):
    (table,) = (p for p in dashboard("metrics")["panels"] if p["title"] == "Segments now")
    (query,) = (t["expr"] for t in table["targets"] if "estimate_basis" in t["expr"])
    query = interpolated(query, {"monitor": "mail", "quantifier": "auto", "class": "spam"})
    overrides = {
        o["matcher"]["options"]: o["properties"] for o in table["fieldConfig"]["overrides"]
    }
    words = overrides["Basis"][0]["value"][0]["options"]
    (example,) = re.findall(r"```promql\n(.*?)```", (ROOT / "docs/metrics.md").read_text(), re.S)
    with serving(every_basis) as served, prometheus_scraping(served.server.url, tmp_path) as ask:

        def results(expression):
            return wait_for(
                lambda: (ask("query", query=expression) or {}).get("result"), expression
            )

        def segments(expression):
            return {each["metric"]["segment"] for each in results(expression)}

        shown = {each["metric"]["segment"]: words[each["value"][1]] for each in results(query)}
        assert {segment: word["text"] for segment, word in shown.items()} == {
            "all": "hedged",
            "region=eu": "labels",
            "region=us": "label shift",
        }
        assert segments('ALERTS{alertname="PrevalenceEstimateHedged"}') == {"all"}
        assert segments('ALERTS{alertname="PrevalenceReferenceOutdated"}') == {"region=eu"}
        assert segments('ALERTS{alertname="PrevalenceEstimateUntrusted"}') == {"all", "region=us"}
        kept = [each["metric"] for each in results(example)]
        assert {m["segment"] for m in kept if m["quantifier"] == "auto"} == shown.keys() - {"all"}


def test_every_query_of_the_history_dashboard_returns_data_from_postgresql(tmp_path):
    board, chosen = dashboard("history"), {}
    since, until = "'2026-01-01T00:00:00Z'", "'2026-01-02T00:00:00Z'"
    macros = {
        "$__timeFilter(window_end)": f"window_end BETWEEN {since} AND {until}",
        "$__timeGroupAlias(window_end, $__interval)": (
            'floor(extract(epoch from window_end)/600)*600 AS "time"'
        ),
        "$__timeFrom()": since,
        "$__timeTo()": until,
    }

    def filled(query):
        for macro, text in macros.items():
            query = query.replace(macro, text)
        return interpolated(query, chosen)

    with fresh_database("postgresql") as url:
        project = eventful_project(tmp_path, url)
        for variable in variables(board):
            (chosen[variable["name"]],) = project.query(filled(variable["query"]))[0].values()
        assert chosen == {
            "monitor": "mail",
            "segment": "all",
            "quantifier": "auto",
            "class": "spam",
        }
        with (
            open_for_writing(load_config(project.config).database) as database,
            database.write() as connection,
        ):
            for table, column in [
                *((name, "name") for name in ("monitors", "segments", "classes")),
                *(("alerts", name) for name in ("monitor", "segment")),
                ("estimates", "quantifier"),
            ]:
                update = f"UPDATE {table} SET {column} = {column} || %s"
                connection.exec_driver_sql(update, (ODD,))
        chosen.update({name: value + ODD for name, value in chosen.items()})
        for target in queries(board):
            rows = project.query(filled(target["rawSql"]))
            assert rows, target["rawSql"]
            assert all(any(row[column] is not None for row in rows) for column in rows[0])

        (table,) = (each for each in board["panels"] if each["title"] == "Segments")
        by_segment = filled(table["targets"][0]["rawSql"])
        whole = max(row["Estimated count"] or 0 for row in project.query(by_segment))
        # Each event is in two of these windows, and must count once.
        windows = project.query(
            "SELECT sum(prevalence * volume) AS twice FROM prevalence_history WHERE segment LIKE "
            "'all%' AND quantifier LIKE 'auto%' AND class LIKE 'spam%'"
        )
        assert whole == pytest.approx(windows[0]["twice"] / 2, rel=0.05)
