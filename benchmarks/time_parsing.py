"""RFC 3339 times: the parser in monitor/events/fields/iso_times.py against Polars' own.

python -m benchmarks.time_parsing

Polars is told the exact pattern, which the daemon cannot know. The last column is the CPU time of
decoding whole JSON lines with such times, to show what the difference would add.
"""

import time
import timeit
from collections.abc import Callable

import numpy as np
import polars as pl

from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder
from monitor.events.fields.iso_times import parse_iso
from monitor.events.schema import EventSchema

EVENTS, REPEATS = 100_000, 15
PATTERNS = (
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%dT%H:%M:%S%:z",
    "%Y-%m-%dT%H:%M:%S%.6fZ",
    "%Y-%m-%dT%H:%M:%S%.3f%:z",
)


def nanoseconds_each(work: Callable[[], object]) -> float:
    """The least CPU time of several runs, for one event."""
    return (
        min(timeit.repeat(work, timer=time.process_time, repeat=REPEATS, number=1)) / EVENTS * 1e9
    )


def compare(pattern: str) -> None:
    rng = np.random.default_rng(0)
    seconds = 1_767_225_600 + rng.integers(86_400 * 30, size=EVENTS)
    instants = pl.from_epoch(pl.Series(seconds), time_unit="s").dt.replace_time_zone("UTC")
    text = instants.dt.strftime(pattern)
    lines = pl.DataFrame({"ts": text, "score": rng.random(EVENTS).round(6)}).write_ndjson()
    chunk = TextChunk("events", 1, lines.encode())
    decoder = Decoder(EventSchema(classes=("a", "b")))

    def by_polars() -> pl.Series:
        return text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)

    np.testing.assert_array_equal(parse_iso(text)[0], by_polars().dt.epoch("us"))
    # Whole lines go first, so that the parsers meet a warm allocator, as they do in the daemon.
    whole = nanoseconds_each(lambda: decoder.decode(chunk, now=seconds.max()))
    ours, theirs = nanoseconds_each(lambda: parse_iso(text)), nanoseconds_each(by_polars)
    print(f"{text[0]:<32}{ours:>8.0f}{theirs:>8.0f}{whole:>12.0f}")


if __name__ == "__main__":
    print(f"{'Nanoseconds of CPU an event':<32}{'ours':>8}{'Polars':>8}{'whole line':>12}")
    for pattern in PATTERNS:
        compare(pattern)
