"""What the commands say is likely to be wrong when events fail the fit check."""

from collections.abc import Iterator

from monitor.advice import Setting
from monitor.commands.unused_labels import advise_ids
from monitor.events.schema import EventSchema
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Fit
from monitor.rates import percent

MAX_CHECKED_SCORES = 20_000  # Bounds the time that the fit check of a sample takes.
_NOTABLE_MISFIT = 0.02  # A large sample fails the fit check even on a harmless misfit.


def is_notable(fit: Fit) -> bool:
    """Whether a sample fails the fit check by enough to warn of before the first run."""
    return fit.pvalue < FIT_FAILS_BELOW and fit.misfit >= _NOTABLE_MISFIT


def describe_misfit(
    scores: str, fit: Fit, schema: EventSchema, adapts: bool = True, has_places: bool = True
) -> str:
    """The warning about a sample, which `scores` names. `adapts` is for the first quantifier."""
    if adapts:
        effect = "estimates without labels will be hedged, with a wider interval"
        remedy = "label some events, unless the estimates rest on labels already"
    else:
        effect = "estimates may be wrong beyond their interval"
        remedy = "label some events for a quantifier that adapts, as `auto` does by default"
    how = "see `prevmon audit --help`" if schema.fields.id else advise_ids(schema, has_places)
    return (
        f"{scores} are no mixture of the reference's classes ({percent(fit.misfit)} are out of "
        f"place), so {effect}. {' '.join(likely_causes(schema))} "
        f"Otherwise renew the reference, or {remedy}: {how}"
    )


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
