"""The daemon as a black box: a configuration and files go in, and history comes out."""

import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from monitor.config.loading import load_config
from monitor.engine.once import run_once
from monitor.store import history
from monitor.store.database import Database, open_for_reading
from monitor.store.filter import Filter

Table = Mapping[str, Any]
"""A table of the configuration."""

_HISTORY = {
    **dict.fromkeys(["segment", "quantifier", "class", "basis", "note"], pl.String),
    **dict.fromkeys(["window_start", "events"], pl.Int64),
    **dict.fromkeys(["prevalence", "lower", "upper", "naive"], pl.Float64),
    "fit_failed": pl.Boolean,
}


@dataclass(frozen=True)
class Case:
    """One monitor with tumbling windows, and its input.

    `events` has `ts` in epoch seconds, the scores, and `truth`, which the daemon never sees. It may
    have `review` (a label), `weight`, and `rate` (the last class's chance in a simulation).
    """

    classes: list[str]
    window: int
    reference: pl.DataFrame
    events: pl.DataFrame
    segment: str | None = None
    keys: Table = field(default_factory=dict)
    """Further keys of [[monitor]]."""


@contextmanager
def stored(case: Case, quantifiers: Mapping[str, Table]) -> Iterator[sa.Connection]:
    """A transaction on `database_of`."""
    with database_of(case, quantifiers) as database, database.read() as connection:
        yield connection


@contextmanager
def database_of(case: Case, quantifiers: Mapping[str, Table]) -> Iterator[Database]:
    """The database, once the daemon has read every event."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        case.reference.write_csv(folder / "reference.csv")
        case.events.drop("truth", "rate", strict=False).write_csv(folder / "events.csv")
        (folder / "config.toml").write_text(_configuration(case, quantifiers), encoding="utf-8")
        config = load_config(folder / "config.toml")
        run_once(config)
        with open_for_reading(config.database) as database:
            yield database


def read_history(connection: sa.Connection) -> pl.DataFrame:
    rows = history.page(connection, Filter(), sys.maxsize, None)
    return pl.DataFrame({name: [row.get(name) for row in rows] for name in _HISTORY}, _HISTORY)


def run(case: Case, quantifiers: Mapping[str, Table]) -> pl.DataFrame:
    """The history of these quantifiers, by name. Each row has its window's true `share`."""
    with stored(case, quantifiers) as connection:
        rows = read_history(connection)
    truth = true_shares(case)
    joined = rows.join(truth, on=["segment", "window_start", "class"], maintain_order="left")
    if len(joined) != len(truth) * len(quantifiers):
        raise RuntimeError("history lacks some windows that have events")
    if (joined["events"] != joined["written"]).any():
        raise RuntimeError("history counts other events than were written")
    return joined.drop("written")


def _configuration(case: Case, quantifiers: Mapping[str, Table]) -> str:
    fields = {"label": "review", "weight": "weight"}
    monitor = {
        "name": "benchmark",
        "classes": case.classes,
        "reference": "reference.csv",
        "window": {"size": f"{case.window}s"},
        "segments": [case.segment] if case.segment else [],
        "fields": {key: column for key, column in fields.items() if column in case.events},
        "source": [{"kind": "file", "path": "events.csv"}],
        "quantifier": [{**table, "name": name} for name, table in quantifiers.items()],
        "alert": [],
        **case.keys,
    }
    return "[[monitor]]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in monitor.items())


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def true_shares(case: Case) -> pl.DataFrame:
    """For each segment, window and class: its share of the weight, and of the labels alone."""
    absent = {"weight": pl.lit(1), "review": pl.lit(None, pl.String), "rate": pl.lit(None, float)}
    events = case.events.with_columns(
        window_start=pl.col("ts") // case.window * case.window,
        **{name: value for name, value in absent.items() if name not in case.events},
    )
    weight = pl.col("weight")
    written = weight.sum() if case.keys.get("weight_kind") == "count" else pl.len()
    segments = [pl.lit("all")]
    if case.segment:
        segments.append(f"{case.segment}=" + pl.col(case.segment))
    return pl.concat(
        events.with_columns(segment=segment)
        .drop_nulls("segment")
        .group_by("segment", "window_start")
        .agg(
            pl.lit(name).alias("class"),
            written=written,
            share=weight.filter(pl.col("truth") == name).sum() / weight.sum(),
            alone=(pl.col("review") == name).mean(),
            rate=pl.col("rate").mean(),
        )
        for segment in segments
        for name in case.classes
    )
