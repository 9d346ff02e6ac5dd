"""From stored panes to rows of history, for the windows that it is given."""

import logging
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache

from monitor.engine.label_history import LabelHistory
from monitor.engine.look_back import LookBack
from monitor.engine.pace import Pace
from monitor.engine.registration import RegisteredMonitor
from monitor.engine.span_cache import WindowKey
from monitor.estimation.assessment import Assessment, assess
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.randomness import window_warning
from monitor.logs import Throttle
from monitor.quantifiers.sample import Basis
from monitor.store import changes, estimates, panes, recipes, segments
from monitor.store.changes import Changes
from monitor.store.estimates import RowsByWindow
from monitor.store.monitors import MonitorState
from monitor.store.panes import PaneRange
from monitor.windows.pane import Pane
from monitor.windows.segments import ALL
from monitor.windows.sliding import WindowMerger

log = logging.getLogger(__name__)

# A batch of windows shares its NumPy calls and one transaction. These bound its memory and time.
_BATCH_WINDOWS, _BATCH_BYTES = 500, 8 << 20
_BATCH_SECONDS, _FIRST_BATCH_WINDOWS = 1.0, 1
# A round of adaptive estimates is held in memory until it is whole.
_ROUND_WINDOWS, _ROUND_ENDS = 2_000, 250
_OLD_REFERENCES_KEPT = 4  # Late events rarely reach back over more changes of reference than this.

WindowEnds = Mapping[str, Sequence[int]]  # By segment, the sorted ends of some of its windows.
_Merged = tuple[str, int, Pane]  # A segment, a window's end, and the merge of its panes.


class _Window(NamedTuple):
    key: WindowKey
    labels: int  # Those that came on its events.
    assessment: Assessment


class WindowEstimator:
    """Keeps merged panes between runs, so that a step costs the same for any window size."""

    def __init__(self, monitor: RegisteredMonitor, tick: Callable[[], None] = lambda: None) -> None:
        """`tick` is called between pieces of work. If it raises, this must not be used again."""
        self.monitor, self._tick = monitor, tick
        self._pace = Pace(_BATCH_SECONDS, _FIRST_BATCH_WINDOWS, _BATCH_WINDOWS)
        self._old_references = LRUCache[int, FittedReference](_OLD_REFERENCES_KEPT)
        self._forget_windows()
        self._forget_the_past()
        self._throttle = Throttle()
        self._seen_revision: int | None = None
        self._was_outrun = False  # Whether too many panes had changed to keep the caches.
        self._connection: sa.Connection
        self._state: MonitorState

    @property
    def fewest_ends(self) -> int:
        """Worth a call of `estimate`, which merges afresh each window that no cache holds."""
        window = self.monitor.config.window
        return window.size // window.step if self._merger.has_overflowed or self._was_outrun else 1

    def begin(self, connection: sa.Connection, state: MonitorState) -> None:
        """Read through this transaction from now on, and drop what has changed since the last."""
        self._connection, self._state = connection, state
        found: Changes | None = Changes([], [])
        if self._seen_revision is not None and self._seen_revision != state.revision:
            found = changes.if_few(connection, self.monitor.id, self._seen_revision)
        changed, joined = found or ((), ())
        self._was_outrun = found is None
        if found is None:
            self._forget_windows()
        # Only labels amend windows whose past is pruned. A cache may still hold that past.
        if found is None or any(s < (state.earliest_event or 0) for _, s in (*changed, *joined)):
            self._forget_the_past()
        self._merger.forget(changed)
        self._labels.begin(connection, changed, joined)
        self._look_back.begin(connection, [*changed, *joined])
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
        assessed = self._adapted if reference.adaptive else self._assessed
        for windows in assessed(wanted, recipe_id):
            by_id = self._labels.counts_by_id([window.key for window in windows], size)
            rows = {}
            for ((segment, end), labels, assessment), more in zip(windows, by_id, strict=True):
                window = {"segment_id": ids[segment], "window_start": end - size, "window_end": end}
                window |= {"recipe_id": recipe_id, "labels": labels + more}
                rows[ids[segment], end] = list(_rows(window, assessment, reference.names))
            yield rows

    def unmoved(self, ends: Sequence[int], recipe_id: int) -> set[int]:
        """Those of these sorted ends at which `all` rested on label shift, and still does.

        Without labels, no window with such an end takes anything from the past.
        """
        names = self._reference(recipe_id).adaptive
        all_id = segments.ids(self._connection, self.monitor.id, [ALL])[ALL]
        stored = estimates.bases(self._connection, all_id, ends[0], ends[-1])

        def was_label_shift(end: int) -> bool:
            bases = (stored.get((end, name), (None, None))[0] for name in names)
            return all(basis == Basis.LABEL_SHIFT for basis in bases)

        wanted = {ALL: list(filter(was_label_shift, ends))}
        if not names or not wanted[ALL]:
            return set()
        batches = self._assessed(wanted, recipe_id)
        by_end = {end: {ALL: own} for batch in batches for (_, end), _, own in batch}
        self._look_back.adapt(self._reference(recipe_id), recipe_id, by_end)
        return {
            end
            for end, own in by_end.items()
            if all(_basis_and_note(own[ALL], name) == stored[end, name] for name in names)
        }

    def _forget_windows(self) -> None:
        self._merger = WindowMerger(self._load)

    def _forget_the_past(self) -> None:
        self._labels = LabelHistory(self.monitor)
        self._look_back = LookBack(self.monitor, self._labels, self._tick)

    def _load(self, ranges: Sequence[PaneRange]) -> Iterator[tuple[str, int, Pane]]:
        for loaded in panes.load(self._connection, self.monitor.id, ranges):
            self._tick()
            yield loaded

    def _batches(self, merged: Iterable[_Merged]) -> Iterator[list[_Merged]]:
        batch, held = [], 0
        for window in merged:
            batch.append(window)
            held += window[2].size
            if held >= _BATCH_BYTES or len(batch) >= self._pace.size:
                yield batch
                batch, held = [], 0
        if batch:
            yield batch

    def _assessed(self, wanted: WindowEnds, recipe_id: int) -> Iterator[Sequence[_Window]]:
        """Each window by itself, a batch at a time."""
        reference, state = self._reference(recipe_id), self._state
        size = reference.settings.size
        final_before = min(ends[0] for ends in wanted.values()) - size
        if state.watermark is not None:
            final_before = state.watermark // state.step * state.step
        merged = self._merger.windows(wanted, size, state.step, final_before)
        for batch in self._batches(merged):
            self._tick()
            keys, windows = [(segment, end) for segment, end, _ in batch], [w[2] for w in batch]
            labels = None
            if reference.filtering:
                labels = self._labels.labels(keys, size, reference.look_back)
            elif reference.adaptive:
                starts = [end - size for _, end in keys]
                labels = [[own] for own in self._labels.of_spans(keys, windows, starts)]
            with self._pace.timing(len(batch)):
                assessments = assess(reference, windows, labels)
            for (segment, _), pane, assessment in zip(keys, windows, assessments, strict=True):
                self._check_labels(segment, pane, assessment, reference)
            yield list(map(_Window, keys, (pane.labels for pane in windows), assessments))

    def _adapted(self, wanted: WindowEnds, recipe_id: int) -> Iterator[Sequence[_Window]]:
        """An adaptive estimate needs every segment's window with the same end, wanted or not."""
        reference = self._reference(recipe_id)
        for together in self._rounds(wanted, reference.settings.size):
            windows = [window for batch in self._assessed(together, recipe_id) for window in batch]
            by_end: dict[int, dict[str, Assessment]] = defaultdict(dict)
            for (segment, end), _, assessment in windows:
                by_end[end][segment] = assessment
            self._look_back.adapt(reference, recipe_id, by_end)
            # In one transaction, so that `unmoved` can judge an end's stored rows by one of them.
            if windows := [each for each in windows if _is_wanted(each.key, wanted)]:
                yield windows

    def _rounds(self, wanted: WindowEnds, size: int) -> Iterator[WindowEnds]:
        """The wanted ends, some at a time, each for all the segments that may have events then."""
        ends, done = sorted(set().union(*wanted.values())), 0

        def present(own: Sequence[int]) -> list[str]:
            return panes.segments_between(self._connection, self.monitor.id, own[0] - size, own[-1])

        while done < len(ends):
            own = ends[done : done + _ROUND_ENDS]
            names = present(own)
            if len(own) > (most := max(_ROUND_WINDOWS // max(len(names), 1), 1)):
                own = own[:most]
                names = present(own)
            done += len(own)
            if names:
                yield dict.fromkeys(names, own)

    def _check_labels(
        self, segment: str, window: Pane, assessment: Assessment, reference: FittedReference
    ) -> None:
        """Warn of hand-picked labels. An adaptive quantifier leaves them out, with its own note."""
        if segment != ALL and not reference.filtering:
            return
        if warning := window_warning(window, reference.settings.classes):
            for name in reference.filtering:
                assessment.add_note(name, warning)
            if self._throttle.allows("labels"):
                log.warning("%s, segment %s: %s", self.monitor.config.title, segment, warning)

    def _reference(self, recipe_id: int) -> FittedReference:
        if recipe_id == self.monitor.recipe_id:
            return self.monitor.reference
        if recipe_id not in self._old_references:
            old = self._old_references[recipe_id] = recipes.load(self._connection, recipe_id)
            old.failures = self.monitor.reference.failures
        return self._old_references[recipe_id]


def _basis_and_note(assessment: Assessment, name: str) -> tuple[str | None, str | None]:
    estimate = assessment.estimates.get(name)
    return None if estimate is None else estimate.basis, assessment.notes.get(name)


def _is_wanted(window: WindowKey, wanted: WindowEnds) -> bool:
    segment, end = window
    ends = wanted.get(segment, ())
    return (index := bisect_left(ends, end)) < len(ends) and ends[index] == end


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
