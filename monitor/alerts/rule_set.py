"""A monitor's rules together, and what becomes of their state when the configuration changes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import Field

from monitor.alerts.inputs import Arrivals, FinalSpan, FinalWindow, RuleContext
from monitor.alerts.ledger import Ledger
from monitor.alerts.rules.base import Rule, RuleConfig
from monitor.alerts.rules.registry import RULES
from monitor.alerts.sensitivity import Sensitivity
from monitor.alerts.state import StatePage

# A new reference mostly comes with a new model, and the two never switch at the same instant.
_SWITCH_OVER_STEPS = 10
_NEW_REFERENCE = "The reference or the first quantifier was changed, so the level is learnt anew."

ReadSpans = Callable[[int, int], Iterable[FinalSpan]]
"""Reads the stored history between two event times."""


@dataclass(slots=True)
class AlertProgress:
    """How far a monitor's rules have read, and the settings that their stored state belongs to."""

    revision: int = 0  # Raised by every write, so that a worker can tell when another has written.
    read_through: int | None = None
    reference: Annotated[str, Field(alias="basis")] = ""
    """A digest of the reference and the first quantifier, which set the scale of readings."""
    reference_since: Annotated[int | None, Field(alias="basis_since")] = None
    """If they have changed: the event time from which readings are trusted again."""
    rules: dict[str, str] = field(default_factory=dict)
    """By label: the rule's kind, a space and its digest."""


class RuleSet:
    """Gives each rule its input, and enters the notices in the ledger. Call `restore` first."""

    def __init__(self, context: RuleContext, ledger: Ledger, progress: AlertProgress) -> None:
        self.ledger, self.progress = ledger, progress
        self._context = context
        self._rules: list[Rule[Any]] = []
        self._latest: Mapping[str, FinalWindow] = {}
        self._reported: set[str] = set()  # The labels whose sensitivities are as last given.

    def restore(
        self,
        configs: Sequence[RuleConfig],
        reference: str,
        states: Mapping[str, Sequence[StatePage]],
        arrivals: Arrivals,
        read: ReadSpans,
    ) -> set[str]:
        """Build the rules. Returns the labels whose stored state no longer holds."""
        known = set(self.progress.rules)
        outdated = self._change_rules(configs, arrivals.now)
        outdated |= self._change_reference(configs, reference)
        for config in configs:
            resumes = config.label in known - outdated
            stored = states.get(config.label, ()) if resumes else ()
            rule = config.rule_class(config, self._context, stored)
            self._rules.append(rule)
            if resumes and config.by_event_time:
                self._reported.add(config.label)
            if not resumes and self.progress.revision:  # A monitor's first rules read everything.
                self._start_warm(rule, arrivals, read)
        return outdated

    def advance(self, span: FinalSpan, live_since: float) -> None:
        for rule in self._rules:
            since = self._reads_from(rule)
            notices = rule.advance(span if since is None else span.after(since))
            self.ledger.record(rule.config, notices, live_since)
        self.progress.read_through, self._latest = span.end, span.windows.get(span.end, {})
        self._reported.clear()

    def observe(self, arrivals: Arrivals) -> None:
        for rule in self._rules:
            self.ledger.record(rule.config, rule.observe(arrivals), -math.inf)

    def changes(self) -> dict[str, list[StatePage]]:
        """By label: the state that changed since the last call."""
        return {rule.config.label: rule.changes() for rule in self._rules}

    def sensitivities(self) -> dict[str, list[Sensitivity]]:
        """By label: what each rule could see now, if that may have changed since the last call."""
        due = [rule for rule in self._rules if rule.config.label not in self._reported]
        self._reported.update(rule.config.label for rule in due)
        return {rule.config.label: rule.sensitivities(self._latest) for rule in due}

    def _change_rules(self, configs: Sequence[RuleConfig], now: int) -> set[str]:
        """The labels of the rules that were changed or removed."""
        earlier, kinds = self.progress.rules, {config.label: config.kind for config in configs}
        self.progress.rules = {each.label: f"{each.kind} {each.digest()}" for each in configs}
        outdated = {label for label in earlier if earlier[label] != self.progress.rules.get(label)}
        for label in sorted(outdated):
            kind = earlier[label].partition(" ")[0]
            reason = f"The rule was {'changed' if label in kinds else 'removed'}."
            if kind not in RULES or not resolve_name(RULES[kind]).by_event_time:
                self.ledger.close(label, now, reason)
            elif kind != kinds.get(label):  # Otherwise the replay decides which alerts go on.
                self.ledger.close(label, self.progress.read_through or 0, reason)
        return outdated

    def _change_reference(self, configs: Sequence[RuleConfig], reference: str) -> set[str]:
        """The labels of the rules that restart because readings are now on another scale."""
        progress = self.progress
        changed, progress.reference = progress.reference != reference, reference
        if not changed or progress.read_through is None:
            return set()
        progress.reference_since = progress.read_through + _SWITCH_OVER_STEPS * self._context.step
        labels = {config.label for config in configs if config.restarts_on_new_reference}
        for label in sorted(labels):
            self.ledger.close(label, progress.read_through, _NEW_REFERENCE)
        return labels

    def _start_warm(self, rule: Rule[Any], arrivals: Arrivals, read: ReadSpans) -> None:
        """Give a new or changed rule the recent history, and keep only what still fires."""
        through, step = self.progress.read_through, self._context.step
        rule.start_from(arrivals)
        if rule.config.by_event_time and through is not None:
            start = (through - rule.replay_span()) // step * step
            replayed = []
            for span in read(max(start, self._reads_from(rule) or start), through):
                replayed += rule.advance(span)
                self._latest = span.windows.get(through, {})
            self.ledger.reconcile(rule.config, replayed, through)

    def _reads_from(self, rule: Rule[Any]) -> int | None:
        return self.progress.reference_since if rule.config.restarts_on_new_reference else None
