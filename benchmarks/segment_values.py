"""What `read_values` saves by first checking in Python that no segment value needs trimming.

python -m benchmarks.segment_values
"""

import time
import timeit
from unittest.mock import patch

import polars as pl

from monitor.events.fields import segments


def microseconds(column: pl.Series) -> float:
    """The least CPU time of several runs."""
    timer = timeit.Timer(lambda: segments.read_values(column), timer=time.process_time)
    return min(timer.repeat(repeat=30, number=1)) * 1e6


if __name__ == "__main__":
    print(f"{'Microseconds of CPU a chunk':<32}{'with':>8}{'without':>8}")
    for count in (3, 100, 1_000, 10_000, 100_000):
        values = pl.Series([f"value-{number}" for number in range(count)])
        with patch.object(segments, "_is_plain", return_value=False):
            without = microseconds(values)
        print(f"{f'{count:,} distinct values':<32}{microseconds(values):>8.0f}{without:>8.0f}")
