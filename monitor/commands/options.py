"""What a configuration would say, for the commands that take it from their options."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from monitor.errors import UserError
from monitor.estimation.recipe import QuantifierSettings
from monitor.events.reference import reference_classes
from monitor.events.schema import EventSchema, Fields
from monitor.validation import validated


def schema_from_options(reference: Path, keys: Mapping[str, Any]) -> EventSchema:
    """From some keys of `[[monitor]]`. Without `classes`, they are the reference's."""
    fields = validated(Fields, keys.get("fields", {}), under=["fields"])
    classes = keys.get("classes")
    if classes is None:
        classes = reference_classes(reference, fields)
    names = classes.split(",") if isinstance(classes, str) else classes
    return validated(EventSchema, {**keys, "classes": names, "fields": fields})


def parse_method(text: str) -> QuantifierSettings:
    """A value of `--method`: `method`, or `method:key=value,key=value`."""
    method, _, rest = text.partition(":")
    parameters = {}
    try:
        for item in filter(None, rest.split(",")):
            key, equals, value = item.partition("=")
            if not equals:
                raise UserError("write parameters as in emq:calib_function=bcts")
            parameters[key.strip()] = _typed(value.strip())
        return QuantifierSettings.with_defaults(text, method, parameters)
    except UserError as error:
        raise UserError(f"--method {text}: {error}") from None


def _typed(text: str) -> bool | int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)
