"""What every part is given: the settings under test, and processes to run its cases in."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import polars as pl

from benchmarks.default.daemon import Table
from benchmarks.real_streams import Stream

_QUICK_DIVISOR = 8


@dataclass(frozen=True)
class Runner:
    pool: Executor
    tested: Table
    baseline: Table
    streams: list[Stream]
    labels: list[int]
    ppi: bool
    quick: bool

    def seeds(self, count: int) -> range:
        return range(max(1, count // _QUICK_DIVISOR) if self.quick else count)

    def grid(
        self, trial: Callable[..., pl.DataFrame], *shared: Any, **axes: Iterable[Any]
    ) -> pl.DataFrame:
        """The rows of `trial(*shared, **point)` at each point, with a column for each axis."""
        points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        return pl.concat(self.pool.map(partial(_at_point, trial, shared), points))


def _at_point(trial: Callable[..., pl.DataFrame], shared: tuple, point: dict) -> pl.DataFrame:
    columns = {k: pl.lit(v.name if isinstance(v, Stream) else v) for k, v in point.items()}
    return trial(*shared, **point).with_columns(**columns)
