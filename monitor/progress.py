"""How long work tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, float | None, str], None]
"""Takes the name of the step, the share of it that is done if that is known, and a few words."""


def no_progress(step: str, share: float | None, detail: str) -> None:
    """The callback of a caller that does not want to know."""
