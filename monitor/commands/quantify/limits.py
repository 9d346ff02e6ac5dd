"""`--fail-above` and `--fail-below`, as they are typed."""

import re
from dataclasses import dataclass
from decimal import Decimal

from monitor.errors import UserError
from monitor.events.rejects import shown

_LIMIT = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?) ?(%?)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Limit:
    """What one end of an interval must not pass."""

    value: float
    is_upper: bool

    def allows(self, bound: float) -> bool:
        """False for NaN."""
        return bound <= self.value if self.is_upper else bound >= self.value


def parse_limits(above: str | None, below: str | None, of_difference: bool) -> list[Limit]:
    """Those that are given. A limit that no result could break, or keep, is a UserError."""
    limits = [
        Limit(_parse(text, is_upper, lowest=-1 if of_difference else 0), is_upper)
        for text, is_upper in ((above, True), (below, False))
        if text is not None
    ]
    if len(limits) == 2 and limits[0].value <= limits[1].value:
        raise UserError(
            f"nothing can pass both --fail-above {above} and --fail-below {below}: "
            "the first must be the higher"
        )
    return limits


def _parse(text: str, is_upper: bool, lowest: int) -> float:
    option = "--fail-above" if is_upper else "--fail-below"
    if not (match := _LIMIT.fullmatch(text.strip())):
        raise UserError(f"{option} is {shown(text)}: write a share, as in 5% or 0.05")
    number = Decimal(match[1])
    if not match[2] and abs(number) >= 1:
        example = f"{match[1]}% or {number / 100:f}" if abs(number) < 100 else "5% or 0.05"
        raise UserError(f"{option} {text} is no share between 0 and 1: write one as in {example}")
    value = float(number / 100 if match[2] else number)
    if value < 0 and not lowest:
        raise UserError(f"{option} {text}: only a difference can be negative, so pass --against")
    if not lowest < value < 1:
        outcome = "fail" if (value >= 1) == is_upper else "pass"
        raise UserError(
            f"{option} {text} could never {outcome}: the gate goes by an interval's bound, so "
            f"give a limit above {lowest:.0%} and below 100%"
        )
    return value
