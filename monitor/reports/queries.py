"""The database's answers to the API."""

import base64
from collections.abc import Callable, Sequence

import numpy as np
import orjson
from pydantic import TypeAdapter
from scipy.optimize import nnls

from monitor.config.monitor import MonitorConfig
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UserError
from monitor.quantifiers.sample import Array
from monitor.reports import listing
from monitor.reports.names import check_text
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

    def __init__(self, database: Database, live: Callable[[], Sequence[RegisteredMonitor]]) -> None:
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
        segment: str | None,
        firing_only: bool,
        since: int | None,
        until: int | None,
        limit: int,
    ) -> Sequence[Row]:
        wanted = Filter(monitor, segment, since=since, until=until)
        with self._database.read() as connection:
            listing.check_filter(connection, wanted, self._configs())
            return alerts.list_alerts(
                connection, monitor, firing_only, since, until, limit, segment=segment
            )

    def mixture(self, monitor: str, segment: str, window_end: int) -> Mixture | None:
        live = next((each for each in self._live() if each.config.name == monitor), None)
        if live is None:
            return None
        wanted = Filter(monitor, segment, since=window_end, until=window_end)
        with self._database.read() as connection:
            listing.check_filter(connection, wanted, [live.config])
            rows = history.page(connection, wanted, 1, None)
            pruned_before = monitors.state(connection, live.id).pruned_before
            if not rows or (pruned_before is not None and rows[0]["window_start"] < pruned_before):
                return None
            stored = panes.load(
                connection, live.id, [(segment, rows[0]["window_start"], window_end)]
            )
            window = merge(pane for _, _, pane in stored)
        split = live.reference.by_group(window)
        if not split.samples:
            return None
        # Each part of the reference has bins of its own, so only one can be shown.
        _, part = max(zip(split.weights, split.samples, strict=True))
        bins, observed, by_class = live.reference.groups[part].fit_check.histograms(
            split.samples[part], np.ones(len(live.config.classes))
        )
        mixed = _nearest_rates(observed, by_class)[:, None] * by_class
        return Mixture(window_end, part or None, bins, observed.tolist(), mixed.tolist())

    def _configs(self) -> list[MonitorConfig]:
        return [monitor.config for monitor in self._live()]


def _nearest_rates(observed: Array, by_class: Array) -> Array:
    """Not the estimate, since an uncorrected quantifier's would make a sound fit look bad."""
    scale = 1 / np.sqrt(observed + by_class.mean(axis=0) / 10 + 1e-9)
    rates, _ = nnls((by_class * scale).T, observed * scale, maxiter=30 * len(by_class))
    return rates / (rates.sum() or 1.0)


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
