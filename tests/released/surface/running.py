"""What only a running installation shows: columns, routes, metrics and notifications."""

import json
import time
from pathlib import Path

import httpx
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families

from testkit.feeds import KafkaFeed
from tests.released.installation import Installation, RecordingReceiver, wait_for
from tests.released.make.traffic import SimulatedTraffic, json_lines

ALERT_KINDS = ("change", "threshold", "misfit", "stale", "rejects")
CALM_MINUTES, MINUTES = 30, 45
OUTPUTS = {
    "history": "history --format csv",
    "alerts": "alerts --format csv",
    "rejects": "rejects --format csv",
    "check": "check --monitor mail --format csv",
    "quantify": "quantify events.jsonl -r reference.csv -m cc --format csv",
    "backtest": "backtest -r reference.csv --resample -m cc --window 50 --format csv",
    "audit export": "audit export -n 5",
    "audit export --scores": "audit export --pending --scores",
}
REQUESTS = (
    "/",
    "/healthz",
    "/readyz",
    "/metrics",
    "/api/v1/monitors",
    "/api/v1/current",
    "/api/v1/history?limit=1",
    "/api/v1/alerts?limit=1",
    "/api/v1/scores?monitor=mail",
    "/api/v1/history?monitor=unknown",
)


def describe(prevmon, folder):
    with RecordingReceiver() as recorder, KafkaFeed() as kafka:
        installation = Installation(
            prevmon,
            folder,
            "sqlite:///prevalence.db",
            RECEIVER_URL=recorder.url,
            KAFKA_BROKERS=kafka.source()["brokers"],
            KAFKA_TOPIC=kafka.name,
        )
        installation.append(_files())
        with installation.daemon() as url, httpx.Client(base_url=url, trust_env=False) as client:
            # The receivers refuse until this is noted, since only waiting notifications are shown.
            wait_for(lambda: _shows_everything(recorder, client))
            described = {
                "routes": _routes(client.get("/openapi.json").json()),
                "responses": {path: _response(client.get(path)) for path in REQUESTS},
                "metrics": _metrics(client.get("/metrics").text),
            }
            recorder.accepting = True
            wait_for(lambda: _has_every_alert(recorder))
            described["notifications"] = _notifications(recorder.bodies)
        return described | {
            "output columns": {
                name: _in_order(installation.command(*line.split()).splitlines()[0].split(","))
                for name, line in OUTPUTS.items()
            },
            "SQL columns": _sql_columns(installation),
            "methods": _methods(installation),
        }


def _files():
    """The events end now, since only recent alerts are sent. The last ones rise and do not fit."""
    traffic, start = SimulatedTraffic(), (int(time.time()) // 60 - MINUTES) * 60
    events = [
        {"ts": start + second, "score": traffic.score(second % 10 == 0), "id": second}
        for second in range(MINUTES * 60)
    ]
    for event in events[CALM_MINUTES * 60 :]:
        event["score"] = 0.55 if event["id"] % 2 else 0.99
    return {
        "config.toml": Path(__file__).with_name("config.toml").read_bytes(),
        "reference.csv": traffic.references["mail.csv"],
        "events.jsonl": b"not JSON\n" * 20 + json_lines(events),
    }


def _shows_everything(recorder, client):
    status = client.get("/api/v1/monitors").json()
    monitors = status["monitors"]
    return (
        status["notifications_waiting"].keys() == recorder.bodies.keys()
        and monitors[0]["firing_alerts"] == len(ALERT_KINDS)
        and all(m["last_evaluation"] and m["sources"][0]["backlog"] is not None for m in monitors)
    )


def _has_every_alert(recorder):
    sent = _notifications(recorder.bodies)
    slack = json.dumps(recorder.bodies["slack"])
    return all(
        kind in sent["webhook"] and kind in sent["alertmanager"] and f"mail: {kind}" in slack
        for kind in ALERT_KINDS
    )


def _routes(openapi):
    def fields(schema):
        """A schema's fields and types, without its titles and explanations."""
        if "$ref" in schema:
            return fields(openapi["components"]["schemas"][schema["$ref"].split("/")[-1]])
        if "anyOf" in schema:
            return [fields(choice) for choice in schema["anyOf"]]
        if "properties" in schema:
            return {name: fields(field) for name, field in schema["properties"].items()}
        if "items" in schema:
            return {"list of": fields(schema["items"])}
        return schema.get("format", schema.get("type"))

    routes = {}
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            parameters = operation.get("parameters", [])
            answer = operation["responses"].get("200", {}).get("content", {})
            routes[f"{method.upper()} {path}"] = {
                "operation": operation["operationId"],
                "required": [p["name"] for p in parameters if p["required"]],
                "parameters": {
                    p["name"]: {"type": fields(p["schema"]), "default": p["schema"].get("default")}
                    for p in parameters
                },
                "response": fields(answer.get("application/json", {}).get("schema", {})),
            }
    return routes


def _response(response):
    media_type = response.headers["Content-Type"].split(";")[0]
    keys = _keys(response.json()) if media_type == "application/json" else {}
    return {"status": response.status_code, "type": media_type, "keys": keys}


def _keys(value):
    """The nested keys of JSON. The first item of a list stands for all."""
    if isinstance(value, list):
        return {"list of": _keys(value[0])} if value else {}
    return {key: _keys(item) for key, item in value.items()} if isinstance(value, dict) else {}


def _metrics(text):
    return {
        sample.name: {"type": family.type, "labels": dict.fromkeys(sample.labels, True)}
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def _notifications(bodies):
    return {
        "webhook": {
            body["kind"]: {"version": body["version"], "keys": _keys(body)}
            for body in bodies["webhook"]
            if body["status"] == "firing"
        },
        "alertmanager": {
            alert["labels"]["kind"]: {"labels": alert["labels"], "keys": _keys(alert)}
            for body in bodies["alertmanager"]
            for alert in body
        },
        "slack": _keys(bodies["slack"]),
    }


def _sql_columns(installation):
    inspector = sa.inspect(sa.create_engine(installation.url, poolclass=sa.NullPool))
    return {
        name: _in_order(column["name"] for column in inspector.get_columns(name))
        for name in (*inspector.get_table_names(), *inspector.get_view_names())
    }


def _methods(installation):
    (recipe,) = installation.query(
        "SELECT settings FROM recipes JOIN monitors m ON m.id = monitor_id WHERE name = 'methods'"
    )
    return {method["name"]: method for method in json.loads(recipe["settings"])["quantifiers"]}


def _in_order(columns):
    """Each column's place, so that a new one passes only after the others."""
    return {name: place for place, name in enumerate(columns)}
