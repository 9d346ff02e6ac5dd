"""All that decides a window's estimates besides its panes, in the form that is stored."""

import hashlib
import io
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from monitor.config.monitor import MonitorConfig
from monitor.errors import UserError
from monitor.events.reference import Reference
from monitor.quantifiers.registry import build, canonical
from monitor.quantifiers.sample import Array


@dataclass(frozen=True, slots=True)
class QuantifierSettings:
    name: str
    method: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Settings:
    classes: list[str]
    size: int
    min_events: int
    confidence: float
    reference_by: str | None
    quantifiers: list[QuantifierSettings]

    @classmethod
    def of(cls, config: MonitorConfig) -> "Settings":
        """Checks the parameters and spells out their defaults, which a release may change."""
        quantifiers = []
        for index, table in enumerate(config.quantifiers):
            try:
                parameters = build(table.method, table.parameters).get_params(deep=False)
            except UserError as error:
                raise UserError(f"quantifier[{index}]: {error}") from None
            plain = {
                key: value
                for key, value in parameters.items()
                if key != "learner" and not callable(value)
            }
            quantifiers.append(QuantifierSettings(table.label, canonical(table.method), plain))
        window = config.window
        return cls(
            list(config.classes),
            window.size,
            window.min_events,
            config.confidence,
            config.reference_by,
            quantifiers,
        )

    @classmethod
    def from_json(cls, text: str) -> "Settings":
        values = json.loads(text)
        quantifiers = [QuantifierSettings(**table) for table in values["quantifiers"]]
        return cls(**values | {"quantifiers": quantifiers})

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)


@dataclass(frozen=True, slots=True)
class ReferenceRows:
    """A reference in sorted order, so that one saved again in another order is the same."""

    scores: Array
    labels: Array
    parts: Array
    """Each row's `reference_by` value; empty text without one."""

    @classmethod
    def of(cls, reference: Reference) -> "ReferenceRows":
        rows = len(reference.labels)
        parts = np.full(rows, "") if reference.parts is None else reference.parts.astype(str)
        order = np.lexsort((*reference.scores.T, reference.labels, parts))
        return cls(reference.scores[order], reference.labels[order].astype(np.int64), parts[order])

    @classmethod
    def from_bytes(cls, data: bytes) -> "ReferenceRows":
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(arrays["scores"], arrays["labels"], arrays["parts"])

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, scores=self.scores, labels=self.labels, parts=self.parts)
        return buffer.getvalue()

    def digest(self) -> str:
        columns = (self.scores, self.labels, self.parts)
        return hashlib.sha256(b"".join(column.tobytes() for column in columns)).hexdigest()
