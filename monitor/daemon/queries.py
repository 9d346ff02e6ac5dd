"""The database's answers to the API."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import orjson
from pydantic import TypeAdapter

from monitor.config.monitor import MonitorConfig
from monitor.daemon import listing
from monitor.daemon.live import LiveMonitor
from monitor.errors import UserError
from monitor.serve.names import check_text
from monitor.serve.queries import Mixture
from monitor.serve.snapshot import Row
from monitor.store import alerts, history, monitors, panes
from monitor.store.database import Database
from monitor.store.history import Filter, Key
from monitor.windows.pane import merge

_KEY = TypeAdapter(Key)
_LATEST_TIME = 1 << 40


class DatabaseQueries:
    """Implements `serve.queries.Queries`. Each call is one short transaction."""

    def __init__(self, database: Database, live: Callable[[], Sequence[LiveMonitor]]) -> None:
        self._database = database
        self._live = live

    def history(
        self,
        *,
        monitor: str | None,
        segment: str | None,
        quantifier: str | None,
        class_name: str | None,
        since: int | None,
        until: int | None,
        final_only: bool,
        every: int | None,
        limit: int,
        cursor: str | None,
    ) -> tuple[Sequence[Row], str | None]:
        wanted = Filter(monitor, segment, quantifier, class_name, since, until, final_only, every)
        after = _decode_cursor(cursor) if cursor else None
        with self._database.read() as connection:
            listing.check_filter(connection, wanted, self._configs())
            rows = history.page(connection, wanted, limit + 1, after)
        return rows[:limit], _encode_cursor(Key.of(rows[limit - 1])) if rows[limit:] else None

    def alerts(
        self,
        *,
        monitor: str | None,
        firing_only: bool,
        since: int | None,
        until: int | None,
        limit: int,
    ) -> Sequence[Row]:
        listing.check_range(since, until)
        with self._database.read() as connection:
            listing.chosen_monitors(connection, monitor, self._configs())
            rows = alerts.list_alerts(connection, monitor, firing_only, since, until, limit)
        return rows[::-1]

    def mixture(self, monitor: str, segment: str, window_end: int) -> Mixture | None:
        live = next((each for each in self._live() if each.config.name == monitor), None)
        if live is None:
            return None
        wanted = Filter(monitor, segment, since=window_end, until=window_end)
        first = replace(wanted, quantifier=live.config.quantifiers[0].label)
        with self._database.read() as connection:
            listing.check_filter(connection, wanted, [live.config])
            rows = history.page(connection, first, len(live.config.classes), None)
            if not rows or rows[0]["prevalence"] is None:
                return None
            start = rows[0]["window_start"]
            pruned_before = monitors.state(connection, live.id).pruned_before
            if pruned_before is not None and start < pruned_before:
                return None
            stored = panes.load(connection, live.id, [(segment, start, window_end)])
            window = merge(pane for _, _, pane in stored)
        found = live.recipe.histograms(window, np.array([row["prevalence"] for row in rows]))
        if found is None:
            return None
        bins, observed, by_class = found
        return Mixture(window_end, bins, observed.tolist(), by_class.tolist())

    def _configs(self) -> list[MonitorConfig]:
        return [monitor.config for monitor in self._live()]


def _encode_cursor(key: Key) -> str:
    return base64.urlsafe_b64encode(orjson.dumps(list(key))).decode()


def _decode_cursor(cursor: str) -> Key:
    refusal = UserError("cursor: pass the `next` of the previous page, unchanged")
    try:
        key = _KEY.validate_json(base64.urlsafe_b64decode(cursor))
        check_text(key.quantifier)
    except ValueError:
        raise refusal from None
    if abs(key.window_end) > _LATEST_TIME:
        raise refusal
    return key
