"""A column of times, in any type or spelling, to microseconds since the epoch."""

import logging
import re

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.events.columns import as_mask, as_numbers, as_text, text_at
from monitor.events.fields.iso_times import NO_TIME, parse_iso
from monitor.events.fields.spelled_times import parse_spelled
from monitor.events.packed_text import Column, PackedText, unpacked
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS

log = logging.getLogger(__name__)

# March 1973. A smaller number is a spreadsheet's serial day, a duration or an unset value.
_SMALLEST_EPOCH = 10**8
# March 1973 in milli-, micro- and nanoseconds: from each, a number is in the next finer unit.
_UNIT_LIMITS = np.array([10**11, 10**14, 10**17])
_MICROSECONDS_PER_UNIT = np.array([10**6, 10**3, 1, 1])
_DAY = 86_400 * MICROSECONDS
_END_OF_TIME = 253_402_300_800 * MICROSECONDS - 1  # the end of the year 9999
_COMPACT_DIGITS = (8, 12, 14, 17)  # of 20260301, and with minutes, seconds or milliseconds
_SHORTENED = r"^[0-9](?:[.,][0-9]{1,5})?E\+[0-9]+$"  # as a spreadsheet rounds: 1.77237E+12
_NUMBER_LIKE = r"^[-+−.,0-9eE]+$"
_BEFORE_1970 = re.compile(r"(0\d|1[0-8])\d\d-|19[0-6]\d-")
_DAY_OR_MONTH_FIRST = re.compile(r"\s*(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})\b(.*?)\s*")


class TimeReader:
    """Reads each value by its own spelling, so that its neighbours never decide its meaning."""

    def __init__(self, schema: EventSchema) -> None:
        self._field = schema.fields.time
        self._zone = schema.timezone
        self._format = schema.time_format
        # A format such as %Y-%d-%m claims spellings that would otherwise mean another day.
        self._format_only = bool(re.search(r"%Y.*%-?[de].*%-?m", self._format or ""))
        self._clock_change_logged = False

    def read(self, column: Column) -> Array:
        """Microseconds, negative where there is no valid time."""
        times, naive = self._as_written(column)
        if self._zone != "UTC" and (naive := naive & (times > -_DAY)).any():
            times[naive] = self._from_local(times[naive])
        times[times > _END_OF_TIME] = NO_TIME
        return times

    def _from_local(self, local: Array) -> Array:
        """A time that a clock change skips or repeats takes the offset from before the change."""
        times = _in_zone(local, self._zone)
        rows = np.flatnonzero(times == NO_TIME)
        if len(rows):
            times[rows] = _in_zone(local[rows] - _DAY, self._zone) + _DAY
            if not self._clock_change_logged:
                self._clock_change_logged = True
                log.warning(
                    "a clock change in %s skips or repeats %s: such times take the offset from "
                    "before the change. Write times with their offset to place them exactly",
                    self._zone,
                    np.datetime64(int(local[rows[0]]) // MICROSECONDS, "s"),
                )
        return times

    def _as_written(self, column: Column) -> tuple[Array, Array]:
        if isinstance(column, pl.Series) and column.dtype in (pl.Datetime, pl.Date):
            zone = getattr(column.dtype, "time_zone", None)
            return _microseconds(column), np.full(len(column), zone is None)
        text = column if isinstance(column, PackedText) else as_text(column)
        if self._format is None:
            times, naive = parse_iso(text)
        elif self._format == "%s":
            times, naive = _parse_seconds(unpacked(text))
        else:
            times, naive = _parse_format(unpacked(text).str.strip_chars(), self._format)
        if self._format_only or times.min(initial=0) != NO_TIME:
            return times, naive
        rows = np.flatnonzero(times == NO_TIME)
        written = unpacked(text if len(rows) == len(text) else text[rows])
        rest = written.str.strip_chars()
        is_tried = self._format is None and rest.equals(written)
        for parse in (_parse_epochs, *([] if is_tried else [parse_iso]), parse_spelled):
            found, without_zone = parse(rest)
            times[rows], naive[rows] = found, without_zone
            unread = found == NO_TIME
            if not unread.any():
                break
            if not unread.all():
                rows, rest = rows[unread], rest.filter(unread)
        return times, naive

    def explain(self, column: pl.Series, row: int) -> str:
        """Why a value that is there is no time, and the setting that would read it."""
        value = text_at(column, row)
        start = f"{self._field} is {shown(value)}"
        if column.dtype in (pl.Datetime, pl.Date) or _BEFORE_1970.match(value):
            return f"{start}, which is not between 1970 and 9999"
        setting = Setting.TIME_FORMAT
        if self._format is not None:
            return f"{start}, which does not match " + setting.with_value(f'"{self._format}"')
        if date := _DAY_OR_MONTH_FIRST.fullmatch(value):
            fix = setting.advise('"{}" or "{}"'.format(*_formats_of(date)))
            return f"{start}, and the order of day and month is never guessed: {fix}"
        if re.search(_SHORTENED, value):
            return f"{start}, which a spreadsheet has rounded: export it with all its digits"
        if re.fullmatch(r"\s*-?\d{1,8}([.,]\d*)?\s*", value):
            return (
                f"{start}, too small for an epoch time: if it is a spreadsheet's serial number, "
                "format the column as a date; if it counts seconds, " + setting.advise('"%s"')
            )
        return (
            f"{start}, which is not a valid time: write it as 2026-03-01T12:00:00Z "
            f"or an epoch number, or {setting.advise()}"
        )


def _in_zone(local: Array, zone: str) -> Array:
    column = pl.Series(local).cast(pl.Datetime("us"))
    placed = column.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
    return placed.dt.epoch("us").fill_null(NO_TIME).to_numpy(writable=True)


def _microseconds(column: pl.Series) -> Array:
    """By arithmetic of our own, since Polars' conversions wrap around for far-off times."""
    ticks = column.to_physical().cast(pl.Int64).fill_null(NO_TIME).to_numpy()
    unit = getattr(column.dtype, "time_unit", "d")
    if unit == "ns":
        return np.where(ticks == NO_TIME, NO_TIME, ticks // 1000)
    scale = {"d": _DAY, "ms": 1000, "us": 1}[unit]
    limit = _END_OF_TIME // scale
    return np.where((ticks >= -limit) & (ticks <= limit), ticks * scale, NO_TIME)


def _parse_format(text: pl.Series, pattern: str) -> tuple[Array, Array]:
    # Python writes a fraction as ".%f", where Polars would read 5 as five nanoseconds.
    pattern = pattern.replace(".%f", "%.f")
    if ",%f" in pattern:
        pattern = pattern.replace(",%f", "%.f")
        text = text.str.replace(r"(:[0-9]{2}),([0-9])", "$1.$2")
    zoned = re.search(r"%[:#]?z", pattern) is not None
    pattern = re.sub(r"%:?z", "%#z", pattern)
    parsed = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    return _microseconds(parsed), np.full(len(text), not zoned)


def _parse_seconds(text: pl.Series) -> tuple[Array, Array]:
    """Epoch seconds from 0 up, as a simulation writes them. Finer units are left unread."""
    seconds = as_numbers(text)
    usable = (seconds >= 0) & (seconds < _UNIT_LIMITS[0])
    usable &= ~as_mask(text.str.contains(_SHORTENED))
    times = np.full(len(text), NO_TIME)
    times[usable] = np.rint(seconds[usable] * MICROSECONDS)
    return times, np.zeros(len(text), dtype=bool)


def _parse_epochs(text: pl.Series) -> tuple[Array, Array]:
    """Seconds to nanoseconds, told apart by size. No two units overlap from 1973 to 5138."""
    integers = text.cast(pl.Int64, strict=False)
    if integers.null_count() == len(text) and not _has_a_number(text):
        return np.full(len(text), NO_TIME), np.zeros(len(text), dtype=bool)
    whole = (integers.fill_null(0) if integers.has_nulls() else integers).to_numpy(writable=True)
    fractions = np.zeros(len(text))
    if integers.null_count() > text.null_count():
        rows = np.flatnonzero(integers.is_null().to_numpy())
        numbers = as_numbers(text.gather(rows))
        usable = (numbers > 0) & (numbers < 9e18) & ~as_mask(text[rows].str.contains(_SHORTENED))
        fractions[rows[usable]], whole[rows[usable]] = np.modf(numbers[usable])
    units = sum((whole >= limit).view(np.int8) for limit in _UNIT_LIMITS)
    scale = _MICROSECONDS_PER_UNIT[units]
    times = whole * scale + np.rint(fractions * scale).astype(np.int64)
    times = np.where(units == 3, whole // 1000, times)
    unread = whole < _SMALLEST_EPOCH
    for digits in _COMPACT_DIGITS:  # 20260301120000 is a date, not the year 2612
        unread |= (whole >= 19 * 10 ** (digits - 2)) & (whole < 21 * 10 ** (digits - 2))
    times[unread] = NO_TIME
    return times, np.zeros(len(text), dtype=bool)


def _has_a_number(text: pl.Series) -> bool:
    is_first = len(text) and re.search(_NUMBER_LIKE, text[0] or "")
    return bool(is_first or text.str.contains(_NUMBER_LIKE).any())


def _formats_of(date: re.Match[str]) -> tuple[str, str]:
    clock = date[5]
    hour = "%I" if re.search("[AP]M", clock, re.IGNORECASE) else "%H"
    for written, directive in (
        (r"\d{1,2}:\d\d:\d\d\.\d+", f"{hour}:%M:%S.%f"),
        (r"\d{1,2}:\d\d:\d\d", f"{hour}:%M:%S"),
        (r"(?<![+\d-])\d{1,2}:\d\d", f"{hour}:%M"),
        (r"(?i)[AP]M", "%p"),
        (r"[+-]\d\d:?\d\d$", "%z"),
    ):
        clock = re.sub(written, directive, clock, count=1)
    mark, year = date[2], "%Y" if len(date[4]) == 4 else "%y"
    return f"%d{mark}%m{mark}{year}{clock}"[:60], f"%m{mark}%d{mark}{year}{clock}"[:60]
