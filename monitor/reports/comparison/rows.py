"""The rows of a comparison, as its sentence reads them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monitor.estimation.breakdown import Breakdown
from monitor.quantifiers.sample import Array

Row = dict[str, Any]

REST = ":rest"
"""After a field's name, it stands for the events that are in none of its segments."""

_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Sides:
    """What a sentence calls the two sides. Each name follows "in"."""

    name: str
    against_name: str
    of_segments: bool  # and not of times
    within: str | None  # The segment whose two spans are compared, unless it is `all`.


@dataclass(frozen=True, slots=True)
class FieldRows:
    """The rows of one field and class, in the order of the breakdown's arrays."""

    field: str
    rows: list[Row]
    split: Breakdown
    index: int  # The class's.

    @property
    def strength(self) -> float:
        """The score of its clearest finding."""
        return float(np.maximum(self.split.by_rate, self.split.by_mix)[:, self.index].max())

    def findings(self, kind: str) -> list[Row]:
        """Of rate or of mix, the largest first."""
        found = [row for row in self.rows if row["finding"] in (kind, "both")]
        return sorted(found, key=lambda row: -abs(row[f"from_{kind}"]))

    def total(self, kind: str) -> float:
        return sum(row[f"from_{kind}"] for row in self.rows)

    def where(self, chosen: Array) -> list[Row]:
        """The rows that one of the breakdown's arrays marks."""
        return [row for row, mark in zip(self.rows, chosen[:, self.index], strict=True) if mark]


def adds_up(row: Row) -> bool:
    """Whether it has a difference, and that is the one of its two estimates."""
    own = row["difference"]
    return own is not None and abs(row["prevalence"] - row["against"] - own) < _ROUNDING
