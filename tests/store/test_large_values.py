"""Values and statements beyond MariaDB's default packet of 16 MB."""

import numpy as np
import pytest
import sqlalchemy as sa

from monitor.store import alert_states, large_values, panes, positions, replay, tables
from monitor.store.database import open_for_writing
from monitor.store.settings import DatabaseConfig
from monitor.store.statements import upsert
from testkit.project import Project, make_events

pytestmark = pytest.mark.parametrize("database_url", ["mariadb"], indirect=True)


def count(connection, table):
    return connection.scalar(sa.select(sa.func.count()).select_from(table))


def test_values_and_statements_larger_than_a_packet(database_url):
    blob, text = np.random.default_rng(0).bytes(9 << 20), "é'" * (3 << 20)
    row = {"monitor_id": 1, "start": 0, "revision": 1, "events": 1, "labels": 0, "summary": blob}
    summary = tables.panes.c.summary
    with (
        open_for_writing(DatabaseConfig(url=database_url)) as database,
        database.write() as connection,
    ):
        upsert(connection, tables.panes, [row | {"segment_id": 1}])
        replay.copy_panes(connection, 1, 2, 2, cut=1)
        upsert(connection, tables.panes, [row | {"segment_id": 1, "summary": b"small"}])
        found = connection.scalars(sa.select(summary).order_by(tables.panes.c.segment_id)).all()
        assert large_values.whole(connection, summary, found[1], 2, 0) == blob
        assert large_values.whole(connection, summary, b"", 1, 0) == found[0] == b"small"
        assert set(connection.scalars(sa.select(large_values.length(summary)))) == {5, len(blob)}
        for monitor_id in (1, 2):
            panes.prune(connection, monitor_id, 1, 1)
        assert count(connection, tables.VALUE_PIECES[summary]) == 0

        pages = [("all", 0, text), *(("all", n, "x" * (1 << 20)) for n in range(1, 18))]
        alert_states.write(connection, 1, "rule", pages)
        connection.execute(tables.alert_states.update().values(monitor_id=2))  # As in a replay.
        assert sorted(alert_states.load(connection, 2)["rule"]) == pages

        with pytest.raises(sa.exc.DataError, match="max_allowed_packet"):
            positions.advance(connection, 1, {"a": (None, "x" * (17 << 20))})
        assert count(connection, tables.positions) == 0  # The connection has survived it.


def test_a_history_whose_every_value_is_in_pieces(tmp_path, database_url, monkeypatch):
    monkeypatch.setattr(large_values, "LONGEST_WHOLE", 0)
    monkeypatch.setattr(large_values, "PIECE_BYTES", 2_000)
    settings = {
        "keys": 'segments = ["region"]\nfields = { id = "id" }',
        "tables": '[monitor.labels]\njoin_for = "1d"\n[[monitor.alert]]\nkind = "change"',
    }
    in_pieces = Project(tmp_path / "pieces", database_url, **settings)
    plain = Project(tmp_path / "plain", **settings)
    events = make_events(600, 900)
    for project in (in_pieces, plain):
        for half in (events[:300], events[300:]):
            project.append(half)
            project.run_once()
    assert in_pieces.history() == plain.history() != []
    for column, pieces in tables.VALUE_PIECES.items():
        lengths = f"SELECT DISTINCT length({column.name}) AS n FROM {column.table.name}"
        assert in_pieces.query(lengths) == [{"n": 0}]
        assert plain.query(f"SELECT * FROM {pieces.name}") == []
