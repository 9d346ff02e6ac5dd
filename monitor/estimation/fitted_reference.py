"""A recipe: a reference and the quantifiers fitted to it. It turns merged panes into estimates."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from monitor.config.monitor import MonitorConfig
from monitor.errors import UserError
from monitor.estimation.recipe import ReferenceRows, Settings
from monitor.events.reference import read_reference
from monitor.logs import Throttle
from monitor.quantifiers import parts
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.diagnosis import diagnose
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.registry import build
from monitor.quantifiers.sample import Array, Estimate, Fit, Labelled, Reading, Sample
from monitor.store.recipes import StoredRecipe
from monitor.windows.pane import Pane, join_labelled, join_samples

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Rows = TypeVar("Rows", Sample, Labelled)
Blocks = Sequence[Mapping[str, Labelled]]
"""A window's labels, then those of each earlier span of its size, by `reference_by` value."""


@dataclass(slots=True)
class Assessment:
    """What a recipe makes of one window."""

    events: int
    naive: Array
    fit: Fit | None = None
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """By quantifier. One that is missing has a note."""
    notes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Split:
    """A window's events by the reference that corrects them."""

    samples: dict[str, Sample]
    weights: list[float]
    unreferenced: float = 0.0
    note: str | None = None

    @property
    def usable(self) -> bool:
        return bool(self.samples)


class Recipe:
    """Fits on creation. A quantifier that fails, then or later, stops no other."""

    def __init__(self, settings: Settings, reference: ReferenceRows, reference_file: str) -> None:
        self.settings = settings
        self.reference = reference
        self.reference_file = reference_file
        self.names = [quantifier.name for quantifier in settings.quantifiers]
        self.warnings: list[str] = []
        self.failures: Counter[str] = Counter()
        self.fit_checks: dict[str, FitCheck] = {}
        """By `reference_by` value, or under "" without one."""
        self.quantifiers: dict[str, dict[str, Quantifier]] = defaultdict(dict)
        """By name, then as `fit_checks`."""
        self.unfitted: dict[str, str] = {}
        self._throttle = Throttle()
        for part in np.unique(reference.parts).tolist():
            self._fit(part)
        if len(self.unfitted) == len(self.names):
            raise UserError(f"{reference_file}: {self.unfitted[self.names[0]]}")
        self.memory = max(
            getattr(fitted, "memory", 1)
            for by_part in self.quantifiers.values()
            for fitted in by_part.values()
        )
        """How many window sizes back a quantifier looks for labels."""

    @classmethod
    def of(cls, config: MonitorConfig) -> "Recipe":
        """The recipe that the configuration asks for. Needs no database."""
        settings = Settings.of(config)
        reference = read_reference(config.reference, config)
        recipe = cls(settings, ReferenceRows.of(reference), str(config.reference))
        recipe.warnings[:0] = reference.warnings
        return recipe

    @classmethod
    def from_stored(cls, stored: StoredRecipe) -> "Recipe":
        reference = ReferenceRows.from_bytes(stored.reference)
        return cls(Settings.from_json(stored.settings), reference, stored.reference_file)

    def to_stored(self) -> StoredRecipe:
        settings, reference = self.settings.to_json(), self.reference.digest()
        return StoredRecipe(
            digest=hashlib.sha256(f"{reference}{settings}".encode()).hexdigest(),
            reference_digest=reference,
            reference_file=self.reference_file,
            settings=settings,
            reach=self.settings.size * self.memory,
            reference=self.reference.to_bytes(),
        )

    @property
    def uses_labels(self) -> bool:
        return any(quantifier.method == "anchored" for quantifier in self.settings.quantifiers)

    @property
    def no_fit_check(self) -> str | None:
        """Why no window can have a fit check, if none can."""
        reasons = [check.impossible for check in self.fit_checks.values()]
        return reasons[0] if all(reasons) else None

    def assess(
        self, panes: Sequence[Pane], blocks: Sequence[Blocks] | None = None
    ) -> list[Assessment]:
        """Every quantifier's estimate and the fit, for each merged pane."""
        splits = [self.split(pane) for pane in panes]
        assessments = [Assessment(pane.events, pane.naive()) for pane in panes]
        fits = self._by_part(
            "fit check", splits, lambda part, _, samples: self.fit_checks[part].check(samples)
        )
        for assessment, split, checked in zip(assessments, splits, fits, strict=True):
            if split.usable and not isinstance(checked, str):
                assessment.fit = parts.combine_fits(checked, split.weights)
        for name in self.names:
            results = self._by_part(name, splits, self._estimator(name, blocks))
            for assessment, split, result in zip(assessments, splits, results, strict=True):
                note = result if isinstance(result, str) else split.note
                if note:
                    assessment.notes[name] = note
                if split.usable and not isinstance(result, str):
                    assessment.estimates[name] = parts.combine_estimates(
                        result, split.weights, split.unreferenced
                    )
        return assessments

    def read(self, panes: Sequence[Pane]) -> list[Reading | None]:
        """The first quantifier's reading of each pane; None where it would give no estimate."""
        name = self.names[0]
        splits = [self.split(pane) for pane in panes]
        results = self._by_part(
            name, splits, lambda part, _, samples: self._fitted(name, part).read_samples(samples)
        )
        return [
            parts.combine_readings(result, split.weights)
            if split.usable and not isinstance(result, str)
            else None
            for split, result in zip(splits, results, strict=True)
        ]

    def split(self, pane: Pane) -> Split:
        """The pane's samples by reference, or none and the reason."""
        if pane.events < self.settings.min_events:
            return Split({}, [], note=f"fewer than min_events ({self.settings.min_events}) events")
        samples = self._pooled(pane.samples(), join_samples)
        weights = {part: float(samples[part].weights.sum()) for part in sorted(samples)}
        known = [part for part in weights if part in self.fit_checks]
        unknown = [part for part in weights if part not in self.fit_checks]
        shares = [weights[part] for part in known]
        if not unknown:
            return Split({part: samples[part] for part in known}, shares)
        unreferenced = sum(weights[part] for part in unknown)
        values = f"{self.settings.reference_by} = {', '.join(map(repr, unknown[:3]))}"
        if reason := parts.why_no_estimate(shares, unreferenced):
            return Split({}, [], note=f"{values}: {reason}")
        share = unreferenced / sum(weights.values())
        note = f"{share:.1%} of the events have no reference ({values}), which widens the interval"
        return Split({part: samples[part] for part in known}, shares, unreferenced, note)

    def _fit(self, part: str) -> None:
        rows = self.reference.parts == part
        scores, labels = self.reference.scores[rows], self.reference.labels[rows]
        where = self.reference_file + (f" ({self.settings.reference_by} = {part})" if part else "")
        try:
            doubts = diagnose(scores, labels, self.settings.classes)
        except UserError as error:
            raise UserError(f"{where}: {error}") from None
        self.warnings += [f"{where}: {doubt}" for doubt in doubts]
        self.fit_checks[part] = FitCheck(scores, labels, classes=self.settings.classes)
        for wanted in self.settings.quantifiers:
            try:
                fitted = build(wanted.method, wanted.parameters).fit(scores, labels)
            except Exception as error:
                self.unfitted[wanted.name] = f"{wanted.name} cannot be fitted: {error}"
                self.warnings.append(f"{where}: {self.unfitted[wanted.name]}")
            else:
                self.quantifiers[wanted.name][part] = fitted
                own = (doubt for doubt in fitted.warnings_ if not doubt.startswith("the reference"))
                self.warnings += [f"{where}: {wanted.name}: {doubt}" for doubt in own]

    def _fitted(self, name: str, part: str) -> Any:
        if name in self.unfitted:
            raise UserError(self.unfitted[name])
        return self.quantifiers[name][part]

    def _estimator(
        self, name: str, blocks: Sequence[Blocks] | None
    ) -> Callable[[str, Sequence[int], Sequence[Sample]], Sequence[Estimate]]:
        confidence = self.settings.confidence

        def estimate(
            part: str, windows: Sequence[int], samples: Sequence[Sample]
        ) -> list[Estimate]:
            quantifier = self._fitted(name, part)
            if blocks is None or not hasattr(quantifier, "estimate_labelled"):
                estimates = quantifier.estimate_samples(samples, confidence)
            else:
                estimates = [
                    quantifier.estimate_labelled(
                        sample,
                        [
                            self._pooled(b, join_labelled).get(part)
                            for b in blocks[window][: quantifier.memory]
                        ],
                        confidence,
                    )
                    for window, sample in zip(windows, samples, strict=True)
                ]
            if not np.isfinite([(e.prevalence, e.lower, e.upper) for e in estimates]).all():
                raise ArithmeticError("the result is not a number")
            return estimates

        return estimate

    def _by_part(
        self,
        name: str,
        splits: Sequence[Split],
        compute: Callable[[str, Sequence[int], Sequence[Sample]], Sequence[Result]],
    ) -> list[list[Result] | str]:
        """Each window's results, a part at a time across all windows, or why it failed."""
        results: list[list[Result]] = [[] for _ in splits]
        failed: dict[int, str] = {}
        attempts = [
            (part, windows)
            for part in sorted(self.fit_checks, reverse=True)
            if (windows := [w for w, split in enumerate(splits) if part in split.samples])
        ]
        while attempts:
            part, windows = attempts.pop()
            try:
                computed = compute(part, windows, [splits[w].samples[part] for w in windows])
            except Exception as error:
                if len(windows) == 1:
                    failed[windows[0]] = self._failure(name, error)
                else:
                    attempts += [(part, [window]) for window in windows]
            else:
                for window, result in zip(windows, computed, strict=True):
                    results[window].append(result)
        return [failed.get(window, result) for window, result in enumerate(results)]

    def _failure(self, name: str, error: Exception) -> str:
        self.failures[name] += 1
        note = self.unfitted.get(name) or f"{name} failed: {error}"
        if self._throttle.allows(name):
            log.error("%s", note, exc_info=None if isinstance(error, UserError) else error)
        return note[:1000]

    def _pooled(
        self, by_part: Mapping[str, Rows], join: Callable[[Sequence[Rows]], Rows]
    ) -> Mapping[str, Rows]:
        """Without `reference_by`, the parts of panes that were stored with it are one."""
        if self.settings.reference_by is not None or by_part.keys() <= {""}:
            return by_part
        return {"": join([by_part[part] for part in sorted(by_part)])}
