"""How many events a window will hold, and which size suits a stream, from a sample."""

import numpy as np

from monitor.quantifiers.sample import Array
from monitor.times import parse_duration

# The window sizes that `init` proposes, shortest first, each with its step.
_STEPS = {
    "1h": "5m",
    "3h": "30m",
    "6h": "1h",
    "12h": "1h",
    "1d": "2h",
    "3d": "6h",
    "7d": "1d",
    "14d": "1d",
    "30d": "3d",
    "60d": "5d",
    "90d": "10d",
    "180d": "15d",
    "360d": "30d",
}
_WINDOWS = [(parse_duration(size), parse_duration(step)) for size, step in _STEPS.items()]
# A stream that has plenty of events in ten minutes can afford to see changes sooner.
_SHORT_WINDOW, _PLENTY_OF_EVENTS = (600, 60), 10_000
# These keep the standard error of a share under 3 points, and near a quarter of a rare share.
_ENOUGH_EVENTS, _ENOUGH_OF_EACH_CLASS = 300, 15
_FEW_TIMES = 10  # Events that share so few times came in batches, and say nothing of a rate.


def events_per_window(seconds: Array, size: int, counts: Array | None = None) -> float:
    """The median over the windows with events, or the sample's rate if it fills none."""
    counts = np.ones(len(seconds)) if counts is None else counts
    span = np.ptp(seconds)
    if span < size:
        return float(counts.sum() * (size / span if len(np.unique(seconds)) > _FEW_TIMES else 1))
    _, windows = np.unique((seconds - seconds.min()) // size, return_inverse=True)
    return float(np.median(np.bincount(windows, counts)[:-1]))


def suitable_window(seconds: Array, scores: Array) -> tuple[int, int]:
    """The shortest size, with its step, that typically holds enough events of every class."""
    if events_per_window(seconds, _SHORT_WINDOW[0]) >= _PLENTY_OF_EVENTS:
        return _SHORT_WINDOW
    rarest = max(float(scores.mean(axis=0).min()), _ENOUGH_OF_EACH_CLASS / _PLENTY_OF_EVENTS)
    wanted = max(_ENOUGH_EVENTS, _ENOUGH_OF_EACH_CLASS / rarest)
    # A window longer than the sample could never be compared with another.
    fitting = [window for window in _WINDOWS if window[0] <= np.ptp(seconds)] or _WINDOWS[:1]
    enough = (window for window in fitting if events_per_window(seconds, window[0]) >= wanted)
    return next(enough, fitting[-1])
