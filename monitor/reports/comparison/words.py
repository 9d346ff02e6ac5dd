"""A comparison in plain words: the closing sentence, and the remarks on its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from monitor import rates
from monitor.estimation.breakdown import Breakdown
from monitor.quantifiers.sample import Basis

Row = dict[str, Any]

REST = ":rest"
"""After a field's name, it stands for the events that are in none of its segments."""

_NAMED = 3  # segments or classes in one sentence
_MOSTLY = 0.5
_LARGE_GAP = 0.25  # of a clear difference


class Direction(StrEnum):
    """Where the interval of the whole's difference lies."""

    UP = "up"
    DOWN = "down"
    UNCLEAR = "unclear"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Sides:
    """What a sentence calls the two sides. Each name follows "in"."""

    name: str
    against_name: str
    of_segments: bool  # and not of times
    within: str | None  # The segment whose two spans are compared, unless it is `all`.


@dataclass(frozen=True, slots=True)
class FieldRows:
    """The rows of one field and class, in the order of the breakdown's arrays."""

    field: str
    rows: list[Row]
    split: Breakdown
    index: int  # The class's.

    @property
    def strength(self) -> float:
        """The score of its clearest finding."""
        return float(np.maximum(self.split.by_rate, self.split.by_mix)[:, self.index].max())

    def findings(self, kind: str) -> list[Row]:
        """Of rate or of mix, the largest first."""
        found = [row for row in self.rows if row["finding"] in (kind, "both")]
        return sorted(found, key=lambda row: -abs(row[f"from_{kind}"]))

    def total(self, kind: str) -> float:
        return sum(row[f"from_{kind}"] for row in self.rows)


@dataclass(frozen=True, slots=True)
class Summary:
    """The result for one class."""

    class_name: str
    direction: Direction
    sentence: str
    whole: Row
    strength: float
    """The score of the clearest finding among the segments, or 0."""
    sides: Sides
    confidence: float


def summarise(whole: Row, fields: Sequence[FieldRows], sides: Sides, confidence: float) -> Summary:
    """Say how one class differs, by how much, and where that comes from."""
    subject = f"the rate of {whole['class']}" + (f" in {sides.within}" if sides.within else "")
    if whole["difference"] is None:
        why = whole["note"].rstrip(".").replace(". There", ", and there").replace("There", "there")
        text = f"Nothing can be said of {subject}, as {why}."
        return Summary(whole["class"], Direction.UNKNOWN, text, whole, 0.0, sides, confidence)
    sign = (whole["difference_lower"] > 0) - (whole["difference_upper"] < 0)
    direction = {1: Direction.UP, -1: Direction.DOWN, 0: Direction.UNCLEAR}[sign]
    text = _headline(whole, subject, sides, sign, confidence)
    text += _origin(whole["difference"], sign, fields, sides)
    if assumption := _assumption([whole]):
        text += assumption
    elif _findings_assume(fields):
        text += ", assuming for the segments that the classifier errs alike on both sides"
    strength = max((field.strength for field in fields), default=0.0)
    return Summary(whole["class"], direction, text + ".", whole, strength, sides, confidence)


def leading(summaries: Sequence[Summary]) -> Summary | None:
    """The class with the largest clear change, or else with the clearest finding, if any."""
    if len(summaries) == 1 or all(each.direction is Direction.UNKNOWN for each in summaries):
        return summaries[0]
    if clear := _clear(summaries):
        # What has risen is the news: when one class gains, the usual one loses about as much.
        return max(clear, key=lambda s: (s.direction is Direction.UP, abs(s.whole["difference"])))
    return max((s for s in summaries if s.strength), key=lambda s: s.strength, default=None)


def closing_sentence(summaries: Sequence[Summary]) -> str:
    """One sentence for all the classes."""
    lead, sides = leading(summaries), summaries[0].sides
    if lead is None:
        known = [each.whole for each in summaries if each.direction is not Direction.UNKNOWN]
        within = f" in {sides.within}" if sides.within else ""
        return (
            f"There is no clear {'difference' if sides.of_segments else 'change'}{within} between "
            f"{sides.against_name} and {sides.name}, allowing for chance among {len(known)} "
            f"classes{_assumption(known)}."
        )
    up, down = ("higher", "lower") if sides.of_segments else ("up", "down")
    others = [
        f"{each.class_name} is {up if each.direction is Direction.UP else down}"
        for each in sorted(_clear(summaries), key=lambda each: -abs(each.whole["difference"]))
        if each is not lead
    ]
    if not others:
        return lead.sentence
    return f"{lead.sentence[:-1]}; {_listed(others, '{} more classes differ')}."


def explain(whole: Row, fields: Sequence[FieldRows]) -> Iterator[str]:
    """What else a reader of these rows must know."""
    if whole["difference"] is None:
        return
    if whole["note"]:
        yield whole["note"]
    if whole["basis"] is None:
        yield f"{whole['quantifier']} does not correct for the classifier's errors."
    elif whole["assumes_alike"]:
        yield (
            "This assumes that the classifier errs alike on both sides. With labels from each "
            "side, it would not."
        )
    elif _findings_assume(fields):
        yield (
            "Some findings are in segments with too few labels of their own, and assume that the "
            "classifier errs alike there on both sides."
        )
    if any(row["basis"] == Basis.HEDGED for each in fields for row in each.rows):
        yield (
            "Some segments' intervals are wider, as the classifier may not err alike on their two "
            "sides. Their basis is hedged, and their notes say why."
        )
    if len(fields) > 1:
        yield "Each field splits the whole difference anew: add up contributions within a field."
    is_clear = whole["difference_lower"] > 0 or whole["difference_upper"] < 0
    for each in fields:
        gap = each.split.contributions.spread[each.index]
        if is_clear and abs(gap) > _LARGE_GAP * abs(whole["difference"]):
            yield (
                f"The estimates by {each.field} leave {rates.points(gap)} points of the difference "
                f"in {whole['class']} unexplained, which are spread over the segments by size."
            )


def _findings_assume(fields: Sequence[FieldRows]) -> bool:
    """Whether any finding rests on scores alone."""
    return any(row["finding"] and row["basis"] != Basis.LABELS for f in fields for row in f.rows)


def _clear(summaries: Sequence[Summary]) -> list[Summary]:
    """Among many classes, some interval would miss zero by chance. So each gets less of it."""
    moved = (each for each in summaries if each.direction in (Direction.UP, Direction.DOWN))
    return [s for s in moved if s.whole["pvalue"] * len(summaries) <= 1 - s.confidence]


def _headline(whole: Row, subject: str, sides: Sides, sign: int, confidence: float) -> str:
    now, before = rates.percents_apart(whole["prevalence"], whole["against"])
    figures = [whole[column] for column in ("difference", "difference_lower", "difference_upper")]
    size, lower, upper = rates.signed_points(*figures)
    level = f"{rates.exact_percent(confidence)} interval"
    if not sign:
        return (
            f"There is no clear {'difference' if sides.of_segments else 'change'} in {subject}: "
            f"{now} in {sides.name} against {before} in {sides.against_name} "
            f"({size} points, {level} {lower} to {upper})"
        )
    size, least, most = (each.lstrip("+-") for each in (size, *(lower, upper)[::sign]))
    subject, interval = "T" + subject[1:], f"({level} {least} to {most})"
    if sides.of_segments:
        return (
            f"{subject} is {size} points {'higher' if sign > 0 else 'lower'} {interval} in "
            f"{sides.name}, at {now}, than in {sides.against_name}, at {before}"
        )
    return (
        f"{subject} is {'up' if sign > 0 else 'down'} by {size} points {interval}, from {before} "
        f"in {sides.against_name} to {now} in {sides.name}"
    )


def _origin(difference: float, sign: int, fields: Sequence[FieldRows], sides: Sides) -> str:
    """The clause on where it comes from. Only findings are named."""
    if not fields:
        return ""
    field = max(fields, key=lambda each: each.strength)
    if not field.strength:
        return _origin_without_findings(difference, sign, fields, sides)
    causes, against, explained = [], [], 0.0
    for kind in sorted(("rate", "mix"), key=lambda kind: -abs(field.total(kind))):
        for way in (1, -1):
            found = [row for row in field.findings(kind) if row[f"from_{kind}"] * way > 0]
            if not found:
                continue
            clause = _rate_clause(found, sides) if kind == "rate" else _mix_clause(found, sides)
            if way == sign:
                causes.append(clause)
                explained += _explained(field, kind, found)
            else:
                against.append(clause)
    if not field.findings("rate") and field.split.rates_moved[field.index] not in (0, sign):
        against.append(_at_fixed_mix(field, sides))
    text = ""
    if causes:
        text = f", {'mostly' if explained / difference > _MOSTLY else 'partly'} because "
        text += " and ".join(causes)
    return text + (f", although {' and '.join(against)}" if against else "")


def _explained(field: FieldRows, kind: str, found: Sequence[Row]) -> float:
    """How much of the difference these findings, all in one direction, account for."""
    own = sum(row[f"from_{kind}"] for row in found)
    if kind == "rate":
        return own
    # A segment's growth also shrinks the others' shares, which shows in their contributions.
    others = 1 - (found[0]["share"] + found[0]["against_share"]) / 2
    return max(own, found[0]["from_mix"] / others, key=abs)


def _origin_without_findings(
    difference: float, sign: int, fields: Sequence[FieldRows], sides: Sides
) -> str:
    if not sign:
        return ", and no segment stands out"
    field = max(fields, key=lambda each: each.total("mix") * sign)
    if field.split.mix_moved[field.index] == sign and field.total("mix") / difference > _MOSTLY:
        text = f", mostly because the traffic's mix by {field.field} is different"
        is_reversed = field.split.rates_moved[field.index] == -sign
        return text + (f", although {_at_fixed_mix(field, sides)}" if is_reversed else "")
    if all(f.split.widely[f.index] and f.split.rates_moved[f.index] == sign for f in fields):
        return ", spread across the segments with none standing out"
    return ", and no segment can be singled out"


def _at_fixed_mix(field: FieldRows, sides: Sides) -> str:
    change = field.total("rate")
    verb = "is" if sides.of_segments else "would be"
    way = "higher" if change > 0 else "lower"
    return f"at the same mix by {field.field} it {verb} {rates.points(change)} points {way}"


def _rate_clause(rows: Sequence[Row], sides: Sides) -> str:
    first = rows[0]
    up, down = ("is higher", "is lower") if sides.of_segments else ("rose", "fell")
    text = f"it {up if first['from_rate'] > 0 else down} in "
    text += _listed([_name(row) for row in rows], "{} more segments")
    if len(rows) > 1 or first["difference"] is None:
        return text
    now, before = rates.percents_apart(first["prevalence"], first["against"])
    return text + (f" ({now} against {before})" if sides.of_segments else f" ({before} to {now})")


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


def _assumption(wholes: Sequence[Row]) -> str:
    if any(whole["basis"] is None for whole in wholes):
        return ", not corrected for the classifier's errors"
    if any(whole["assumes_alike"] for whole in wholes):
        return ", assuming that the classifier errs alike on both sides"
    return ""


def _listed(items: Sequence[str], more: str) -> str:
    if len(items) > _NAMED + 1:
        items = [*items[:_NAMED], more.format(f"{len(items) - _NAMED:,}")]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
