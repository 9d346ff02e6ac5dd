"""From stored panes to rows of history, for the windows that it is given."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from monitor.engine.label_history import Anchoring
from monitor.engine.recipes import load_reference
from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.assessment import Assessment, assess
from monitor.estimation.fitted_reference import FittedReference
from monitor.store import panes, segments
from monitor.store.monitors import MonitorState
from monitor.windows.pane import Pane
from monitor.windows.sliding import WindowMerger

_WINDOWS_AT_ONCE = 500
_BYTES_AT_ONCE = 8 << 20
_OLD_RECIPES_KEPT = 4

Window = tuple[str, int, Pane]


@dataclass(frozen=True, slots=True)
class Estimated:
    """A group of windows, small enough for one transaction."""

    windows: Sequence[tuple[int, int]]
    """Their segment ids and ends."""
    rows: Sequence[Mapping[str, Any]]


class Estimator:
    """Keeps merged panes between runs, so that a step costs the same for any window size."""

    def __init__(self, monitor: RegisteredMonitor) -> None:
        self._monitor = monitor
        self._old_recipes: dict[int, FittedReference] = {}
        self._merger = WindowMerger(self._load)
        self._anchoring = Anchoring(monitor)
        self._seen_revision: int | None = None
        self._connection: sa.Connection
        self._state: MonitorState

    def begin(self, connection: sa.Connection, state: MonitorState) -> None:
        """Read through this transaction from now on, and drop what has changed since the last."""
        self._connection, self._state = connection, state
        changed: Sequence[tuple[str, int]] = ()
        if self._seen_revision is not None and self._seen_revision != state.revision:
            changed = panes.changed_since(connection, self._monitor.id, self._seen_revision)
        self._merger.forget(changed)
        self._anchoring.begin(connection, changed)
        self._seen_revision = state.revision

    def estimate(self, wanted: Mapping[str, Sequence[int]], recipe_id: int) -> Iterator[Estimated]:
        """The rows of these windows, but for those that are empty or need a pruned pane."""
        recipe, state = self._recipe(recipe_id), self._state
        size = recipe.settings.size
        if state.pruned_before is not None:
            first = state.pruned_before + size
            wanted = {name: [end for end in ends if end >= first] for name, ends in wanted.items()}
        wanted = {name: ends for name, ends in wanted.items() if ends}
        if not wanted:
            return
        ids = segments.ids(self._connection, self._monitor.id, wanted)
        settled = min(e[0] for e in wanted.values()) - size
        if state.watermark is not None:
            settled = state.watermark // state.step * state.step
        merged = self._merger.windows(wanted, size, state.step, settled)
        for group in _groups(merged):
            keys = [(segment, end) for segment, end, _ in group]
            imported = dict(zip(keys, self._anchoring.imported_counts(keys, size), strict=True))
            assessments = self._assess(recipe, group)
            rows: list[dict[str, Any]] = []
            for (segment, end, pane), assessment in zip(group, assessments, strict=True):
                window = {
                    "segment_id": ids[segment],
                    "window_end": end,
                    "window_start": end - size,
                    "recipe_id": recipe_id,
                    "labels": pane.labels + imported[segment, end],
                }
                rows += _rows(window, assessment, recipe.names)
            yield Estimated([(ids[segment], end) for segment, end, _ in group], rows)

    def _assess(self, recipe: FittedReference, group: Sequence[Window]) -> list[Assessment]:
        merged = [pane for _, _, pane in group]
        blocks = None
        if recipe.label_users:
            keys = [(segment, end) for segment, end, _ in group]
            blocks = self._anchoring.blocks(keys, recipe.settings.size, recipe.look_back)
        assessments = assess(recipe, merged, blocks)
        for (segment, _, pane), assessment in zip(group, assessments, strict=True):
            if doubt := self._anchoring.doubt(segment, pane):
                for name in recipe.label_users:
                    assessment.notes.setdefault(name, doubt)
        return assessments

    def _recipe(self, recipe_id: int) -> FittedReference:
        if recipe_id == self._monitor.recipe_id:
            return self._monitor.reference
        if recipe_id not in self._old_recipes:
            if len(self._old_recipes) == _OLD_RECIPES_KEPT:
                del self._old_recipes[next(iter(self._old_recipes))]
            recipe = load_reference(self._connection, recipe_id)
            recipe.failures = self._monitor.reference.failures
            self._old_recipes[recipe_id] = recipe
        return self._old_recipes[recipe_id]

    def _load(self, ranges: Sequence[tuple[str, int, int]]) -> Iterable[Window]:
        return panes.load(self._connection, self._monitor.id, ranges)


def by_recipe(
    due: Mapping[str, Sequence[int]], used: Mapping[tuple[str, int], int], current: int
) -> dict[int, dict[str, list[int]]]:
    """A stored window keeps the recipe that it was first made with; a new one gets `current`."""
    plan: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for segment, ends in due.items():
        for end in ends:
            plan[used.get((segment, end), current)][segment].append(end)
    return plan


def _groups(windows: Iterable[Window]) -> Iterator[list[Window]]:
    group: list[Window] = []
    size = 0
    for window in windows:
        group.append(window)
        size += window[2].size
        if len(group) == _WINDOWS_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield group
            group, size = [], 0
    if group:
        yield group


def _rows(
    window: Mapping[str, Any], assessment: Assessment, names: Sequence[str]
) -> Iterator[dict[str, Any]]:
    fit, naive = assessment.fit, assessment.naive.tolist()
    shared = {
        **window,
        "events": assessment.events,
        "fit_pvalue": None if fit is None else float(fit.pvalue),
        "misfit": None if fit is None else float(fit.misfit),
    }
    for name in names:
        prevalence = lower = upper = [None] * len(naive)
        if (estimate := assessment.estimates.get(name)) is not None:
            prevalence = estimate.prevalence.tolist()
            lower, upper = estimate.lower.tolist(), estimate.upper.tolist()
        for index, share in enumerate(naive):
            yield shared | {
                "quantifier": name,
                "class_index": index,
                "naive": share,
                "prevalence": prevalence[index],
                "lower": lower[index],
                "upper": upper[index],
                "note": assessment.notes.get(name),
            }
