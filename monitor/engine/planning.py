"""Which windows an evaluation must estimate, and with which recipe."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

import sqlalchemy as sa

from monitor.engine.estimator import WindowEnds
from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.recipe import Reach
from monitor.store import audit, estimates, history, labelled_panes, panes, recipes, segments
from monitor.store.monitors import MonitorState
from monitor.windows.due import due_windows, pane_end
from monitor.windows.segments import ALL


@dataclass(slots=True)
class Work:
    """The windows to estimate with one recipe."""

    ends: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """By segment."""
    perhaps_unmoved: list[int] = field(default_factory=list)
    """The sorted ends at which a change can reach the segments only through `all`'s basis."""

    def without(self, unmoved: Collection[int]) -> WindowEnds:
        return {name: sorted(ends.difference(unmoved)) for name, ends in self.ends.items()}


def adaptive_reaches(connection: sa.Connection, monitor: RegisteredMonitor) -> dict[int, Reach]:
    """By recipe id. They are far shorter for a monitor that has no labels to look for."""
    return recipes.adaptive_reaches(connection, monitor.id, _has_labels(connection, monitor))


def plan(
    reader: sa.Connection, monitor: RegisteredMonitor, state: MonitorState, newest_event: int
) -> dict[int, Work]:
    """By recipe, the windows that are new or that a changed pane bears on.

    A stored window keeps the recipe that it was made with. A new one gets the current.
    """
    reaches = recipes.reaches(reader, monitor.id)
    reach, through, step = max(reaches.values()), state.evaluated_through, state.step
    since = None if through is None else through - reach
    changed = panes.changed_since(reader, monitor.id, state.evaluated_revision)
    changed += labelled_panes.changed_since(reader, monitor.id, state.evaluated_revision)
    last_panes = segments.last_panes(reader, monitor.id, since)
    newest_end = pane_end(newest_event, step)
    due = due_windows(changed, last_panes, through, newest_end, reach, step)
    work: dict[int, Work] = defaultdict(Work)
    used = _recipes_used(reader, monitor, due) if len(reaches) > 1 else {}
    for name, ends in due.items():
        for end in ends:
            work[used.get((name, end), monitor.recipe_id)].ends[name].add(end)

    # An adaptive estimate also rests on the other segments, and on the past of `all`.
    if adaptive := adaptive_reaches(reader, monitor):
        reach = max(each.whole for each in adaptive.values())
        of_all = {(ALL, start) for _, start in changed}
        touched = due_windows(of_all, {}, None, newest_end, reach, step).get(ALL, [])
        names = history.segment_ids(reader, monitor.id)
        can_skip = len(names) > 1 and not _has_labels(reader, monitor)
        holding_a_change = set(due.get(ALL, ()))
        for run in _runs(touched, step):
            stored = _recipes_used(reader, monitor, dict.fromkeys(names, run))
            for (name, end), recipe_id in stored.items():
                if recipe_id in adaptive:
                    work[recipe_id].ends[name].add(end)
            for end in run if can_skip else ():
                if end not in holding_a_change and stored.get((ALL, end)) in adaptive:
                    work[stored[ALL, end]].perhaps_unmoved.append(end)
    return dict(work)


def _has_labels(connection: sa.Connection, monitor: RegisteredMonitor) -> bool:
    if monitor.config.fields.label or monitor.config.labels.expects_labels:
        return True
    audited = bool(audit.labels_revision(connection, monitor.id))
    return audited or labelled_panes.exist(connection, monitor.id)


def _recipes_used(
    reader: sa.Connection, monitor: RegisteredMonitor, windows: WindowEnds
) -> Mapping[tuple[str, int], int]:
    """Those of the stored windows from each segment's first end to its last."""
    names = {key: name for name, key in segments.ids(reader, monitor.id, windows).items()}
    spans = {key: (windows[name][0], windows[name][-1]) for key, name in names.items()}
    used = estimates.recipes_used(reader, spans)
    return {(names[key], end): recipe_id for (key, end), recipe_id in used.items()}


def _runs(ends: Iterable[int], step: int) -> Iterator[list[int]]:
    """The sorted ends, cut wherever there is a gap."""
    for _, run in groupby(enumerate(ends), lambda each: each[1] - each[0] * step):
        yield [end for _, end in run]
