"""Which fields a schema reads, and what to say when one is not there."""

from collections.abc import Sequence
from difflib import get_close_matches

from monitor.events.columns import matching
from monitor.events.rejects import listed, shown
from monitor.events.schema import EventSchema

_OTHER_NAMES = {
    "time": ("timestamp", "time", "ts", "@timestamp", "datetime", "date", "created_at"),
    "score": ("score", "scores", "probability", "probabilities", "proba", "probs", "prob"),
}


def wanted_fields(schema: EventSchema) -> set[str]:
    """Every field that an event may be read from. No other is looked at."""
    fields = {*schema.fields.named().values(), *schema.segments}
    if schema.reference_by:
        fields.add(schema.reference_by)
    if not schema.fields.prediction:
        fields.update(f"p_{name}" for name in schema.classes)
    return fields


def explain_missing(role: str, field: str, names: Sequence[str], exact: bool) -> str:
    """That a record with these fields has no value for `fields.<role>`, and the likely fix."""
    if field in names or (not exact and matching(names, field)):
        return f"{field} has no value"
    return f"there is no field {shown(field)}, only {listed(names) or 'none'}: " + (
        f"set fields.{role} = {shown(nearest)}"
        if (nearest := _nearest(role, field, names))
        else f"name the right one in fields.{role}"
    )


def _nearest(role: str, field: str, names: Sequence[str]) -> str | None:
    by_last_part = {name.rpartition(".")[2].lower(): name for name in names[:1000]}
    for usual in (field.lower(), *_OTHER_NAMES.get(role, ())):
        if usual in by_last_part:
            return by_last_part[usual]
    close = get_close_matches(role, by_last_part, n=1)
    return by_last_part[close[0]] if close else None
