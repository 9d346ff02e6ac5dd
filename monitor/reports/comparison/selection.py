"""Choosing the rows of a comparison that a person should see first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from monitor import rates
from monitor.reports.comparison.rows import REST, Row
from monitor.reports.comparison.sets import Comparison
from monitor.reports.comparison.words import leading

_SPLIT = "contribution", "from_rate", "from_mix"


def largest(rows: Sequence[Row], limit: int | None) -> tuple[list[Row], list[Row]]:
    """The whole's rows and `limit` segments of each field and class, and the rows left out.

    Findings go before larger contributions that may be chance. The order stays.
    """
    if limit is None:
        return list(rows), []
    taken: Counter[tuple[str, str]] = Counter()
    kept = set()
    for place, row in sorted(enumerate(rows), key=lambda each: each[1]["finding"] is None):
        taken[row["field"], row["class"]] += 1
        if taken[row["field"], row["class"]] <= limit:
            kept.add(place)
    return [rows[at] for at in sorted(kept)], [r for at, r in enumerate(rows) if at not in kept]


def within(rows: Sequence[Row], limit: int | None, room: int) -> list[Row]:
    """As `largest`, with a lower limit if that is needed for at most `room` rows."""
    kept, _ = largest(rows, limit)
    if len(kept) > room:
        groups = len({(row["field"], row["class"]) for row in rows})
        kept, _ = largest(rows, max(room // groups, 1))
    return kept[:room]


def table_rows(comparison: Comparison, limit: int) -> tuple[list[Row], bool]:
    """Each class's whole, then one field after another, and whether any segment is left out.

    Segments are those of the sentence's class, and other classes' findings. What a field has
    beyond `limit` is summed in one row, so that the column still adds up.
    """
    summaries = comparison.summaries
    lead = leading(summaries) or max(summaries, key=lambda s: abs(s.whole["difference"] or 0))
    classes = {summary.class_name for summary in summaries}
    rows = [row for row in comparison.rows if row["class"] in classes]
    shown = [row for row in rows if row["field"] is None]
    fields: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row["field"] is not None and row["class"] == lead.class_name:
            fields[row["field"]].append(row)
    listed = len(shown)
    for own in sorted(fields.values(), key=lambda own: not any(row["finding"] for row in own)):
        kept, left = largest(own, limit if len(own) > limit + 1 else None)
        shown += [*kept, _summed(left)] if left else kept
        listed += len(kept)
    others = [row for row in rows if row["finding"] and row["class"] != lead.class_name][:limit]
    return shown + others, listed + len(others) < len(rows)


def explain_table(rows: Sequence[Row]) -> Iterator[str]:
    """Why segments have no difference. A table has no room for their notes."""
    lacking = [row for row in rows if row["field"] and row["difference"] is None]
    rests = [row for row in lacking if row["segment"] == row["field"] + REST]
    yield from dict.fromkeys(f"{row['segment']}: {row['note']}" for row in rests)
    if len(lacking) > len(rests):
        yield (
            "A segment with - under difference has no estimate on a side, most often for want of "
            "events. CSV and JSON give the cause."
        )


def split_cells(rows: Sequence[Row]) -> list[dict[str, str]]:
    """The contributions in points. All have the same decimals, so that they add up by eye."""
    cells = [{name: row[name] for name in _SPLIT if row[name] is not None} for row in rows]
    most = max((abs(value) for own in cells for value in own.values()), default=0.0)
    decimals = len(rates.points(most).partition(".")[2]) + 1
    return [{name: f"{100 * v:+z.{decimals}f}pt" for name, v in own.items()} for own in cells]


def _summed(rows: Sequence[Row]) -> Row:
    first = rows[0]
    sums = {
        name: None if first[name] is None else sum(row[name] for row in rows) for name in _SPLIT
    }
    name = f"({len(rows):,} more of {first['field']})"
    findings = sum(row["finding"] is not None for row in rows)
    named = {"monitor": first["monitor"], "class": first["class"], "segment": name}
    return dict.fromkeys(first) | sums | named | {"finding": f"{findings:,}" if findings else None}
