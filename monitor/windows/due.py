"""Which windows to estimate after some panes have changed. A gap in the events costs nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping


def pane_end(time: int, step: int) -> int:
    """The end of the pane that holds this second."""
    return (time // step + 1) * step


def due_windows(
    changed: Iterable[tuple[str, int]],
    last_panes: Mapping[str, int],
    evaluated_through: int | None,
    newest_end: int,
    reach: int,
    step: int,
    oldest_end: int | None = None,
) -> dict[str, list[int]]:
    """By segment, the sorted ends of the windows to estimate. Some may prove to be empty.

    They are those within `reach` of a changed pane, and those that have come into being since
    `evaluated_through`, which can hold a segment's older panes even if it has no new ones.
    """
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for segment, start in changed:
        spans[segment].append((start + step, start + reach))
    if evaluated_through is not None:
        for segment, last_pane in last_panes.items():
            newest_unchanged = min(last_pane, evaluated_through - step)
            spans[segment].append((evaluated_through + step, newest_unchanged + reach))
    due = {name: _ends(ranges, oldest_end, newest_end, step) for name, ranges in spans.items()}
    return {segment: ends for segment, ends in due.items() if ends}


def _ends(
    spans: Iterable[tuple[int, int]], oldest_end: int | None, newest_end: int, step: int
) -> list[int]:
    ends: list[int] = []
    for first, last in sorted(spans):
        least = ends[-1] + step if ends else oldest_end
        after = first if least is None else max(first, least)
        ends.extend(range(after, min(last, newest_end) + 1, step))
    return ends
