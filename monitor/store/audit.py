"""The audit loop's rows: candidates, exports, and the exported events with their labels."""

from collections.abc import Iterator, Mapping, Sequence

import orjson
import polars as pl
import sqlalchemy as sa

from monitor.labels import candidates
from monitor.labels.design import AuditDesign
from monitor.store.statements import keep_highest, pieces, upsert
from monitor.store.tables import audit_candidates, audit_events, audit_exports

_PERIODS_AT_ONCE = 50  # A period's candidates take up to a few hundred kilobytes.
_EVENT_COLUMNS = {c.name: c.type.python_type for c in audit_events.c if c.name != "monitor_id"}


def add_candidates(
    connection: sa.Connection, monitor_id: int, new: Mapping[int, pl.DataFrame]
) -> None:
    """Merge candidates into the stored ones, and drop the periods past the newest that are kept."""
    has_new_period = False
    for periods in pieces(sorted(new), _PERIODS_AT_ONCE):
        stored = _candidates(connection, monitor_id, periods)
        has_new_period |= len(stored) < len(periods)
        rows = []
        for period in periods:
            merged = new[period]
            if period in stored:
                merged = candidates.lowest([stored[period], merged])
                if merged.equals(stored[period]):
                    continue
            blob = candidates.to_bytes(merged)
            rows.append({"monitor_id": monitor_id, "period": period, "events": blob})
        upsert(connection, audit_candidates, rows)
    if has_new_period:
        keep_highest(connection, audit_candidates.c.period, monitor_id, candidates.PERIODS_KEPT)


def read_candidates(
    connection: sa.Connection, monitor_id: int, until: int
) -> Iterator[pl.DataFrame]:
    """The candidates of each period that starts before that time, oldest first."""
    period = audit_candidates.c.period
    query = sa.select(period).where(audit_candidates.c.monitor_id == monitor_id, period < until)
    for periods in pieces(connection.scalars(query.order_by(period)).all(), _PERIODS_AT_ONCE):
        yield from _candidates(connection, monitor_id, periods).values()


def designs(connection: sa.Connection, monitor_id: int) -> list[AuditDesign]:
    """Every export's design, oldest first."""
    query = sa.select(audit_exports.c.design).where(audit_exports.c.monitor_id == monitor_id)
    texts = connection.scalars(query.order_by(audit_exports.c.export))
    return [AuditDesign.from_json(text) for text in texts]


def add_export(
    connection: sa.Connection, monitor_id: int, design: AuditDesign, events: pl.DataFrame, now: int
) -> None:
    """Store an export. The events have the columns of candidates, `export` and `place`."""
    insert = audit_exports.insert().values(monitor_id=monitor_id, export=events["export"][0])
    connection.execute(insert.values(created_at=now, design=design.to_json(), revision=0))
    rows = [
        row
        | {"monitor_id": monitor_id}
        | {name: orjson.dumps(row[name]).decode() for name in ("scores", "segments")}
        for row in events.iter_rows(named=True)
    ]
    connection.execute(audit_events.insert(), rows)


def exported(
    connection: sa.Connection, monitor_id: int, classes: int, labelled_since: int | None = None
) -> pl.DataFrame:
    """Every exported event, or only those from that time on that have a label."""
    query = sa.select(*(audit_events.c[name] for name in _EVENT_COLUMNS))
    query = query.where(audit_events.c.monitor_id == monitor_id)
    if labelled_since is not None:
        query = query.where(audit_events.c.time >= labelled_since, audit_events.c.label >= 0)
    rows = connection.execute(query.order_by(audit_events.c.export, audit_events.c.place))
    return pl.DataFrame(list(map(tuple, rows)), schema=_EVENT_COLUMNS, orient="row").with_columns(
        pl.col("scores").str.json_decode(pl.List(pl.Float64)).list.to_array(classes),
        pl.col("segments").str.json_decode(pl.List(pl.String)),
    )


def set_labels(
    connection: sa.Connection, monitor_id: int, revision: int, events: pl.DataFrame
) -> None:
    """Store the `label` and `probability` of these exported events."""
    connection.execute(
        audit_events.update()
        .where(audit_events.c.monitor_id == monitor_id)
        .where(audit_events.c.export == sa.bindparam("of_export"))
        .where(audit_events.c.place == sa.bindparam("at_place")),
        events.select("label", "probability", of_export="export", at_place="place").to_dicts(),
    )
    ours = audit_exports.update().where(audit_exports.c.monitor_id == monitor_id)
    changed = audit_exports.c.export.in_(events["export"].unique().to_list())
    connection.execute(ours.where(changed).values(revision=revision))


def labels_revision(connection: sa.Connection, monitor_id: int) -> int:
    """It changes whenever an imported label does, and is 0 before the first."""
    newest = sa.select(sa.func.max(audit_exports.c.revision))
    return connection.scalar(newest.where(audit_exports.c.monitor_id == monitor_id)) or 0


def _candidates(
    connection: sa.Connection, monitor_id: int, periods: Sequence[int]
) -> dict[int, pl.DataFrame]:
    column = audit_candidates.c
    query = sa.select(column.period, column.events).filter_by(monitor_id=monitor_id)
    rows = connection.execute(query.where(column.period.in_(periods)).order_by(column.period))
    return {period: candidates.from_bytes(blob) for period, blob in rows}
