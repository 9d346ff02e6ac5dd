"""A comparison in plain words: the closing sentence, and the remarks on its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from monitor import rates
from monitor.quantifiers.sample import Basis
from monitor.reports.comparison.origin import listed, origin
from monitor.reports.comparison.rows import FieldRows, Row, Sides, adds_up

_RISE_COUNTS = 1.5  # times a fall: when one class gains, the usual one loses about as much
_HEDGED_BY_CHANCE = 0.01  # of the segments, at most
_LARGE_GAP = 0.25  # of a clear difference


class Direction(StrEnum):
    """Where the interval of the whole's difference lies."""

    UP = "up"
    DOWN = "down"
    UNCLEAR = "unclear"
    UNKNOWN = "unknown"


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
    text += origin(whole, sign, fields, sides)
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
        moves = [each.whole["difference"] for each in clear]
        return clear[np.argmax([max(_RISE_COUNTS * move, -move) for move in moves])]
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
    return f"{lead.sentence[:-1]}; {listed(others, '{} more classes differ')}."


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
            "This assumes that the classifier errs alike on both sides. With enough labels from "
            "each side, it would not."
        )
    elif _findings_assume(fields):
        yield (
            "Some findings are in segments with too few labels of their own, and assume that the "
            "classifier errs alike there on both sides."
        )
    hedged = [row["basis"] == Basis.HEDGED for each in fields for row in each.rows]
    if sum(hedged) > _HEDGED_BY_CHANCE * len(hedged):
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
    # Rates that do not differ by the difference would contradict it. A remark says why they don't.
    if not sign:
        where = f": {now} in {sides.name} against {before} in {sides.against_name}"
        if not adds_up(whole):
            where = f" between {sides.against_name} and {sides.name}"
        return (
            f"There is no clear {'difference' if sides.of_segments else 'change'} in {subject}"
            f"{where} ({size} points, {level} {lower} to {upper})"
        )
    size, least, most = (each.lstrip("+-") for each in (size, *(lower, upper)[::sign]))
    subject, interval = "T" + subject[1:], f"({level} {least} to {most})"
    if sides.of_segments:
        text = f"{subject} is {size} points {'higher' if sign > 0 else 'lower'} {interval} in "
        if not adds_up(whole):
            return f"{text}{sides.name} than in {sides.against_name}"
        return f"{text}{sides.name}, at {now}, than in {sides.against_name}, at {before}"
    text = f"{subject} is {'up' if sign > 0 else 'down'} by {size} points {interval}"
    if not adds_up(whole):
        return f"{text} from {sides.against_name} to {sides.name}"
    return f"{text}, from {before} in {sides.against_name} to {now} in {sides.name}"


def _assumption(wholes: Sequence[Row]) -> str:
    if any(whole["basis"] is None for whole in wholes):
        return ", not corrected for the classifier's errors"
    if any(whole["basis"] == Basis.HEDGED for whole in wholes):
        return ", assuming that the classifier errs alike on both sides, which is in doubt"
    if any(whole["assumes_alike"] for whole in wholes):
        return ", assuming that the classifier errs alike on both sides"
    return ""
