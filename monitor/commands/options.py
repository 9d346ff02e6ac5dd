"""What a configuration would say, for the commands that take it from their options."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from monitor.errors import UserError
from monitor.estimation.settings import QuantifierSettings
from monitor.events.reference import reference_classes
from monitor.events.schema import EventSchema, Fields
from monitor.validation import validated


def schema_from_options(
    reference: Path,
    classes: str | Sequence[str] | None,
    fields: Mapping[str, str | None],
    settings: Mapping[str, str | None],
) -> EventSchema:
    """`fields` and `settings` have a monitor's keys. The classes default to the reference's."""
    named = validated(Fields, dict(fields), under=["fields"])
    if classes is None:
        classes = reference_classes(reference, named)
    names = classes.split(",") if isinstance(classes, str) else classes
    return validated(EventSchema, {"classes": names, "fields": named, **settings})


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
