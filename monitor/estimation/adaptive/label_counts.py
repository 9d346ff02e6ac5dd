"""A span's labels as weighted counts, and what unequal weights leave them worth."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.quantifiers.sample import Array, Estimate

OBJECT_BYTES = 600  # What the Python objects around a few arrays take.


@dataclass(frozen=True, slots=True)
class LabelCounts:
    """The labels from one source."""

    sums: Array
    """(3, modelled classes, cells): their weight, that of the class's, and the squared weights."""
    count: float
    class_counts: Array
    class_weights: Array
    infallible: bool
    """Whether no reviewer of theirs has error rates."""
    model_labelled: float
    taken_as_true: float
    """How many of the model-labelled ones have no error rates."""
    stated: bool
    records: float
    """How many records their span has. It is infinite if that is unknown."""
    weighted: bool
    """Whether those records may differ in weight."""

    @property
    def bytes(self) -> int:
        return self.sums.nbytes + 2 * self.class_counts.nbytes + OBJECT_BYTES


def effective_counts(sets: Sequence[Collection[LabelCounts]], information: Array) -> Array:
    """(2, len(sets), classes, cells): each set's trials and positives, scaled to their worth.

    Unequal weights make labels worth fewer, as far as the heavy ones lie where the class is in
    doubt. `information` is that of one label in each cell, for all sets or for each.
    """
    totals = np.zeros((len(sets), 2, *information.shape[-2:]))
    owners = np.repeat(np.arange(len(sets)), [len(own) for own in sets])
    if len(owners):
        sums = np.array([counts.sums for own in sets for counts in own])
        by_cell = information if information.ndim == 2 else information[owners, None]
        weights, _, squares = (sums * by_cell).sum(axis=-1, keepdims=True).swapaxes(0, 1)
        present, firsts = np.unique(owners, return_index=True)
        totals[present] = np.add.reduceat(sums[:, :2] * (weights / squares)[:, None], firsts)
    return totals.swapaxes(0, 1)


def labelled_share(sources: Collection[LabelCounts]) -> float:
    """The share of a span's records that have a label from any of these sources."""
    return round(sum(own.count for own in sources)) / max(own.records for own in sources)


def settled(estimate: Estimate, sources: Collection[LabelCounts]) -> Estimate:
    """With the labels' own shares, if they cover the window and no reviewer errs."""
    if not sources or labelled_share(sources) < 1 or not all(own.infallible for own in sources):
        return estimate
    first, *others = sources
    if first.weighted and others:  # Each source's weights stand for all the events.
        return estimate
    totals = (
        first.class_weights
        if first.weighted
        else np.sum([own.class_counts for own in sources], axis=0)
    )
    shares = totals / totals.sum()
    lower, upper = np.minimum(estimate.lower, shares), np.maximum(estimate.upper, shares)
    return replace(estimate, prevalence=shares, lower=lower, upper=upper)
