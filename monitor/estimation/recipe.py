"""The two halves of a recipe, as stored with the estimates: a reference's rows, and settings."""

import hashlib
import io
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.registry import build, canonical, parameters_of
from monitor.quantifiers.sample import Array

if TYPE_CHECKING:
    from monitor.events.reference import Reference

# Stored digests hold these parameters whatever their values. Any other counts only once it leaves
# its default, so adding one changes no digest. List it here if its default changes the estimates.
_ALWAYS_IN_DIGEST = {
    "auto": ["shrink"],
    "anchored": ["memory", "shrink"],
    "emq": ["calib_function", "max_iter", "tol"],
    "hdy": ["bins"],
    "dys": ["bins", "distance"],
    "ord": ["bins"],
    "cdfy": ["bins", "distance"],
    "quanty": ["distance", "quantiles"],
    "ms": ["min_gap"],
    "kdey": ["bandwidth"],
}
# What a parameter was, in effect, before it existed. Stored settings that lack it have this value.
_BEFORE_IT_EXISTED = {"auto": {"adapt": False}, "anchored": {"adapt": False}}

RECENT_SPANS = 24
"""How many earlier spans show an adaptive quantifier how the scores usually behave."""


def lingering(memory: int) -> int:
    """The age, in window lengths, until which labels can still contradict an adaptive estimate."""
    return max(2 * memory, RECENT_SPANS + 2)


class Reach(NamedTuple):
    """How far before a window's end, in seconds, the panes lie that its estimates read."""

    whole: int
    """Those of `all`."""
    segments: int


@dataclass(frozen=True, slots=True)
class ReferenceRows:
    """The rows in sorted order, so that a file saved again in another order has the same digest."""

    scores: Array
    labels: Array
    groups: Array  # Each row's value of `reference_by`; empty text without that setting.
    weights: Array | None = None  # One over each row's chance, with `reference_weight`.

    @classmethod
    def of(cls, reference: "Reference") -> Self:
        scores, labels = reference.scores, reference.labels.astype(np.int64)
        named = reference.groups
        groups = np.full(len(labels), "") if named is None else named.astype(str)
        ties = () if reference.weights is None else (reference.weights,)
        order = np.lexsort((*ties, *scores.T, labels, groups))
        return cls(scores, labels, groups, reference.weights).where(order)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(arrays["scores"], arrays["labels"], arrays["parts"], arrays.get("weights"))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **self._columns())
        return buffer.getvalue()

    def digest(self) -> str:
        columns = self._columns().values()
        return hashlib.sha256(b"".join(column.tobytes() for column in columns)).hexdigest()

    def where(self, rows: Array) -> Self:
        """The rows that a mask or an array of indexes picks."""
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(self.scores[rows], self.labels[rows], self.groups[rows], weights)

    def _columns(self) -> dict[str, Any]:
        """By their stored names."""
        columns = {"scores": self.scores, "labels": self.labels, "parts": self.groups}
        return columns if self.weights is None else columns | {"weights": self.weights}


@dataclass(frozen=True, slots=True)
class QuantifierSettings:
    """One of a monitor's quantifiers: its name in the history, its method and the parameters."""

    name: str
    method: str
    parameters: dict[str, Any]

    @classmethod
    def with_defaults(cls, name: str, method: str, parameters: Mapping[str, Any]) -> Self:
        """Check the parameters and spell out the others, whose defaults a release may change."""
        return cls(name, canonical(method), _stored_parameters(build(method, parameters)))

    @classmethod
    def from_stored(cls, name: str, method: str, parameters: Mapping[str, Any]) -> Self:
        return cls(name, method, {**_BEFORE_IT_EXISTED.get(method, {}), **parameters})

    @property
    def adapts(self) -> bool:
        """Whether it is the adaptive method of `monitor.estimation.adaptive`."""
        return bool(self.parameters.get("adapt"))

    def build(self) -> Quantifier:
        """A new quantifier, not yet fitted."""
        return build(self.method, self.parameters)

    def for_digest(self) -> Self:
        """Without the parameters that must not change a digest."""
        defaults = _stored_parameters(build(self.method, _BEFORE_IT_EXISTED.get(self.method, {})))
        always = _ALWAYS_IN_DIGEST.get(self.method, ())
        kept = {k: v for k, v in self.parameters.items() if k in always or v != defaults.get(k)}
        return replace(self, parameters=kept)


@dataclass(frozen=True, slots=True)
class EstimationSettings:
    """All that estimates depend on, besides the panes, the labels and the reference's rows.

    Give a new field a default: stored settings lack it, and it changes no digest at that value.
    """

    classes: list[str]
    size: int
    min_events: int
    confidence: float
    reference_by: str | None
    quantifiers: list[QuantifierSettings]
    label_error_rates: list[float] | None = None
    """For each class, the share of its events that reviewers give another label."""
    reviewer_error_rates: dict[str, list[float]] | None = None
    """The same by reviewer, for those who differ. `model` stands for every model not named."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        quantifiers = [QuantifierSettings.from_stored(**table) for table in values["quantifiers"]]
        return cls(**values | {"quantifiers": quantifiers})

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    def json_for_digest(self) -> str:
        """As `to_json`, without what was added after the first release and is at its default."""
        values = asdict(replace(self, quantifiers=[q.for_digest() for q in self.quantifiers]))
        kept = {f.name: values[f.name] for f in fields(self) if values[f.name] != f.default}
        return json.dumps(kept, sort_keys=True)

    def adaptive_reach(self, labelled: bool) -> Reach:
        """That of the adaptive quantifiers. A monitor that is not `labelled` has no labels."""
        memory = max((q.parameters["memory"] for q in self.quantifiers if q.adapts), default=0)
        if not memory:
            return Reach(0, 0)
        # The recent spans start at multiples of the size, so up to one more lies between.
        whole = lingering(memory) if labelled else RECENT_SPANS + 2
        return Reach(whole * self.size, (memory if labelled else 1) * self.size)

    @property
    def label_users(self) -> list[str]:
        """The names of the quantifiers that learn from labels."""
        return [each.name for each in self.quantifiers if each.adapts or each.build().needs.labels]


def _stored_parameters(quantifier: Quantifier) -> dict[str, Any]:
    parameters = parameters_of(quantifier).items()
    return {key: value for key, value in parameters if key != "learner" and not callable(value)}
