"""From which time on a replay can replace the stored history, and what it would lose. Pure."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

# Where sources end raggedly, a sparse pane can be whole by chance. So many records in a row cannot.
_WHOLE_STRETCH = 100

ReadScores = Callable[[Sequence[int]], Iterable[tuple[int, Counter[int], Counter[int]]]]
"""For each of these sorted panes: its start, and its stored and replayed records by score cell."""


@dataclass(frozen=True)
class Census:
    """What was stored, and what the sources hold. Each mapping has records by the pane's start."""

    step: int
    """Of these panes: a multiple of both the stored step and the configured one."""
    stored: Mapping[int, int]
    replayed: Mapping[int, int]
    unread: Mapping[int, int]
    """What lay past the stored positions."""
    stored_events: int
    """Also those whose panes were pruned."""
    missing: tuple[int, int]
    """The least and the most of the records read so far that the sources no longer hold."""
    refused_before: int
    refused_now: int
    """Both are of the records that had been read."""
    repeats: int = 0
    """Events that counted twice, or were about to, and that `deduplicate_for` now drops."""
    reuses_ids: bool = False
    """Whether the replay dropped events for the ids of others that have other times."""
    newly_skipped: int = 0
    """How many more of the records that had been read `where` passes over now."""
    forgets_pruned: bool = False
    """Whether the history that was pruned is replaced too, and so is not in `stored_events`."""

    @cached_property
    def starts(self) -> list[int]:
        return sorted(self.stored.keys() | self.unread.keys())

    def gain(self, start: int) -> int:
        """How many more records the replay has than a run would have ended with."""
        return self.replayed.get(start, 0) - self.stored.get(start, 0) - self.unread.get(start, 0)

    def holds_all_before(self, earliest: int) -> bool:
        """Whether the replay could stand in for the pruned history, as far as totals can tell."""
        later = sum(records for start, records in self.stored.items() if start >= earliest)
        found = records_before(self.replayed, earliest) - records_before(self.unread, earliest)
        return not self.missing[1] and found >= self.stored_events - later

    def without_pruned(self) -> "Census":
        return replace(self, stored_events=sum(self.stored.values()), forgets_pruned=True)

    def doubled(self, cut: int) -> int:
        """Kept events that are not gone, left out or found in place, so have other times now."""
        replaced = sum(records for start, records in self.stored.items() if start >= cut)
        found = records_before(self.replayed, cut) - records_before(self.unread, cut)
        left_out = self.refused_now + self.newly_skipped + self.repeats
        return self.stored_events - replaced - found - self.missing[1] - left_out


@dataclass(frozen=True, slots=True)
class Comparison:
    census: Census
    cut: int | None
    """The replay replaces the history from here on. None is from the beginning."""
    thinner: Mapping[int, int]
    """By pane from the cut on, how many events the replay lacks."""
    late: frozenset[int]
    """The panes before the cut to which the unread events are added."""
    rewritten: bool
    """Whether events that were counted came again as unread, as from a file that was edited."""


def records_before(panes: Mapping[int, int], time: int | None) -> int:
    return 0 if time is None else sum(records for start, records in panes.items() if start < time)


def compare(
    census: Census, scores: ReadScores, earliest: int | None, cut: int | None = None
) -> Comparison:
    """No history before `earliest` is replaced. Without a `cut`, the earliest safe one is found."""
    starts = [start for start in census.starts if earliest is None or start >= earliest]
    lacking, rewritten = _lacking(census, starts, scores)
    lacking = _without_repeats(census, lacking, scores)
    # A beginning that only a new `where` has thinned is meant to be replaced.
    if cut is None and (census.missing[1] or not census.newly_skipped):
        cut = _without_doubling(census, _after_thin_beginning(census, starts, lacking), starts)
    cut = max((time for time in (cut, earliest) if time is not None), default=None)
    late = (start for start in census.unread if cut is not None and start < cut)
    return Comparison(
        census,
        cut,
        {start: count for start, count in lacking.items() if cut is None or start >= cut},
        frozenset(start for start in late if not (rewritten and start in census.stored)),
        rewritten,
    )


def _lacking(
    census: Census, starts: Sequence[int], scores: ReadScores
) -> tuple[dict[int, int], bool]:
    """By pane, the events that the replay lacks; and whether stored ones came again as unread."""

    def unmatched(panes: Sequence[int]) -> dict[int, int]:
        return {start: (old - new).total() for start, old, new in scores(panes)}

    stored, replayed = census.stored, census.replayed
    lacking = {start: -census.gain(start) for start in starts if census.gain(start) < 0}
    refilled = unmatched([t for t in lacking if 0 < stored.get(t, 0) <= replayed.get(t, 0)])
    again = [start for start, count in refilled.items() if not count]
    # Many new events can cover the scores of a few old ones, where a new file follows a lost one.
    if rewritten := len(again) > 1 or any(replayed[start] == stored[start] for start in again):
        lacking = {t: stored.get(t, 0) - replayed.get(t, 0) for t in lacking} | dict(refilled)
    # The newest pane also gains whatever arrives while the sources are read.
    newest = max(stored, default=0)
    recovers = census.refused_now < census.refused_before
    if census.missing[0] and any(census.gain(t) > 0 for t in replayed if recovers or t < newest):
        # Events that were refused can make up the numbers of those that are gone.
        lacking |= unmatched([t for t in starts if t in stored and t not in lacking])
    return {start: count for start, count in lacking.items() if count > 0}, rewritten


def _without_repeats(census: Census, lacking: dict[int, int], scores: ReadScores) -> dict[int, int]:
    """Leave out the panes that lack only second copies, which leave no score without an event."""
    if not census.repeats or census.reuses_ids:
        return lacking
    intact = {start for start, old, new in scores(sorted(lacking)) if old.keys() <= new.keys()}
    if sum(lacking[start] for start in intact) > census.repeats:
        return lacking
    return {start: count for start, count in lacking.items() if start not in intact}


def _after_thin_beginning(
    census: Census, starts: Sequence[int], lacking: Mapping[int, int]
) -> int | None:
    """The end of the first stretch of history, of which the sources hold nothing or only a part."""
    cut, whole = None, 0
    for start in starts:
        if start in lacking:
            cut, whole = start + census.step, 0
        elif (whole := whole + census.stored.get(start, 0)) >= _WHOLE_STRETCH:
            break
    if cut is None or whole:
        return cut
    # No stretch is whole. Keeping it all would hide that the replay is thinner where it has events.
    first = min((start for start in census.replayed if start >= starts[0]), default=cut)
    return None if first == starts[0] else min(cut, first + census.step)


def _without_doubling(census: Census, cut: int | None, starts: Sequence[int]) -> int | None:
    """Move the cut back until no kept event can be one that the replay has at another time."""
    if cut is None or (doubled := census.doubled(cut)) <= 0:
        return cut
    earlier = sorted(t for t in {*starts, *census.replayed} if starts[0] < t < cut)
    for start in reversed(earlier):
        if (doubled := doubled + census.gain(start)) <= 0:
            return start
    return None
