"""Which fields a schema reads, and what to say when one is not there."""

from collections.abc import Sequence

from monitor.advice import Setting
from monitor.events.columns import matching
from monitor.events.rejects import listed, shown
from monitor.events.schema import EventSchema
from monitor.spelling import nearest

# A record may have any number of keys, and comparing spellings is slow.
_MAX_NAMES_SEARCHED = 1_000
_USUAL_NAMES = {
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
    """Say that a record with the fields `names` has no value in `field`, and the likely fix."""
    if field in names or (not exact and matching(names, field)):
        return f"{field} has no value"
    setting, likely = Setting.for_field(role), _likely_field(role, field, names)
    fix = setting.advise(shown(likely)) if likely else f"name the right one in {setting}"
    return f"there is no field {shown(field)}, only {listed(names) or 'none'}: {fix}"


def _likely_field(role: str, field: str, names: Sequence[str]) -> str | None:
    by_last_key = {name.rpartition(".")[2].lower(): name for name in names[:_MAX_NAMES_SEARCHED]}
    usual = (name for name in (field.lower(), *_USUAL_NAMES.get(role, ())) if name in by_last_key)
    key = next(usual, None) or nearest(role, by_last_key)
    return by_last_key[key] if key else None
