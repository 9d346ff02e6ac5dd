"""From stored panes to rows of history, for the windows that it is given."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from cachetools import LRUCache

from monitor.engine.label_history import LabelHistory
from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.assessment import Assessment, assess
from monitor.estimation.fitted_reference import FittedReference
from monitor.labels.randomness import window_warning
from monitor.logs import Throttle
from monitor.store import panes, recipes, segments
from monitor.store.estimates import RowsByWindow
from monitor.store.monitors import MonitorState
from monitor.store.statements import pieces_by_size
from monitor.windows.pane import Pane
from monitor.windows.sliding import WindowMerger

log = logging.getLogger(__name__)

# A batch of windows shares its NumPy calls and one transaction. These bound its memory.
_BATCH_WINDOWS = 500
_BATCH_BYTES = 8 << 20
_OLD_REFERENCES_KEPT = 4  # Late events rarely reach back over more changes of reference than this.

WindowEnds = Mapping[str, Sequence[int]]  # By segment, the sorted ends of some of its windows.


class WindowEstimator:
    """Keeps merged panes between runs, so that a step costs the same for any window size."""

    def __init__(self, monitor: RegisteredMonitor) -> None:
        self.monitor = monitor
        self._old_references = LRUCache[int, FittedReference](_OLD_REFERENCES_KEPT)
        self._merger = WindowMerger(lambda ranges: panes.load(self._connection, monitor.id, ranges))
        self._labels = LabelHistory(monitor)
        self._throttle = Throttle()
        self._seen_revision: int | None = None
        self._connection: sa.Connection
        self._state: MonitorState

    def begin(self, connection: sa.Connection, state: MonitorState) -> None:
        """Read through this transaction from now on, and drop what has changed since the last."""
        self._connection, self._state = connection, state
        changed: Sequence[panes.PaneKey] = ()
        if self._seen_revision is not None and self._seen_revision != state.revision:
            changed = panes.changed_since(connection, self.monitor.id, self._seen_revision)
        self._merger.forget(changed)
        self._labels.begin(connection, changed)
        self._seen_revision = state.revision

    def estimate(self, wanted: WindowEnds, recipe_id: int) -> Iterator[RowsByWindow]:
        """The windows' rows, a transaction at a time. Empty and partly pruned windows have none."""
        reference, state = self._reference(recipe_id), self._state
        size = reference.settings.size
        if state.pruned_before is not None:
            first = state.pruned_before + size
            wanted = {name: [end for end in ends if end >= first] for name, ends in wanted.items()}
        wanted = {name: ends for name, ends in wanted.items() if ends}
        if not wanted:
            return
        ids = segments.ids(self._connection, self.monitor.id, wanted)
        final_before = min(ends[0] for ends in wanted.values()) - size
        if state.watermark is not None:
            final_before = state.watermark // state.step * state.step
        merged = self._merger.windows(wanted, size, state.step, final_before)
        for windows in pieces_by_size(merged, lambda w: w[2].size, _BATCH_BYTES, _BATCH_WINDOWS):
            keys = [(segment, end) for segment, end, _ in windows]
            imported = self._labels.imported_counts(keys, size)
            labels = None
            if reference.label_users:
                labels = self._labels.labels(keys, size, reference.look_back)
            assessments = assess(reference, [pane for _, _, pane in windows], labels)
            rows = {}
            for index, (segment, end, pane) in enumerate(windows):
                self._check_labels(segment, pane, assessments[index], reference)
                window = {"segment_id": ids[segment], "window_start": end - size, "window_end": end}
                window |= {"recipe_id": recipe_id, "labels": pane.labels + imported[index]}
                rows[ids[segment], end] = list(_rows(window, assessments[index], reference.names))
            yield rows

    def _check_labels(
        self, segment: str, window: Pane, assessment: Assessment, reference: FittedReference
    ) -> None:
        """If the labels on its events look hand-picked, say so in the log and in the notes."""
        if warning := window_warning(window, reference.settings.classes):
            for name in reference.label_users:
                assessment.add_note(name, warning)
            if self._throttle.allows("labels"):
                log.warning("%s, segment %s: %s", self.monitor.config.name, segment, warning)

    def _reference(self, recipe_id: int) -> FittedReference:
        if recipe_id == self.monitor.recipe_id:
            return self.monitor.reference
        if recipe_id not in self._old_references:
            old = self._old_references[recipe_id] = recipes.load(self._connection, recipe_id)
            old.failures = self.monitor.reference.failures
        return self._old_references[recipe_id]


def _rows(
    window: Mapping[str, Any], assessment: Assessment, names: Sequence[str]
) -> Iterator[dict[str, Any]]:
    fit, naive = assessment.fit, assessment.naive.tolist()
    shared = {
        **window,
        "events": assessment.events,
        "volume": assessment.volume,
        "fit_pvalue": None if fit is None else float(fit.pvalue),
        "misfit": None if fit is None else float(fit.misfit),
    }
    for name in names:
        prevalence = lower = upper = [None] * len(naive)
        basis = None
        if (estimate := assessment.estimates.get(name)) is not None:
            prevalence = estimate.prevalence.tolist()
            lower, upper = estimate.lower.tolist(), estimate.upper.tolist()
            basis = None if estimate.basis is None else str(estimate.basis)
        for index, share in enumerate(naive):
            yield shared | {
                "quantifier": name,
                "class_index": index,
                "naive": share,
                "prevalence": prevalence[index],
                "lower": lower[index],
                "upper": upper[index],
                "note": assessment.notes.get(name),
                "basis": basis,
            }
