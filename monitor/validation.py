"""pydantic's errors in plain words, each with the key or the option that is at fault."""

from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from monitor.advice import option_for
from monitor.errors import UserError

# By pydantic's type of error, and filled in from the error's context.
_PLAIN_WORDS = {
    "value_error": "{error}",
    "missing": "this key is required",
    "string_type": "this must be text in quotes",
    "string_pattern_mismatch": "this must not hold control characters",
    "string_too_short": "this must have at least {min_length} character{s}",
    "string_too_long": "this must have at most {max_length} characters",
    "tuple_type": 'this must be a list, as in ["a", "b"], or a [[table]] in double brackets',
    "too_short": "this must have at least {min_length} item{s}, not {actual_length}",
    "too_long": "this must have at most {max_length} items",
    "literal_error": "this must be {expected}",
    "finite_number": "this must be a finite number",
    "greater_than": "this must be greater than {gt:.15g}",
    "greater_than_equal": "this must be greater than or equal to {ge:.15g}",
    "less_than": "this must be less than {lt:.15g}",
    "less_than_equal": "this must be less than or equal to {le:.15g}",
    **dict.fromkeys(["int_type", "int_parsing", "int_from_float"], "this must be a whole number"),
    **dict.fromkeys(["float_type", "float_parsing"], "this must be a number"),
    **dict.fromkeys(["bool_type", "bool_parsing"], "this must be true or false"),
    **dict.fromkeys(
        ["dict_type", "model_type", "model_attributes_type"],
        "this must be a table, as in {{ key = value }}",
    ),
}

KeyPath = Sequence[str | int]  # The keys and list indexes that lead to a value.
_Model = TypeVar("_Model", bound=BaseModel)


def validated(model: type[_Model], values: dict[str, Any], under: KeyPath = ()) -> _Model:
    """The model, or a UserError for the first fault. `under` is the table that holds `values`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UserError(describe_faults(error, under)[0]) from None


def describe_faults(error: ValidationError, under: KeyPath = ()) -> list[str]:
    """A line for each fault that pydantic found."""
    lines = []
    for details in filter(_is_cause, error.errors()):
        path, message = details["loc"], plain_message(details)
        lines.append(f"{name_of((*under, *path))}: {message}" if path else message)
    return lines


def name_of(path: KeyPath) -> str:
    """A value's place, as `monitor[0].window.size`, or the option that gave the value."""
    option = option_for(".".join(key for key in path if isinstance(key, str)))
    steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return option or "".join(steps).removeprefix(".")


def plain_message(details: ErrorDetails) -> str:
    """What is wrong with one value. The text of our own validators is passed on as it is."""
    kind, context = details["type"], details.get("ctx", {})
    if kind not in _PLAIN_WORDS:
        return details["msg"]
    return _PLAIN_WORDS[kind].format(**context, s="" if context.get("min_length") == 1 else "s")


def _is_cause(details: ErrorDetails) -> bool:
    """pydantic also calls a list too short when it only lost its invalid items."""
    if details["type"] != "too_short" or "actual_length" not in details.get("ctx", {}):
        return True
    return len(details["input"]) < details["ctx"]["min_length"]
