"""What the commands say is likely to be wrong when events fail the fit check."""

from collections.abc import Iterator

from monitor.advice import Setting
from monitor.events.schema import EventSchema


def likely_causes(schema: EventSchema) -> Iterator[str]:
    """In whole sentences: the causes that a setting would mend."""
    if schema.weight_kind == "count":
        exposure = Setting.WEIGHT_KIND.advise('"exposure"')
        yield (
            f"If {schema.fields.weight!r} is how often one item was viewed, and not a number of "
            f"separate events, {exposure}."
        )
    if schema.reference_weight:
        yield f"Check that {schema.reference_weight!r} is one over each reference row's chance."
    else:
        yield (
            "A likely cause is a reference whose rows were selected by score, as from a review "
            "queue: give each row a weight, one over its chance of being sampled, and "
            f"{Setting.REFERENCE_WEIGHT.advise()}."
        )
