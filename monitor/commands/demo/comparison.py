"""The demo's estimates beside the rates that its script gave."""

from monitor.commands.demo.digits import Scans
from monitor.commands.demo.traffic import CYCLE, HOUR, Traffic
from monitor.config.monitor import MonitorConfig
from monitor.rates import percent, percents
from monitor.store import history
from monitor.store.alerts import list_alerts
from monitor.store.database import Database
from monitor.store.filter import Filter
from monitor.store.history import Row
from monitor.times import format_time
from monitor.windows.segments import ALL

# After the first backfill, these hours hold the whole campaign and some calm on either side.
_SHOWN_HOURS = 18


def campaign_table(database: Database, monitor: MonitorConfig, traffic: Traffic, now: int) -> str:
    lines = ["Share of phishing   scripted   naive count   corrected estimate         basis"]
    for row in _hourly_rows(database, monitor, now - _SHOWN_HOURS * HOUR):
        lines.append(_line(row, traffic.scripted_rate(row["window_start"], row["window_end"])))
        if row["note"]:
            lines.append(f"  Note: {row['note']}")
    return "\n".join([*lines, "", *_alerts(database, monitor, now)])


def drift_table(database: Database, monitor: MonitorConfig, scans: Scans, now: int) -> str:
    lines = ["Share of threes     scripted   naive count   corrected estimate         basis"]
    for row in _hourly_rows(database, monitor, now - scans.backfill):
        labels = f" ({row['labels']} in this hour)" if row["labels"] else ""
        lines.append(_line(row, scans.rate) + labels)
    return "\n".join([*lines, "", *_alerts(database, monitor, now)])


def _hourly_rows(database: Database, monitor: MonitorConfig, since: int) -> list[Row]:
    wanted = Filter(
        monitor=monitor.name,
        segment=ALL,
        quantifier=monitor.quantifiers[0].label,
        class_name=monitor.classes[1],
        since=since,
        final_only=True,
    )
    with database.read() as connection:
        rows = history.page(connection, wanted, CYCLE, None)
    return [row for row in rows if row["window_end"] % HOUR == 0 and row["prevalence"] is not None]


def _line(row: Row, scripted: float) -> str:
    prevalence, lower, upper = percents(row["prevalence"], row["lower"], row["upper"])
    interval = f"({lower} to {upper})"
    return (
        f"{_minute(row['window_end'])}  {percent(scripted):>10}  {percent(row['naive']):>12}"
        f"{prevalence:>9}  {interval:<16}   {row['basis'] or '-'}"
    )


def _alerts(database: Database, monitor: MonitorConfig, now: int) -> list[str]:
    with database.read() as connection:
        alerts = list_alerts(connection, Filter(monitor=monitor.name, since=now - CYCLE))
    lines = []
    for alert in alerts:
        end = f"resolved {_minute(alert['resolved_at'])}" if alert["resolved_at"] else "firing"
        fired = _minute(alert["fired_at"])
        lines.append(f"Alert: {alert['kind']} in {alert['segment']}, fired {fired}, {end}")
    return lines


def _minute(seconds: int) -> str:
    return format_time(seconds)[:16].replace("T", " ")
