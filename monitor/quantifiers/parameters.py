"""Checks of a quantifier's parameters. Each raises UserError."""

from collections.abc import Collection
from numbers import Integral, Real

from monitor.errors import UserError


def check_integer(name: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        raise UserError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def check_number(name: str, value: object, least: float, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise UserError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UserError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
