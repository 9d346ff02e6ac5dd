"""The clause of a comparison's sentence that says where the difference comes from."""

from collections.abc import Sequence

from monitor import rates
from monitor.reports.comparison.rows import REST, FieldRows, Row, Sides, adds_up

_NAMED = 3  # segments or classes in one sentence
_MOSTLY = 0.5


def origin(whole: Row, sign: int, fields: Sequence[FieldRows], sides: Sides) -> str:
    """`sign` is that of the whole's difference, or 0 if it is not clear."""
    if not fields:
        return ""
    field = max(fields, key=lambda each: each.strength)
    if not field.strength:
        return _without_findings(whole, sign, fields, sides)
    causes, against, explained = [], [], 0.0
    for kind in sorted(("rate", "mix"), key=lambda kind: -abs(field.total(kind))):
        for way in (1, -1):
            found = [row for row in field.findings(kind) if row[f"from_{kind}"] * way > 0]
            if not found:
                continue
            clause = _rate_clause(found, sides) if kind == "rate" else _mix_clause(found, sides)
            if way == sign:
                causes.append(clause)
                explained += _explained(field, kind, found, sign)
            else:
                against.append(clause)
    if not field.findings("rate") and field.split.rates_moved[field.index] not in (0, sign):
        against.append(_at_fixed_mix(field, sides))
    if explained > _MOSTLY * abs(whole["difference"]):
        parts = [f"mostly because {' and '.join(causes)}"]
    else:
        parts = [broad] if (broad := _broad_cause(whole, sign, [field], sides)) else []
        if causes:
            parts.append(f"{'and ' * len(parts)}partly because {' and '.join(causes)}")
    if against:
        parts.append(f"although {' and '.join(against)}")
    return "".join(f", {part}" for part in parts)


def _explained(field: FieldRows, kind: str, found: Sequence[Row], sign: int) -> float:
    """How much of the difference these findings, all in its direction, account for."""
    own = sum(abs(row[f"from_{kind}"]) for row in found)
    if kind == "mix":
        # A segment's growth also shrinks the others' shares, which shows in their contributions.
        others = 1 - (found[0]["share"] + found[0]["against_share"]) / 2
        own = max(own, abs(found[0]["from_mix"]) / others)
    # A segment that only takes another's place explains nothing.
    return min(own, max(sign * field.total(kind), 0.0))


def _without_findings(whole: Row, sign: int, fields: Sequence[FieldRows], sides: Sides) -> str:
    if not sign:
        return ", and no segment stands out"
    text = f", {_broad_cause(whole, sign, fields, sides) or 'and no segment can be singled out'}"
    if (field := _by_mix(whole, sign, fields)) and field.split.rates_moved[field.index] == -sign:
        return f"{text}, although {_at_fixed_mix(field, sides)}"
    if not _is_spread(whole, sign, fields):
        return text
    further = [row for each in fields for row in each.where(each.split.moved_further)]
    if not (further := _to_name(further, whole, sign)):
        return f"{text} with none standing out"
    row = max(further, key=lambda row: abs(row["difference"]))
    return f"{text}, and by more points in {_with_rates(row, sides)}"


def _broad_cause(whole: Row, sign: int, fields: Sequence[FieldRows], sides: Sides) -> str | None:
    """What accounts for most of a clear difference, where findings do not."""
    if not sign:
        return None
    if field := _by_mix(whole, sign, fields):
        return f"mostly because the traffic's mix by {field.field} is different"
    if _is_spread(whole, sign, fields):
        return "spread across the segments"
    moved = [row for each in fields for row in each.where(each.split.moved) if not row["finding"]]
    large = [row for row in _to_name(moved, whole, sign) if _is_most(row["from_rate"], whole)]
    if not large:
        return None
    row = min(large, key=lambda row: row["share"])  # Of several fields', the one that says most.
    share = rates.percent((row["share"] + row["against_share"]) / 2)
    return f"mostly in {_with_rates(row, sides)}, which has {share} of the traffic"


def _by_mix(whole: Row, sign: int, fields: Sequence[FieldRows]) -> FieldRows | None:
    field = max(fields, key=lambda each: each.total("mix") * sign)
    is_clear = field.split.mix_moved[field.index] == sign
    return field if is_clear and _is_most(field.total("mix"), whole) else None


def _is_spread(whole: Row, sign: int, fields: Sequence[FieldRows]) -> bool:
    return all(
        each.split.widely[each.index]
        and each.split.rates_moved[each.index] == sign
        and _is_most(each.total("rate"), whole)
        for each in fields
    )


def _is_most(part: float, whole: Row) -> bool:
    return part / whole["difference"] > _MOSTLY


def _to_name(rows: Sequence[Row], whole: Row, sign: int) -> list[Row]:
    """Those that moved with the whole, and assume no more than the sentence says it does."""
    along = (row for row in rows if sign * (row["difference"] or 0) > 0)
    return [row for row in along if row["assumes_alike"] <= whole["assumes_alike"]]


def _at_fixed_mix(field: FieldRows, sides: Sides) -> str:
    change = field.total("rate")
    verb = "is" if sides.of_segments else "would be"
    way = "higher" if change > 0 else "lower"
    return f"at the same mix by {field.field} it {verb} {rates.points(change)} points {way}"


def _rate_clause(rows: Sequence[Row], sides: Sides) -> str:
    up, down = ("is higher", "is lower") if sides.of_segments else ("rose", "fell")
    names = [_with_rates(rows[0], sides)] if len(rows) == 1 else [_name(row) for row in rows]
    return f"it {up if rows[0]['from_rate'] > 0 else down} in {listed(names, '{} more segments')}"


def _with_rates(row: Row, sides: Sides) -> str:
    if not adds_up(row):
        return _name(row)
    now, before = rates.percents_apart(row["prevalence"], row["against"])
    both = f"{now} against {before}" if sides.of_segments else f"{before} to {now}"
    return f"{_name(row)} ({both})"


def _mix_clause(rows: Sequence[Row], sides: Sides) -> str:
    # One segment's gain is the others' loss, so the largest tells the story.
    row = rows[0]
    grew = row["share"] > row["against_share"]
    level = "high" if grew == (row["from_mix"] > 0) else "low"
    now, before = rates.percents_apart(row["share"], row["against_share"])
    subject = f"{_name(row)}, where the rate is {level},"
    if sides.of_segments:
        return f"{subject} makes up {now} of the traffic against {before}"
    return f"{subject} {'grew' if grew else 'shrank'} from {before} to {now} of the traffic"


def _name(row: Row) -> str:
    is_rest = row["segment"] == row["field"] + REST
    return f"the traffic in no segment of {row['field']}" if is_rest else row["segment"]


def listed(items: Sequence[str], more: str) -> str:
    if len(items) > _NAMED + 1:
        items = [*items[:_NAMED], more.format(f"{len(items) - _NAMED:,}")]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
