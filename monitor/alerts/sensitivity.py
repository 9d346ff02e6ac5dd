"""What a rule could see now, so that a blind rule is not taken for a quiet stream."""

from dataclasses import dataclass

NO_ESTIMATE = "The latest window has no estimate."


@dataclass(frozen=True, slots=True)
class Sensitivity:
    """One rule's view of one segment and class. It is stored as JSON with these names."""

    segment: str
    class_name: str = ""
    """Empty for a rule that has no classes."""
    smallest_move: float | None = None
    """The smallest lasting move of the rate that would fire it, as a share: 0.02 is two points.

    None while it is blind, and for a rule that does not watch a rate.
    """
    warming_up: bool = False
    blind: str | None = None
    """Why it cannot fire now, in a sentence. A rule that is warming up has one too."""
    season: int | None = None
    """The length in seconds of the cycle that it allows for: the longest, if there are two."""
