"""The wall clock, as a value that tests can replace."""

from collections.abc import Callable

Clock = Callable[[], float]
"""Returns seconds since the Unix epoch, as `time.time` does."""
