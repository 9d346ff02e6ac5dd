"""Whether the intervals keep within their limits. What cannot be judged fails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from monitor.commands.misfit import is_notable
from monitor.commands.quantify.groups import ALL_REFUSED, ClassGroups, Groups
from monitor.commands.quantify.inputs import Inputs
from monitor.commands.quantify.limits import Limit
from monitor.errors import UserError
from monitor.quantifiers.sample import Basis
from monitor.rates import exact_percent, percents_apart, points
from monitor.windows.segments import ALL

_MOST_DECIMALS = 12
_ONLY_RECORD_REFUSED = (
    "its only record was refused. If that is no event, such as a row of totals, remove it"
)


@dataclass(frozen=True, slots=True)
class Outcome:
    passed: bool
    lines: list[str]
    """One for each group and limit, the failures last, and then a conclusion."""


def gated_classes(inputs: Inputs, chosen: Sequence[str]) -> list[str]:
    """Those that `--class` has chosen, or else the only one that can be meant."""
    if chosen:
        return list(chosen)
    if inputs.positive_class is None:
        known = ", ".join(map(repr, inputs.schema.classes))
        raise UserError(f"say which class the limit is for, with --class: {known}")
    return [inputs.positive_class]


def apply_gate(groups: Groups, classes: Sequence[str], limits: Sequence[Limit]) -> Outcome:
    """Judge each group but the baseline, or else all the events, by the first quantifier."""
    segments = [name for name in groups.names if name != groups.baseline] or [ALL]
    checks = [
        check for name in classes for check in _ClassGate(groups, name).checks(segments, limits)
    ]
    checks.sort(key=lambda check: not check[0])
    lines = [f"{'PASS' if passed else 'FAIL'} {text}." for passed, text in checks]
    failed = sum(not passed for passed, _ in checks)

    first = groups.by_class[0]
    method, level = first.reference.names[0], exact_percent(first.reference.settings.confidence)
    estimates = (each.assessment.estimates.get(method) for each in first.sets.values())
    if any(estimate and estimate.basis is None for estimate in estimates):
        method += ", which does not correct the classifier's errors"
    result = f"failed {failed:,} of {len(checks):,} checks" if len(checks) > 1 else "failed"
    lines.append(f"The gate {result if failed else 'passed'}, by the {level} interval of {method}.")
    return Outcome(not failed, lines)


def _in_no_group(groups: Groups, *amounts: Callable[[str], float]) -> float:
    """What `all` has of these beyond the sum of the groups."""
    return sum(amount(ALL) - sum(map(amount, groups.names or [ALL])) for amount in amounts)


class _ClassGate:
    """The checks of one class."""

    def __init__(self, groups: Groups, name: str) -> None:
        self._groups, self._name = groups, name
        # Nothing shows whose these are, so each group has to allow for them all.
        self._unplaced = round(_in_no_group(groups, groups.records, groups.rejects))
        self._unplaced_volume = _in_no_group(groups, groups.volume, groups.refused_volume)
        self._own: ClassGroups = next(
            own for own in groups.by_class if own.schema.only_class in (None, name)
        )
        self._index = self._own.schema.classes.index(name)
        self._quantifier = self._own.reference.names[0]

    def checks(
        self, segments: Sequence[str], limits: Sequence[Limit]
    ) -> Iterator[tuple[bool, str]]:
        """Whether each passes, and why."""
        for segment in segments:
            doubt = self._why_unjudged(segment)
            for limit in limits:
                if doubt:
                    text = f"{self._name!r} cannot be judged by {self._worded(limit)}: {doubt}"
                    yield False, f"{segment}: {text.rstrip('.')}"
                else:
                    yield self._check(segment, limit)

    def _why_unjudged(self, segment: str) -> str | None:
        if why := self._why_no_interval(segment):
            return why
        if not (baseline := self._groups.baseline):
            return None
        if why := self._why_no_interval(baseline):
            return f"for {baseline}, {why}"
        change = self._own.differences[self._quantifier, segment]
        return change if isinstance(change, str) else None

    def _why_no_interval(self, segment: str) -> str | None:
        if segment not in self._own.sets:
            is_stray = self._groups.rejects(segment) == 1
            return _ONLY_RECORD_REFUSED if is_stray else ALL_REFUSED
        assessment = self._own.sets[segment].assessment
        if not (estimate := assessment.estimates.get(self._quantifier)):
            return f"there is no estimate ({assessment.notes[self._quantifier]})"
        if estimate.basis is Basis.LABEL_SHIFT and assessment.fit and is_notable(assessment.fit):
            return f"the fit check fails, and {self._quantifier} does not allow for that"
        return None

    def _check(self, segment: str, limit: Limit) -> tuple[bool, str]:
        baseline, up = self._groups.baseline, limit.is_upper
        lower, upper = self._interval(segment)
        if baseline:
            change = self._own.differences[self._quantifier, segment]
            assert not isinstance(change, str)
            bound = float((change.upper if up else change.lower)[self._index])
            what = f"the difference in {self._name!r} from {baseline}"
            # The rates may each lie anywhere in their intervals.
            room = self._room(segment, up, lower if up else upper)
            room += self._room(baseline, not up, self._interval(baseline)[up])
            unknown = self._unknown(segment) + self._groups.rejects(baseline)
        else:
            bound, what = upper if up else lower, f"the share of {self._name!r}"
            room, unknown = self._room(segment, up, bound), self._unknown(segment)
        worst = min(bound + room, 1) if up else max(bound - room, -1)
        text = f"the {'upper' if up else 'lower'} bound of {what} is {self._figure(bound, limit)}"
        if unknown and limit.allows(bound):
            records = f"{unknown:,} record{'s' * (unknown > 1)}"
            text += f", or {self._figure(worst, limit)} at worst with {records} left out of it"
        passed = limit.allows(worst)
        relation = ("at most" if up else "at least") if passed else ("above" if up else "below")
        return passed, f"{segment}: {text}, which is {relation} {self._worded(limit)}"

    def _interval(self, segment: str) -> tuple[float, float]:
        estimate = self._own.sets[segment].assessment.estimates[self._quantifier]
        return float(estimate.lower[self._index]), float(estimate.upper[self._index])

    def _unknown(self, segment: str) -> int:
        """The records that are or may be the segment's, and are not in its estimate."""
        return self._groups.rejects(segment) + self._unplaced

    def _room(self, segment: str, upwards: bool, rate: float) -> float:
        """How far those would move its rate if all, or none, of them were of the class."""
        unknown = self._groups.refused_volume(segment)
        if self._unplaced:  # Otherwise it is only an error of rounding.
            unknown += self._unplaced_volume
        return unknown / (unknown + self._groups.volume(segment)) * (1 - rate if upwards else rate)

    def _figure(self, bound: float, limit: Limit) -> str:
        """With the digits that show on which side of the limit it lies."""
        if not self._groups.baseline:
            return percents_apart(bound, limit.value)[0]
        text = points(bound, signed=True)
        for decimals in range(2, _MOST_DECIMALS):
            if (float(text) - round(100 * limit.value, 10)) * (bound - limit.value) > 0:
                break
            text = f"{100 * bound:+.{decimals}f}"
        return f"{text} points"

    def _worded(self, limit: Limit) -> str:
        value = exact_percent(limit.value)
        if self._groups.baseline:
            value = f"{'+' * (limit.value > 0)}{value.rstrip('%')} points"
        return f"the limit of {value}"
