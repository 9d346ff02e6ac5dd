"""The work that a query takes, counted in SQLite's own steps, which no load changes."""

import pytest
import sqlalchemy as sa

from monitor.store import history, monitors, segments
from monitor.store.filter import Filter
from monitor.store.history import RowKey
from monitor.store.tables import estimates
from tests.serve.served import serving

SERIES = {"monitor": "mail", "segment": "region=eu", "quantifier": "auto", "class_name": "spam"}
QUERIES = {
    "a range of one series": lambda connection: history.page(
        connection, Filter(**SERIES, since=20, until=40), 100, None
    ),
    "a first page": lambda connection: history.page(connection, Filter(), 10, None),
    "the newest rows": lambda connection: history.newest_ends(connection, Filter(), 10),
    "the newest final window": lambda connection: history.newest_final_window(
        connection, *history.stored_monitors(connection)
    ),
    "a last page": lambda connection: history.page(
        connection,
        Filter(since=1),
        4,
        RowKey("mail", "all", last_end(connection) - 5, "auto", "ham"),
    ),
}


def last_end(connection):
    return history.stored_monitors(connection)[0].final_through


def add_windows(connection, monitor_id, ends):
    ids = segments.note_panes(connection, monitor_id, {"all": 0, "region=eu": 0})
    common = {"quantifier": "auto", "window_start": 0, "recipe_id": 1, "events": 1, "labels": 0}
    rows = [
        common | {"segment_id": segment_id, "window_end": end, "class_index": class_index}
        for segment_id in ids.values()
        for end in ends
        for class_index in (0, 1)
    ]
    connection.execute(sa.insert(estimates), rows)
    monitors.update(connection, monitor_id, final_through=ends[-1])


def steps_of(query, connection):
    steps, sqlite = [], connection.connection.driver_connection
    sqlite.set_progress_handler(lambda: steps.append(1), 1)
    assert query(connection)
    sqlite.set_progress_handler(None, 1)
    return len(steps)


def test_no_query_grows_with_the_history(project):
    with serving(project) as served, served.database.write() as connection:
        costs = []
        for ends in (range(1, 50), range(50, 2000)):
            add_windows(connection, served.monitors[0].id, ends)
            costs.append({name: steps_of(query, connection) for name, query in QUERIES.items()})
    small, large = costs
    assert large == pytest.approx(small, rel=0.1)
