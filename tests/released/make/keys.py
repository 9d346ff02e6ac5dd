"""Every key of the configuration, as lines to try: its default, other values and its aliases."""

MONITOR = """[[monitor]]
name = "mail"
classes = ["ham", "spam"]
reference = "reference.csv"
"""
WINDOW = 'window = { size = "1h" }\n'
SOURCE = 'source = [{ kind = "file", path = "events" }]\n'
WHOLE = f'{MONITOR}{WINDOW}segments = ["region"]\n'


def _values(key, *values):
    """Values are TOML, but for plain words and durations, which are quoted here."""
    return [f"{key} = {_toml(value)}" for value in values]


def _toml(value):
    return f'"{value}"' if isinstance(value, str) and value[0] not in "[{" else str(value)


def _table(template, *groups):
    return {"template": template, "lines": [line for group in groups for line in group]}


def _source(kind, required, *groups):
    template = f'{WHOLE}[[monitor.source]]\nkind = "{kind}"\n{required}\nKEYS'
    return _table(template, _values("name", "other"), _values("start", "earliest"), *groups)


def _queue(kind, required, *groups):
    shared = _values("position_key", "other"), _values("options", "{}", "{ timeout = 5 }")
    return _source(kind, required, *shared, *groups)


def _rule(kind, *groups, required=""):
    template = f'{WHOLE}{SOURCE}[[monitor.alert]]\nkind = "{kind}"\n{required}\nKEYS'
    labels = _values("labels", "{}", '{ severity = "page" }')
    return _table(template, _values("name", "other"), labels, *groups)


def _receiver(kind):
    return _table(
        f'{WHOLE}{SOURCE}[[notify]]\nkind = "{kind}"\nurl = "http://127.0.0.1:9093"\nKEYS',
        _values("name", "other"),
        _values("headers", "{}", '{ Authorization = "Bearer secret" }'),
        _values("timeout", "10s", "60s"),
        _values("monitors", '["mail"]', "mail"),
        _values("alerts", '["change"]', "change"),
    )


LATEST = _values("start", "latest")
SEGMENTS = [
    *_values("segments", '["all"]', "all", "region", "region=eu", "region:overflow"),
    *_values("segment", "all"),
]
CLASSES = [*_values("class", '["spam"]', "spam"), *_values("classes", "spam")]
DEFAULT_RULES = ", ".join(f'{{ kind = "{k}" }}' for k in ("change", "misfit", "stale", "rejects"))
METHODS = "auto anchored cc pcc ac pac emq hdy dys ord sord cdfy quanty ms kdey"

TABLES = {
    "database": _table(
        f"{WHOLE}{SOURCE}[database]\nKEYS",
        _values("url", "sqlite:///prevalence.db", "sqlite:///other.db"),
        _values("url", "postgresql://127.0.0.1/x", "postgres://127.0.0.1/x"),
        _values("url", "mariadb://127.0.0.1/x", "mysql://127.0.0.1/x"),
        _values("takeover_after", "60s", "1m", "1d"),
    ),
    "server": _table(
        f"{WHOLE}{SOURCE}[server]\nKEYS",
        _values("listen", "127.0.0.1:9753", "localhost:80"),
        _values("token", "secret"),
    ),
    "monitor": _table(
        f"{MONITOR}{WINDOW}{SOURCE}KEYS",
        _values("segments", "[]", '["region", "user.country"]'),
        _values("max_segments", 1000, 100_000),
        _values("reference_by", "model"),
        [f'fields.weight = "w"\nweight_kind = "{kind}"' for kind in ("count", "sampling")],
        _values("score_scale", "probability", "percent", "logit", "log_probability"),
        _values("timezone", "UTC", "Europe/Berlin"),
        _values("time_format", "%d/%m/%Y %H:%M:%S", "%s"),
        _values("max_future", "1d", "0s"),
        _values("schedule", "15s", "*/5 * * * *", "@hourly", "@daily", "@weekly", "@monthly"),
        _values("confidence", 0.95, 0.5),
        _values("retention", "{}", '{ panes = "90d" }', "90d", '{ estimates = "730d" }'),
        _values("quantifier", '[{ method = "auto" }]'),
        _values("alert", f"[{DEFAULT_RULES}]", "[]"),
    ),
    "monitor.fields": _table(
        f"{WHOLE}{SOURCE}[monitor.fields]\nKEYS",
        _values("time", "ts", "other"),
        _values("score", "score", "model.score"),
        *(_values(key, "other") for key in ("prediction", "id", "label")),
        ['label = "other"\nlabel_probability = "chance"'],
    ),
    "monitor.window": _table(
        f'{MONITOR}{SOURCE}[monitor.window]\nsize = "1h"\nKEYS',
        _values("step", "1h", "5m"),
        _values("lateness", "60s", "0s"),
        _values("min_events", 30, 1),
    ),
    "quantifier": _table(
        f"{WHOLE}{SOURCE}[[monitor.quantifier]]\nKEYS",
        _values("name", "other"),
        _values("method", *METHODS.split(), "HDy"),
    ),
    "source file": _source(
        "file",
        'path = "logs/**/*"',
        LATEST,
        _values("format", "jsonl", "json", "csv", "tsv", "parquet"),
    ),
    "source kafka": _queue(
        "kafka",
        'brokers = ["127.0.0.1:9092"]\ntopic = "scores"',
        LATEST,
        _values("group", "other"),
        _values("options", '{ "sasl.username" = "me" }', '{ sasl.username = "me" }'),
    ),
    "source kafka, brokers": _table(
        f'{WHOLE}[[monitor.source]]\nkind = "kafka"\ntopic = "scores"\nKEYS',
        _values("brokers", '["127.0.0.1:1", "127.0.0.1:2"]', "127.0.0.1:1,127.0.0.1:2"),
    ),
    "source redis": _queue(
        "redis", 'url = "rediss://127.0.0.1"\nstream = "scores"', LATEST, _values("field", "json")
    ),
    "source nats": _queue(
        "nats", 'url = "tls://127.0.0.1"\nstream = "S"', LATEST, _values("subject", "scores.>")
    ),
    "source rabbitmq, stream": _queue(
        "rabbitmq",
        'url = "amqps://127.0.0.1"\nstream = "scores"',
        LATEST,
        _values("prefetch", 20_000, 65_535),
    ),
    "source rabbitmq, queue": _queue(
        "rabbitmq",
        'url = "amqp://127.0.0.1"\nqueue = "scores"',
        _values("deduplicate_for", "1h", "1d"),
    ),
    "rule change": _rule(
        "change",
        SEGMENTS,
        CLASSES,
        _values("false_alarm_every", "365d", "90d"),
        _values("min_change", 0.1, 0),
        _values("direction", "both", "up", "down"),
        _values("detector", "cusum", "adwin", "page_hinkley", "kswin"),
        *(_values(key, "1d") for key in ("season", "warm_up", "settle")),
    ),
    "rule threshold": _rule(
        "threshold",
        SEGMENTS,
        CLASSES,
        _values("below", 0.01),
        _values("by", "estimate", "interval"),
        _values("for", "0s", "15m"),
        required="above = 0.05",
    ),
    "rule misfit": _rule(
        "misfit", SEGMENTS, _values("min_misfit", 0.05, 0.2), _values("for", "0s", "3h")
    ),
    "rule stale": _rule("stale", SEGMENTS, _values("for", "3h")),
    "rule rejects": _rule(
        "rejects",
        _values("above", 0.05, 0),
        _values("over", "15m", "1h"),
        _values("min_rejects", 10, 1),
    ),
} | {f"receiver {kind}": _receiver(kind) for kind in ("alertmanager", "webhook", "slack")}
