"""RFC 3339 by arithmetic on bytes. benchmarks/time_parsing.py compares it with Polars' parser.

Values of one length form a matrix with a row for each character, so every step works on one
contiguous byte per event.
"""

import re
from typing import Any

import numpy as np
import polars as pl

from monitor.events.packed_text import Column, PackedText
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS

NO_TIME = np.iinfo(np.int64).min

_UP_TO_MINUTES, _SECONDS = "0000-00-00_00:00", ":00"
_SHORTEST = len(_UP_TO_MINUTES + _SECONDS)
_LONGEST = len("2026-03-01T12:00:00.123456789+01:00")
_FIRST_YEAR = 1969
_MONTHS = np.arange(np.datetime64("1969-01"), np.datetime64("10000-02"))
_MONTH_STARTS = _MONTHS.astype("M8[D]").astype(np.int32)
_MONTH_LENGTHS = np.diff(_MONTH_STARTS).astype(np.uint8)
_ZONES = ("Z", "+00:00", "", "+0000", "+00", " UTC")
_DIGITS_OR_SYMBOL = re.compile("0+|.")
_EITHER = {"+": b"+-", ".": b".,", "_": b"T "}  # What these stand for in a layout.
_SHORTEST_RUNS = 4  # On average. With shorter ones, each value is read for itself.


def parse_iso(text: Column) -> tuple[Array, Array]:
    """Microseconds, or NO_TIME for another spelling; and where the value has no zone."""
    # Values nearly always have one length, and then they need not be measured or sorted out.
    usual = _first_length(text) if len(text) else 0
    if _SHORTEST <= usual <= _LONGEST and (rows := _as_rows(text, usual)) is not None:
        return _parse_equal(rows)
    times = np.full(len(text), NO_TIME)
    naive = np.zeros(len(text), dtype=bool)
    if isinstance(text, PackedText):
        lengths = text.lengths
    else:
        lengths = text.str.len_bytes().fill_null(0).to_numpy()
    if lengths.max(initial=0) < _SHORTEST:
        return times, naive
    for length in np.flatnonzero(np.bincount(lengths.clip(0, _LONGEST + 1))).tolist():
        if _SHORTEST <= length <= _LONGEST:
            chosen = np.flatnonzero(lengths == length)
            times[chosen], naive[chosen] = _parse_equal(_as_rows(text[chosen], length))
    return times, naive


def _first_length(text: Column) -> int:
    return int(text.lengths[0]) if isinstance(text, PackedText) else len((text[0] or "").encode())


def _as_rows(text: Column, length: int) -> Any:
    """A row of bytes for each value, or None if some have another length."""
    if isinstance(text, PackedText):
        return text.characters[:, :length] if (text.lengths == length).all() else None
    rows = text.cast(pl.Binary).bin.reinterpret(dtype=pl.Array(pl.UInt8, length))
    return None if rows.has_nulls() else rows.to_numpy()


def _parse_equal(rows: Array) -> tuple[Array, Array]:
    minutes_start = _by_runs(rows[:, : len(_UP_TO_MINUTES)])
    tail = _Characters(rows[:, len(_UP_TO_MINUTES) :])
    length, count = tail.codes.shape
    second = tail.pair(1)
    valid = (minutes_start != NO_TIME) & tail.fits(0, _SECONDS) & (second <= 60)
    times = np.full(count, NO_TIME)
    naive = np.zeros(count, dtype=bool)
    if not valid.any():
        return times, naive

    for zone in _ZONES:
        end = length - len(zone)
        places = end - len(_SECONDS) - 1
        if places not in (-1, *range(1, 10)):
            continue
        fraction = "." + "0" * places if places > 0 else ""
        fitting = valid & tail.fits(len(_SECONDS), fraction + zone)
        if not fitting.any():
            continue
        rest = second * np.int32(MICROSECONDS)
        for place in range(min(places, 6)):
            rest += tail.digits[len(_SECONDS) + 1 + place] * np.int32(10 ** (5 - place))
        instant = minutes_start + rest
        if zone.startswith("+"):
            hours = tail.pair(end + 1)
            minutes = tail.pair(length - 2) if len(zone) > 3 else np.uint8(0)
            fitting &= (hours < 24) & (minutes < 60)
            sign = ord(",") - tail.codes[end].astype(np.int64)  # "," lies between "+" and "-"
            instant -= sign * (hours.astype(np.int32) * 60 + minutes) * (60 * MICROSECONDS)
        if not zone:
            naive = fitting
        if fitting.all():
            return instant, naive
        np.copyto(times, instant, where=fitting)
        valid &= ~fitting
        if not valid.any():
            break
    return times, naive


def _by_runs(rows: Array) -> Array:
    """As `_minutes_start`. In a busy stream, most events are in the minute of the one before."""
    first, second = rows.view(np.uint64).T
    changes = np.flatnonzero((first[1:] != first[:-1]) | (second[1:] != second[:-1])) + 1
    if len(changes) * _SHORTEST_RUNS > len(rows):
        return _minutes_start(rows)
    edges = np.concatenate([[0], changes, [len(rows)]])
    return _minutes_start(rows[edges[:-1]]).repeat(np.diff(edges))


def _minutes_start(rows: Array) -> Array:
    """Microseconds or NO_TIME, from the date, the hour and the minute."""
    head = _Characters(rows)
    month, day = head.pair(5) - np.uint8(1), head.pair(8) - np.uint8(1)
    hour, minute = head.pair(11), head.pair(14)
    months = (head.pair(0).astype(np.int32) * 100 + head.pair(2) - _FIRST_YEAR) * 12 + month
    valid = head.fits(0, _UP_TO_MINUTES) & (hour < 24) & (minute < 60)
    valid &= (month < 12) & (months >= 0) & (day < _MONTH_LENGTHS.take(months, mode="clip"))
    days = _MONTH_STARTS.take(months, mode="clip") + day
    minutes = days.astype(np.int64) * (24 * 60) + (hour.astype(np.int32) * 60 + minute)
    return np.where(valid, minutes * (60 * MICROSECONDS), NO_TIME)


class _Characters:
    """Values of one length, turned to have a row for each character."""

    def __init__(self, rows: Array) -> None:
        self.codes = np.ascontiguousarray(rows.T)
        self.digits = self.codes - np.uint8(ord("0"))

    def pair(self, at: int) -> Array:
        """The number that two digits make."""
        number: Array = self.digits[at] * np.uint8(10) + self.digits[at + 1]
        return number

    def fits(self, start: int, layout: str) -> Array:
        """Where the characters from `start` on are as in the layout, in which 0 is any digit."""
        fits = np.ones(self.codes.shape[1], dtype=bool)
        for run in _DIGITS_OR_SYMBOL.finditer(layout):
            at, symbol = start + run.start(), run[0]
            if symbol.isdigit():
                fits &= self.digits[at : start + run.end()].max(axis=0) < 10
            elif either := _EITHER.get(symbol):
                fits &= (self.codes[at] == either[0]) | (self.codes[at] == either[1])
            else:
                fits &= self.codes[at] == ord(symbol)
        return fits
