"""A reference whose rows are among the events, as when one file has a label on some rows."""

from collections.abc import Iterator, Mapping

import numpy as np

from monitor.advice import Setting
from monitor.commands.quantify.inputs import Inputs
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.randomness import why_not_random
from monitor.events.reference import MAX_SKIPPED_SHARE
from monitor.quantifiers.sample import Labelled
from monitor.windows.pane import Pane, join_samples
from monitor.windows.summary import EVERY_RECORD

# A group with up to this share of the reference's rows keeps its level: see benchmarks/groups.py.
_HARMLESS_SHARE = 0.6


def labels_add_nothing(inputs: Inputs, reference: FittedReference, whole: Pane) -> bool:
    """Whether the labels on all the events are just the reference again, and would count twice."""
    is_plain = inputs.reference_is_events and not inputs.schema.fields.label_probability
    return is_plain and whole.labels <= len(reference.rows.labels) and _is_part(reference, whole)


def about_shared_rows(
    inputs: Inputs, reference: FittedReference, whole: Pane, labels: Mapping[str, int]
) -> Iterator[str]:
    """In whole sentences: what follows from the sharing, if there is any.

    `labels` counts, by segment, those on the events that its estimates use.
    """
    if not _is_part(reference, whole):
        return
    count = len(reference.rows.labels)
    if inputs.reference_is_events:
        yield f"The reference is the {count:,} events that have a label, taken as a random sample."
        if reason := _why_not_random(reference, whole):
            yield (
                f"Warning: {reason}. If they were chosen by what the classifier said, every "
                "estimate is biased: label events at random, or give each a weight, one over its "
                f"chance of a label, and {Setting.REFERENCE_WEIGHT.advise()}."
            )
    if not (
        reference.settings.label_users
        and (inputs.reference_is_events or _is_copy(reference, whole))
    ):
        return
    for name, used in labels.items():
        if used > _HARMLESS_SHARE * count:
            yield (
                f"The labels of {name!r} seem to be most of the reference's rows too. They then "
                "count twice, which makes its interval too narrow: use a reference of other rows, "
                f"or remove {Setting.LABEL_FIELD}."
            )


def _is_part(reference: FittedReference, whole: Pane) -> bool:
    """Where nearly every event has a label, the labels settle the estimate by themselves."""
    return len(reference.rows.labels) < (1 - MAX_SKIPPED_SHARE) * whole.records


def _is_copy(reference: FittedReference, whole: Pane) -> bool:
    """A reference that was cut from the events has as many labels of each class as they have."""
    counts = np.bincount(reference.rows.labels, minlength=whole.classes)
    for key, summary in whole.summaries.items():
        if key.label != EVERY_RECORD:
            counts[key.label] -= summary.tally.records
    return not counts.any()


def _why_not_random(reference: FittedReference, whole: Pane) -> str | None:
    rows, ones = reference.rows, np.ones(len(reference.rows.labels))
    labelled = Labelled(
        rows.scores, rows.labels, ones, ones if rows.weights is None else rows.weights
    )
    events = join_samples(list(whole.samples().values()))
    return why_not_random(events, labelled, reference.settings.classes)
