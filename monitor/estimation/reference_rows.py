"""A reference's rows, in the form that is stored with the estimates."""

import hashlib
import io
from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.events.reference import Reference
from monitor.quantifiers.sample import Array


@dataclass(frozen=True, slots=True)
class ReferenceRows:
    """The rows in sorted order, so that a file saved again in another order has the same digest."""

    scores: Array
    labels: Array
    groups: Array
    """Each row's value of `reference_by`; empty text without that setting."""

    @classmethod
    def of(cls, reference: Reference) -> Self:
        scores, labels = reference.scores, reference.labels.astype(np.int64)
        named = reference.groups
        groups = np.full(len(labels), "") if named is None else named.astype(str)
        return cls(scores, labels, groups).where(np.lexsort((*scores.T, labels, groups)))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(arrays["scores"], arrays["labels"], arrays["parts"])

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, scores=self.scores, labels=self.labels, parts=self.groups)
        return buffer.getvalue()

    def digest(self) -> str:
        columns = (self.scores, self.labels, self.groups)
        return hashlib.sha256(b"".join(column.tobytes() for column in columns)).hexdigest()

    def where(self, rows: Array) -> Self:
        """The rows that a mask or an array of indexes picks."""
        return type(self)(self.scores[rows], self.labels[rows], self.groups[rows])
