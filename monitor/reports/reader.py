"""Where every report starts: an open database, and the check of a filter against it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from monitor.config.loading import load_config
from monitor.config.monitor import MonitorConfig
from monitor.errors import UserError
from monitor.events.reasons import Reason
from monitor.spelling import check_known
from monitor.store import alerts, counts, history
from monitor.store.database import Database, open_for_reading
from monitor.store.filter import Filter
from monitor.store.history import StoredMonitor
from monitor.windows.segments import ALL, Segment


@dataclass(frozen=True, slots=True)
class Reader:
    """A database and the configured monitors. Between them they know every valid name.

    What has left the configuration keeps its rows, and what is new there has none yet.
    """

    database: Database
    configured: Sequence[MonitorConfig]

    @contextmanager
    def checked(self, wanted: Filter) -> Iterator[sa.Connection]:
        """A read transaction. Raises UserError if the filter names what does not exist."""
        check_storable(wanted.segment, wanted.quantifier)
        with self.database.read() as connection:
            _check_names(connection, wanted, self.configured)
            yield connection


@contextmanager
def open_reader(config_path: Path) -> Iterator[Reader]:
    """The reader of a command. The API makes its own, on the daemon's database."""
    config = load_config(config_path)
    with open_for_reading(config.database) as database:
        yield Reader(database, config.monitors)


def _check_names(
    connection: sa.Connection, wanted: Filter, configured: Sequence[MonitorConfig]
) -> None:
    stored = history.stored_monitors(connection)
    monitors: list[MonitorConfig | StoredMonitor] = [*configured, *stored]
    check_known("monitor", wanted.monitor, (monitor.name for monitor in monitors))
    classes = (name for m in monitors if wanted.monitor in (None, m.name) for name in m.classes)
    check_known("class", wanted.class_name, classes)

    ids = [monitor.id for monitor in stored if wanted.monitor in (None, monitor.name)]
    configs = [config for config in configured if wanted.monitor in (None, config.name)]
    if wanted.segment is not None:
        _check_segment(connection, wanted.segment, ids)
    if wanted.quantifier is not None:
        _check_quantifier(connection, wanted.quantifier, ids, configs)
    if wanted.alert is not None:
        rules = [rule.label for config in configs for rule in config.alerts]
        check_known("alert", wanted.alert, rules + alerts.rule_names(connection, wanted.monitor))
    if wanted.source is not None or wanted.reason is not None:
        totals = [item for each in ids for item in counts.totals(connection, each).items()]
        sources = [source.label for config in configs for source in config.sources]
        sources += [c.labels.source_label(source) for c in configs for source in c.labels.sources]
        check_known("source", wanted.source, sources + [label for label, _ in totals])
        seen = sorted(reason for _, source in totals for reason in source.rejects)
        check_known("reason", wanted.reason, [*seen, *(each.value for each in Reason), counts.GAP])


def _check_segment(connection: sa.Connection, name: str, monitor_ids: Sequence[int]) -> None:
    if name == ALL or any(history.segment_ids(connection, each, name) for each in monitor_ids):
        return
    known = [other for each in monitor_ids for other in history.segment_ids(connection, each)]
    refuse_segment(name, known)


def refuse_segment(name: str, known: Sequence[str]) -> None:
    """Raise the UserError for a segment that is not among the known ones."""
    # The usual mistake is a value without its field: `eu` for `region=eu`.
    values = ((other, Segment.parse(other).value) for other in known)
    meant = (other for other, value in values if value and value.casefold() == name.casefold())
    check_known("segment", name, [ALL, *known], likely=next(meant, None))


def _check_quantifier(
    connection: sa.Connection,
    name: str,
    monitor_ids: Sequence[int],
    configs: Sequence[MonitorConfig],
) -> None:
    labels = [quantifier.label for config in configs for quantifier in config.quantifiers]
    # Listing the stored quantifiers scans a whole series, so that is left for the error.
    if name in labels or any(history.has_quantifier(connection, m, name) for m in monitor_ids):
        return
    stored = [other for each in monitor_ids for other in history.quantifier_names(connection, each)]
    check_known("quantifier", name, labels + stored)


def check_storable(*names: str | None) -> None:
    """Refuse characters that no stored name has, and that make a database's driver fail."""
    for name in filter(None, names):
        if re.search("[\0\ud800-\udfff]", name):
            raise UserError(f"{name!r} holds a NUL or bytes that are not UTF-8, as no name does")
