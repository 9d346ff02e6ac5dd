"""A span's labels as weighted counts, and what unequal weights leave them worth."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.quantifiers.sample import Array

OBJECT_BYTES = 600  # What the Python objects around a few arrays take.


@dataclass(frozen=True, slots=True)
class LabelCounts:
    """The labels from one source."""

    sums: Array
    """(3, modelled classes, cells): their weight, that of the class's, and the squared weights."""
    count: float
    model_labelled: float = 0.0
    taken_as_true: float = 0.0
    """How many of the model-labelled ones have no error rates."""

    @property
    def bytes(self) -> int:
        return self.sums.nbytes + OBJECT_BYTES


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
