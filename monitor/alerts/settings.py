"""`[[monitor.alert]]`: a monitor's list of rules."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Annotated

from pydantic import AfterValidator, Field

from monitor.alerts.rules.base import RuleConfig
from monitor.alerts.rules.registry import RULES
from monitor.settings import by_kind, with_distinct_labels

MAX_RULES = 100  # Each runs at every evaluation, and has stored state for each segment.

Alerts = Annotated[
    tuple[Annotated[RuleConfig, by_kind(RULES)], ...],
    Field(max_length=MAX_RULES),
    AfterValidator(with_distinct_labels),
]
DEFAULT_ALERTS: tuple[RuleConfig, ...] = tuple(
    resolve_name(path)(kind=kind)
    for kind, path in RULES.items()
    if resolve_name(path).on_by_default
)


def check_alerts(
    rules: Sequence[RuleConfig], classes: Sequence[str], segment_fields: Sequence[str], step: int
) -> None:
    """Raise ValueError for a rule that does not suit its monitor."""
    for rule in rules:
        try:
            rule.check(classes, segment_fields, step)
        except ValueError as error:
            raise ValueError(f"alert {rule.label!r}: {error}") from None
