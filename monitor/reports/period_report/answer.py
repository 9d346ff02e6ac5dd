"""The sentences that open a report: how much, whether it changed, and how far to trust that."""

from collections.abc import Sequence

from monitor import rates
from monitor.quantifiers.sample import Basis
from monitor.reports.calendar import Calendar, Period, PeriodKind, format_local
from monitor.reports.period_report.reading import Overview
from monitor.store.history import Row
from monitor.windows.segments import ALL

_NAMED_CLASSES = 3  # in one sentence
_FAR_CUT = 0.05  # of a period's length. Edges that moved by more make its name misleading.
_NO_COUNT = 1e-6  # what a solver leaves of zero


def answer(overview: Overview, calendar: Calendar) -> list[str]:
    """The first sentence is the answer. The others qualify it."""
    periods = overview.periods
    columns = [list(rows) for rows in zip(*overview.series.values(), strict=True)]
    known = [at for at, rows in enumerate(columns) if any(map(has_estimate, rows))]
    at = periods.index(overview.headline)
    sentences = []
    if at not in known:
        sentences.append(_why_unknown(columns[at][0], periods[at], calendar))
        if not known:
            return sentences
        at = max((each for each in known if each < at), default=known[-1])
    rows = sorted(filter(has_estimate, columns[at]), key=lambda row: -row["prevalence"])
    before = calendar.before(periods[at])
    level = _level(rows, _when(periods[at], calendar), len(overview.series))
    sentences.append(f"{level}{_doubt(rows)}.")
    if any(row["incomplete"] or row["pruned"] for row in rows):
        sentences.append(f"This covers only a part of the {calendar.kind}.")
    sentences += _time_covered(rows[0], periods[at], calendar)
    if len(overview.series) == 1:
        sentences += [_count(rows[0]), _change(rows[0], before)]
    else:
        sentences.append(_changes(rows, before))
    if any(row["change"] is not None for row in rows):
        if any(row["against_part"] for row in rows):
            sentences.append(f"Only a part of {before.title} is covered.")
        if any(row["change_basis"] == Basis.HEDGED for row in rows):
            sentences.append("Any change may be the classifier's, and not the rate's.")
    if known[-1] > at and len(overview.series) == 1:
        (latest,) = columns[known[-1]]
        when = _when(periods[known[-1]], calendar)
        sentences.append(f"So far {when}, it is {rate_with_interval(latest)}.")
    if overview.stopped:
        sentences.append(f"No events have been recorded in the latest {calendar.kind}s.")
    return sentences


def has_estimate(row: Row) -> bool:
    return row["prevalence"] is not None


def is_doubtful(row: Row) -> bool:
    """Whether the scores contradict what the estimate assumes, and it does not allow for that."""
    return bool(row["fit_failed"]) and row["basis"] == Basis.LABEL_SHIFT


def is_less_sure(row: Row) -> bool:
    """Whether the classifier has drifted, and none of these events has a label to show how."""
    unlabelled = row["basis"] == Basis.LABELS and row["fit_failed"] and not row["labels"]
    return bool(unlabelled or row["basis"] == Basis.HEDGED)


def rate_with_interval(row: Row) -> str:
    return rates.percent_with_interval(row["prevalence"], row["lower"], row["upper"])


def counts(row: Row) -> tuple[str, str, str]:
    """The estimated count and its ends, rounded to what the interval's width leaves of them."""
    values = row["count"], row["count_lower"], row["count_upper"]
    if values[0] is None:
        return rates.UNKNOWN, rates.UNKNOWN, rates.UNKNOWN
    width = values[2] - values[1]
    spare = max(len(str(int(width))) - 2, 0)
    decimals = 1 if 0 < width < 2 else 0

    def rounded(value: float) -> str:
        # A count that is small beside its interval keeps a digit, or it would read as none.
        near = round(value, decimals - min(spare, len(str(int(value))) - 1))
        return "<1" if near == 0 and value > _NO_COUNT else f"{near:,.{decimals}f}"

    return rounded(values[0]), rounded(values[1]), rounded(values[2])


def is_weighted(row: Row) -> bool:
    return bool(row["events"]) and abs(row["volume"] - row["events"]) > 0.5


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _when(period: Period, calendar: Calendar) -> str:
    if calendar.kind is PeriodKind.WEEK:
        return f"in {period.title} ({period.days})"
    return f"{'on' if calendar.kind is PeriodKind.DAY else 'in'} {period.title}"


def _time_covered(row: Row, period: Period, calendar: Calendar) -> list[str]:
    start, end = row["window_start"], row["window_end"]
    if abs(start - period.start) + abs(end - period.end) <= _FAR_CUT * (period.end - period.start):
        return []
    covered = " to ".join(format_local(time, calendar.zone) for time in (start, end))
    return [f"Events are stored in long steps, so the figures are really of {covered}."]


def _events(row: Row) -> str:
    where = "" if row["segment"] == ALL else f" in {row['segment']}"
    return f"{row['monitor']} events{where}"


def _why_unknown(row: Row, period: Period, calendar: Calendar) -> str:
    when = _when(period, calendar)
    if row["events"] is None:
        return f"The {_events(row)} {when} are no longer stored."
    if row["events"] == 0:
        return f"There were no {_events(row)} {when}."
    return f"The {row['events']:,} {_events(row)} {when} give no estimate: see the caveats."


def _level(rows: Sequence[Row], when: str, classes: int) -> str:
    first = rows[0]
    opening = f"{when[0].upper()}{when[1:]}, an estimated"
    if first["basis"] is None:
        opening = f"{when[0].upper()}{when[1:]}, by the classifier's uncorrected count,"
    rate, lower, upper = rates.percents(first["prevalence"], first["lower"], first["upper"])
    if classes == 1:
        interval = f"{rates.exact_percent(first['confidence'])} interval {lower} to {upper}"
        return f"{opening} {rate} of {_events(first)} were {first['class']} ({interval})"
    shares = [f"{rate} of {_events(first)} were {first['class']}"]
    shares += [f"{rates.percent(r['prevalence'])} {r['class']}" for r in rows[1:_NAMED_CLASSES]]
    rest = f", the largest of {classes} classes" if classes > len(shares) else ""
    return f"{opening} {listed(shares)}{rest}"


def _count(row: Row) -> str:
    count, lower, upper = counts(row)
    whole = f"{row['events']:,} events"
    if is_weighted(row):
        whole = f"a weighted total of {row['volume']:,.0f}"
    size = "under 1" if count == "<1" else f"about {count}"
    return f"That is {size} ({lower} to {upper}) of {whole}."


def _change(row: Row, before: Period) -> str:
    if row["change"] is None:
        return f"It cannot be compared with {before.title}."
    figures = row["change"], row["change_lower"], row["change_upper"]
    if not _is_clear(row, among=1):
        change = rates.points_with_interval(*figures)
        return f"There is no clear change from {before.title}: {change}."
    size, *ends = (text.lstrip("+-") for text in rates.signed_points(*figures))
    way, (least, most) = ("up", ends) if row["change_lower"] > 0 else ("down", ends[::-1])
    return f"The rate is {way} by {size} points ({least} to {most}) from {before.title}."


def _changes(rows: Sequence[Row], before: Period) -> str:
    compared = [row for row in rows if row["change"] is not None]
    if not compared:
        return f"They cannot be compared with {before.title}."
    clear = [row for row in compared if _is_clear(row, among=len(compared))]
    if not clear:
        return f"No class has clearly changed from {before.title}."
    clear.sort(key=lambda row: -abs(row["change"]))
    moves = [
        f"{row['class']} is {'up' if row['change_lower'] > 0 else 'down'} by "
        f"{rates.points(row['change'])} points"
        for row in clear[:_NAMED_CLASSES]
    ]
    if more := len(clear) - len(moves):
        moves.append(f"{more} more {'has' if more == 1 else 'have'} changed")
    return f"Against {before.title}, {listed(moves)}."


def _is_clear(row: Row, among: int) -> bool:
    """Among several classes some interval would miss zero by chance, so they share that chance."""
    excludes_zero = row["change_lower"] > 0 or row["change_upper"] < 0
    return bool(excludes_zero and (among == 1 or row["pvalue"] * among <= 1 - row["confidence"]))


def _doubt(rows: Sequence[Row]) -> str:
    """The clause that someone who reads only one sentence must not miss."""
    if any(map(is_doubtful, rows)):
        return ", but the classifier has drifted, so this may be far off"
    if any(map(is_less_sure, rows)):
        return ", but the classifier has drifted, so this is less sure than usual"
    return ""
