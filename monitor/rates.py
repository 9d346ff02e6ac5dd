"""Rates, and differences between rates, as text for people. CSV and JSON keep exact fractions.

A rate is a percentage with one decimal, and with more where its distance from 0% or 100% needs
them for two significant digits: 25.4%, 0.052%, 99.948%. Only none and all read 0% and 100%.
"""

import math

UNKNOWN = "-"

_MOST_DECIMALS = 6  # one event in a hundred million
_SMALLEST = 10.0**-_MOST_DECIMALS
_NOISE = 1e-10  # in percent: what a solver leaves of zero


def percent(rate: float | None, decimals: int = 1) -> str:
    """The rate, clipped to 0 to 1, with at least that many decimals.

    >>> percent(0.254), percent(0.00052), percent(0.99948), percent(0)
    ('25.4%', '0.052%', '99.948%', '0%')
    """
    if rate is None or not math.isfinite(rate):
        return UNKNOWN
    value = 100 * rate
    margin = min(value, 100 - value)
    if margin < _NOISE:
        return "0%" if value < 50 else "100%"
    if margin < _SMALLEST:
        return f"<{_SMALLEST:f}%" if value < 50 else f">{100 - _SMALLEST:f}%"
    return f"{value:.{max(decimals, _decimals(margin, digits=2))}f}%"


def percents(rate: float | None, lower: float | None, upper: float | None) -> tuple[str, str, str]:
    """A rate and the ends of its interval, with the decimals that tell the three apart.

    >>> percents(0.052, 0.0516, 0.0524)
    ('5.20%', '5.16%', '5.24%')
    """
    decimals = _decimals_for_interval(lower, upper)
    return percent(rate, decimals), percent(lower, decimals), percent(upper, decimals)


def percent_with_interval(rate: float | None, lower: float | None, upper: float | None) -> str:
    """
    >>> percent_with_interval(0.00052, 0.00031, 0.0011)
    '0.052% (0.031% to 0.11%)'
    """
    return _with_interval(*percents(rate, lower, upper))


def percents_apart(first: float, second: float) -> tuple[str, str]:
    """Two rates that are set against each other. They read alike only if they are equal.

    >>> percents_apart(0.05004, 0.05)
    ('5.004%', '5.000%')
    """
    for decimals in range(1, _MOST_DECIMALS + 1):
        if percent(first, decimals) != percent(second, decimals):
            return percent(first, decimals), percent(second, decimals)
    return percent(first), percent(second)


def exact_percent(rate: float) -> str:
    """A figure that was chosen and not estimated: a confidence, a limit, the tick of an axis.

    >>> exact_percent(0.95), exact_percent(0.0000005)
    ('95%', '0.00005%')
    """
    return f"{100 * rate:z.10f}".rstrip("0").rstrip(".") + "%"


def points(difference: float | None, signed: bool = False) -> str:
    """A difference or a width in percentage points, without the unit, and by default its sign.

    >>> points(-0.049), points(0.00012, signed=True)
    ('4.9', '+0.012')
    """
    if difference is None or not math.isfinite(difference):
        return UNKNOWN
    return _points(difference, _decimals(100 * abs(difference), digits=2), signed)


def signed_points(
    difference: float | None, lower: float | None, upper: float | None
) -> tuple[str, str, str]:
    """A difference and the ends of its interval, in points. None of them is rounded to zero.

    >>> signed_points(0.049, 0.00003, 0.098)
    ('+4.9', '+0.003', '+9.8')
    """
    values = (difference, lower, upper)
    sizes = (abs(value) for value in values if value is not None and math.isfinite(value))
    decimals = max(
        _decimals(100 * max(sizes, default=0), digits=2), _decimals_for_interval(lower, upper)
    )
    middle, low, high = (_points(value, decimals, signed=True) for value in values)
    return middle, low, high


def points_with_interval(difference: float | None, lower: float | None, upper: float | None) -> str:
    """
    >>> points_with_interval(0.049, 0.017, 0.081)
    '+4.9 points (+1.7 to +8.1)'
    """
    return _with_interval(*signed_points(difference, lower, upper), unit=" points")


def move(before: float, after: float) -> tuple[str, str, str]:
    """Two rates and the points between them, rounded alike so that they add up.

    >>> move(0.0002, 0.031)
    ('0.02%', '3.10%', '3.08')
    """
    levels = 100 * before, 100 * after
    decimals = max(
        _decimals(abs(levels[1] - levels[0]), digits=2),
        *(_decimals(min(level, 100 - level), digits=1) for level in levels),
    )
    first, second = (round(level, decimals) for level in levels)
    texts = [f"{n:.{0 if n in (0, 100) else decimals}f}%" for n in (first, second)]
    return texts[0], texts[1], f"{abs(second - first):.{decimals}f}"


def _with_interval(middle: str, lower: str, upper: str, unit: str = "") -> str:
    if middle == UNKNOWN:
        return UNKNOWN
    return middle + unit if UNKNOWN in (lower, upper) else f"{middle}{unit} ({lower} to {upper})"


def _points(difference: float | None, decimals: int, signed: bool) -> str:
    if difference is None or not math.isfinite(difference):
        return UNKNOWN
    size = 100 * abs(difference)
    if size < _SMALLEST / 2:
        return "0"
    if round(size, decimals) == 0:
        decimals = _decimals(size, digits=1)
    sign = ("-" if difference < 0 else "+") if signed else ""
    return f"{sign}{size:.{decimals}f}"


def _decimals_for_interval(lower: float | None, upper: float | None) -> int:
    """Those that give half of the interval's width a significant digit."""
    if lower is None or upper is None or not math.isfinite(upper - lower):
        return 1
    return _decimals(100 * (upper - lower) / 2, digits=1)


def _decimals(value: float, digits: int) -> int:
    """How many decimals show that many significant digits. It is at least one."""
    if value < _NOISE:
        return 1
    exponent = int(f"{value:.1e}".partition("e")[2])  # after rounding: 0.0999 reads as 0.10
    return min(max(digits - 1 - exponent, 1), _MOST_DECIMALS)
