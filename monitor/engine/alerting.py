"""Run a monitor's rules over what has turned final or arrived, and store what they find."""

import hashlib
import json
import logging
import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import sqlalchemy as sa

from monitor.alerts.arrivals import ACCEPTED, Arrivals, RejectsRule, StaleRule
from monitor.alerts.change_rule import ChangeRule
from monitor.alerts.ledger import Ledger
from monitor.alerts.memory import STATE_VERSION, Piece, from_json, to_json
from monitor.alerts.misfit import MisfitRule
from monitor.alerts.records import Alert, Notice, Stretch, Subject
from monitor.alerts.settings import AlertConfig
from monitor.alerts.threshold import ThresholdRule
from monitor.alerts.window_rule import WindowRule
from monitor.clock import Clock
from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.assessment import read_rates
from monitor.notify.settings import NotifyConfig
from monitor.store import alert_inputs, alert_states, alerts, counts, outbox
from monitor.store.panes import end_within

log = logging.getLogger(__name__)

_STRETCH_PANES = 3000
_STRETCH_BYTES = 16 << 20
_LIVE_SECONDS = 3600
_RECENT_SECONDS = 86_400
# A new reference mostly comes with a new model, and the two never switch at the same instant.
_SWITCH_OVER_STEPS = 10
_LOGGED_ALERTS = 10
_BY_ARRIVAL = ("stale", "rejects")

Rule = ChangeRule | WindowRule | StaleRule | RejectsRule


@dataclass(slots=True)
class _Progress:
    revision: int = 0
    """Raised by every write, so that a worker can tell when another has been here."""
    read_through: int | None = None
    basis: str = ""
    """Stands for the reference and first quantifier, which make readings comparable."""
    basis_since: int | None = None
    rules: dict[str, str] = field(default_factory=dict)
    """By label: the kind and a digest of the settings that the stored state belongs to."""


class Alerting:
    """Keeps the rules in memory for as long as the stored progress is the one it wrote."""

    def __init__(
        self,
        monitor: RegisteredMonitor,
        receivers: Sequence[NotifyConfig],
        once: bool,
        clock: Clock,
        stop: threading.Event | None = None,
    ) -> None:
        self._stop = stop or threading.Event()
        self._monitor, self._receivers, self._clock = monitor, receivers, clock
        config, window = monitor.config, monitor.config.window
        self._subject = Subject(
            config.classes,
            window.size,
            window.step,
            window.min_events,
            config.confidence,
            monitor.reference.no_fit_check,
        )
        self._started_at = None if once else int(clock())
        self._written: str | None = None
        self._progress = _Progress()
        self._rules: list[tuple[AlertConfig, Rule]] = []
        self._ledger = Ledger(config.name, ())

    def advance(self, connection: sa.Connection, watermark: int | None) -> None:
        """Read everything up to the watermark. The caller holds the evaluation lock."""
        try:
            self._advance(connection, watermark)
        except BaseException:
            self._written = None  # Memory may be ahead of the database.
            raise

    def _advance(self, connection: sa.Connection, watermark: int | None) -> None:
        with connection.begin():
            stored = alert_states.progress(connection, self._monitor.id)
            arrivals = self._arrivals(connection)
        if stored is None or stored != self._written:
            self._restore(connection, stored, arrivals)
        # An alert that fired before this process started, or long ago, is one of catching up.
        live_since = max(self._started_at or math.inf, arrivals.now - _LIVE_SECONDS)
        read_through = self._progress.read_through
        if watermark is not None:
            stop = watermark - watermark % self._subject.step
            for stretch in self._stretches(connection, read_through, stop):
                for config, rule in self._rules:
                    if isinstance(rule, ChangeRule | WindowRule):
                        self._ledger.record(config, rule.advance(stretch), live_since)
                self._progress.read_through = stretch.end
                if stretch.end < stop:
                    self._save(connection, progressed=True)
                    if self._stop.is_set():
                        return
            self._announce_if_recent(arrivals.now)
        for config, rule in self._rules:
            if isinstance(rule, StaleRule | RejectsRule):
                self._ledger.record(config, rule.observe(arrivals), -math.inf)
        self._save(connection, progressed=self._progress.read_through != read_through)

    def _announce_if_recent(self, now: int) -> None:
        window, through = self._monitor.config.window, self._progress.read_through
        if through is not None and now - through <= _RECENT_SECONDS + window.size + window.lateness:
            self._ledger.announce_firing()

    def _arrivals(self, connection: sa.Connection) -> Arrivals:
        config = self._monitor.config
        sources = {source.label for source in config.sources}
        totals: dict[str, dict[str, int]] = defaultdict(dict)
        arrived = []
        for count in counts.totals(connection, self._monitor.id):
            if count.source in sources and count.kind == counts.EVENT:
                totals[count.source][ACCEPTED] = count.total
                arrived.append(count.updated_at)
            elif count.source in sources and count.kind == counts.REJECT:
                totals[count.source][count.reason] = count.total
        by_segment = any(rule.kind == "stale" and rule.segments for rule in config.alerts)
        newest = alert_inputs.newest_panes(connection, self._monitor.id) if by_segment else {}
        now = int(self._clock())
        return Arrivals(now, self._started_at, totals, max(arrived, default=None), newest)

    def _stretches(
        self, connection: sa.Connection, start: int | None, stop: int
    ) -> Iterator[Stretch]:
        """[start, stop) in pieces of bounded size. A gap of any length joins the next piece."""
        if start is not None and start >= stop:
            return
        monitor, step = self._monitor, self._subject.step
        kinds = {rule.kind for rule in monitor.config.alerts}.difference(_BY_ARRIVAL)
        if not kinds:
            yield Stretch(stop, {}, {})
            return
        with connection.begin():
            names = alert_inputs.segment_names(connection, monitor.id)
        length = step * max(_STRETCH_PANES // max(len(names), 1), 1)
        while start is None or start < stop:
            with connection.begin():
                if start is None or stop - start > length:
                    # Windows go on for their size after the last pane.
                    reach = None if start is None else start + step - self._subject.size
                    first = alert_inputs.next_pane(connection, monitor.id, reach)
                    first = stop if first is None else min(first, stop)
                    start = first if start is None else max(start, first)
                span = range(start, min(start + length, stop))
                panes = {}
                if "change" in kinds:
                    span = range(start, end_within(connection, monitor.id, span, _STRETCH_BYTES))
                    panes = alert_inputs.final_panes(connection, monitor.id, names, step, span)
                windows = alert_inputs.final_windows(
                    connection, names, monitor.reference.names[0], span
                )
            yield Stretch(span.stop, panes, windows)
            start = span.stop

    def _restore(self, connection: sa.Connection, stored: str | None, arrivals: Arrivals) -> None:
        """Load the state, and bring it into line with the configuration."""
        config = self._monitor.config
        with connection.begin():
            states = alert_states.load(connection, self._monitor.id)
            self._ledger = Ledger(config.name, alerts.firing(connection, [config.name]))
        progress = self._progress = _Progress() if stored is None else from_json(_Progress, stored)
        earlier, progress.rules = progress.rules, {r.label: self._digest(r) for r in config.alerts}
        void = {label for label in earlier if earlier[label] != progress.rules.get(label)}
        for label in void:
            kind = earlier[label].partition(" ")[0]
            if kind in _BY_ARRIVAL or not progress.rules.get(label, "").startswith(kind):
                at = arrivals.now if kind in _BY_ARRIVAL else progress.read_through or 0
                how = "changed" if label in progress.rules else "removed"
                self._ledger.close(label, at, f"The rule was {how}.")
        void |= self._change_basis()
        self._rules, fresh = [], []
        for wanted in config.alerts:
            kept = wanted.label in earlier and wanted.label not in void
            self._rules.append((wanted, self._build(wanted, states[wanted.label] if kept else [])))
            if not kept and stored is not None:
                fresh.append(self._rules[-1])
        self._start_warm(connection, fresh, arrivals)
        self._save(connection, progressed=True, void=void)

    def _change_basis(self) -> set[str]:
        """Readings under another reference are on another scale. Returns the rules that restart."""
        recipe, progress = self._monitor.reference, self._progress
        first = recipe.settings.quantifiers[0].for_digest()
        basis = _digest(
            [
                recipe.rows.digest(),
                recipe.settings.reference_by,
                first.method,
                first.parameters,
            ]
        )
        changed, progress.basis = progress.basis != basis, basis
        if not changed or progress.read_through is None:
            return set()
        progress.basis_since = progress.read_through + _SWITCH_OVER_STEPS * self._subject.step
        labels = {rule.label for rule in self._monitor.config.alerts if rule.kind == "change"}
        for label in labels:
            reason = (
                "The reference or the first quantifier was changed, so the level is learnt anew."
            )
            self._ledger.close(label, progress.read_through, reason)
        return labels

    def _start_warm(
        self,
        connection: sa.Connection,
        fresh: Sequence[tuple[AlertConfig, Rule]],
        arrivals: Arrivals,
    ) -> None:
        """Give new and changed rules the recent history, and keep only what still fires."""
        through, step = self._progress.read_through, self._subject.step
        for config, rule in fresh:
            if isinstance(rule, RejectsRule):
                rule.ignore(arrivals.totals)
            elif not isinstance(rule, StaleRule) and through is not None:
                start = (through - rule.replay_span) // step * step
                if isinstance(rule, ChangeRule) and self._progress.basis_since is not None:
                    start = max(start, self._progress.basis_since)
                notices: list[Notice] = []
                for stretch in self._stretches(connection, start, through):
                    notices += rule.advance(stretch)
                self._ledger.reconcile(config, notices, through)

    def _build(self, config: AlertConfig, stored: Sequence[Piece]) -> Rule:
        if config.kind == "change":
            read, since = partial(read_rates, self._monitor.reference), self._progress.basis_since
            return ChangeRule(config, self._subject, read, since, stored)
        if config.kind == "threshold":
            return ThresholdRule(config, self._subject, stored)
        if config.kind == "misfit":
            return MisfitRule(config, self._subject, stored)
        if config.kind == "stale":
            return StaleRule(config, self._subject, stored)
        return RejectsRule(config, stored)

    def _digest(self, rule: AlertConfig) -> str:
        settings = rule.model_dump(exclude={"name", "labels"})
        return f"{rule.kind} {_digest([STATE_VERSION, settings])}"

    def _save(
        self, connection: sa.Connection, progressed: bool, void: set[str] | None = None
    ) -> None:
        """State, alerts and notifications, in one transaction. `void` comes with a restore."""
        monitor, name = self._monitor, self._monitor.config.name
        states = {config.label: list(rule.changes()) for config, rule in self._rules}
        changed, news = self._ledger.take()
        if not (progressed or changed or any(states.values())):
            return
        self._progress.revision += 1
        progress, dropped = to_json(self._progress), 0
        with connection.begin():
            if void is not None:
                alert_states.forget(connection, monitor.id, void)
                dropped = outbox.drop_others(connection, name, [r.label for r in self._receivers])
            for label, pieces in states.items():
                alert_states.write(connection, monitor.id, label, pieces)
            alert_states.write_progress(connection, monitor.id, progress)
            alerts.write(connection, changed)
            outbox.add(
                connection,
                [(r.label, a) for a in news for r in self._receivers if r.wants(name, a.alert)],
            )
        self._written = progress
        if dropped:
            log.warning(
                "%s: dropped %d notifications for receivers that were removed", name, dropped
            )
        _log_news(name, news)


def _digest(settings: object) -> str:
    text = json.dumps(settings, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _log_news(monitor: str, news: Sequence[Alert]) -> None:
    for alert in news[:_LOGGED_ALERTS]:
        if alert.resolved_at is None:
            log.warning("%s: alert %s fires: %s", monitor, alert.alert, alert.message)
        else:
            log.info("%s: alert %s resolved: %s", monitor, alert.alert, alert.resolution)
    if len(news) > _LOGGED_ALERTS:
        log.warning("%s: and %d more: see `prevmon alerts`", monitor, len(news) - _LOGGED_ALERTS)
