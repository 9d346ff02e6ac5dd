"""What the `change` rule says. A figure is given only where it agrees with the rest."""

from dataclasses import dataclass
from statistics import NormalDist

from monitor import rates
from monitor.alerts import wording
from monitor.alerts.inputs import FinalWindow, RuleContext
from monitor.alerts.records import Details
from monitor.alerts.rules.change.watch import Ending, Finding
from monitor.quantifiers.sample import Basis
from monitor.times import format_time

_CLIPPED_BELOW = 0.5  # If clipping to 0 to 100% leaves less of a move, its levels mislead.
# Panes are read without labels or a hedge, so a move need not rest on what the window does.
_FROM_SCORES = "The move is read from the scores alone, so a drift of the classifier can cause it."
_ADVICE = "Check the classifier and its input, and label a sample to see whether the rate moved."
_WITH_LABELS = "Check the classifier and its input. The labels will show whether the rate moved."


def _clipped(rate: float) -> float:
    return min(max(rate, 0.0), 1.0)


def levels(before: float, after: float) -> tuple[str, str, str] | None:
    """Both levels and their difference, in points that add up. None if they would mislead."""
    first, second = _clipped(before), _clipped(after)
    if abs(second - first) <= _CLIPPED_BELOW * abs(after - before):
        return None
    figures = rates.move(first, second)
    return None if figures[0] == figures[1] else figures


@dataclass(frozen=True, slots=True)
class Subject:
    """The series that a message is about, at the time `end`."""

    context: RuleContext
    segment: str
    index: int
    end: int
    window: FinalWindow | None

    @property
    def rate(self) -> str:
        return wording.rate_of(self.context.classes[self.index], self.segment)

    @property
    def scores(self) -> str:
        return f"The scores{wording.in_segment(self.segment)}"

    def more_or_less(self, found: Finding) -> str:
        return f"{'more' if found.shift > 0 else 'less'} of {self.context.classes[self.index]}"

    def window_holds(self, low: float, high: float) -> bool:
        """Whether there is a window whose interval reaches into this range."""
        if self.window is None:
            return False
        _, lower, upper = self.window.estimates[self.index]
        return lower <= _clipped(high) and _clipped(low) <= upper

    def latest_window(self, aside: str = "") -> str:
        return wording.latest_window(self.context, self.window, self.index, aside)


def fired(subject: Subject, found: Finding, seasonal: bool, most_in: str) -> tuple[str, Details]:
    margin = NormalDist().inv_cdf((1 + subject.context.confidence) / 2) * found.error
    if found.cause == "scores":
        change = subject.more_or_less(found)
        how = f", and not as they would with {change} alone."
        if found.shape != "changed":
            how = f". They are too unlike the reference to tell if that is {change}."
        message = wording.sentences(
            f"{subject.scores} have changed since about {format_time(found.start)}{how}",
            subject.latest_window(),
            _WITH_LABELS if subject.window and subject.window.basis is Basis.LABELS else _ADVICE,
        )
    else:
        message = _rate_moved(subject, found, margin, seasonal, most_in)
    details: dict[str, float | str] = {"before": _clipped(found.before)}
    details |= {"after": _clipped(found.after), "margin": margin, "since": found.start}
    details |= {"cause": found.cause, **(subject.window.basis_detail if subject.window else {})}
    return message, details


def ended(subject: Subject, ending: Ending) -> str:
    """The window is quoted only if it agrees: it may still hold the move, or rest on labels."""
    if ending.event == "replaced":
        return "The labels now show that the rate moved, which a new alert reports."
    if ending.event == "refuted":
        return (
            "The labels do not bear the move out, so the scores have drifted: check the classifier."
        )
    if ending.event == "grew":
        return "The move has more than doubled, which a new alert reports."
    if ending.event == "reversed":
        what = f"{subject.scores} have" if ending.cause == "scores" else f"{subject.rate} has"
        return f"{what} now moved the other way, past the earlier level."
    returned = ending.event == "returned"
    if ending.cause == "scores":
        how = "read as they did before" if returned else "have settled, and are watched as they are"
        return f"{subject.scores} {how}."
    agrees = subject.window_holds(ending.level, ending.level)
    adapted = subject.window is not None and subject.window.basis in (Basis.LABELS, Basis.HEDGED)
    level = rates.percent(ending.level) if agrees or not adapted else ""
    if returned:
        how = f"is back at its earlier level{level and f' of about {level}'}"
    else:
        how = f"has settled{level and f' at about {level}'}, and is watched from there"
    return wording.sentences(f"{subject.rate} {how}.", subject.latest_window() if agrees else "")


def _rate_moved(
    subject: Subject, found: Finding, margin: float, seasonal: bool, most_in: str
) -> str:
    window, up = subject.window, found.shift > 0
    adapted = window is not None and window.basis in (Basis.LABELS, Basis.HEDGED)
    held = min((subject.end - found.start) / subject.context.size, 1.0)
    # The window agrees if it could show at least half of the part of the move that it holds.
    half, whole = (found.before + share * held * found.shift for share in (0.5, 2.0))
    agrees = subject.window_holds(min(half, whole), max(half, whole))
    figures = None if adapted and not agrees else levels(found.before, found.after)
    size = ""
    if figures:
        first, second, points = figures
        within = f" ± {rates.points(margin)}" if 100 * margin < float(points) else ""
        size = f" from {'its usual ' * seasonal}{first} to {second} (by {points}{within} points)"
    if found.source == "labels":
        evidence = "The move is that of the estimates that rest on labels."
    elif found.across_references:
        evidence = "The earlier level was read with the previous reference, and may have been off."
    else:
        evidence = _FROM_SCORES if adapted else ""
    latest = ""
    if agrees or (figures is None and subject.window_holds(*((half, 1) if up else (0, half)))):
        latest = subject.latest_window("which began before the move" if held < 1 else "")
    elif adapted:
        latest = "The latest window's estimate, which allows for such drift, does not bear it out."
    return wording.sentences(
        f"{subject.rate} {'rose' if up else 'fell'}{size} since about {format_time(found.start)}.",
        evidence,
        latest,
        most_in,
        _shape_and_fit(subject, found),
    )


def _shape_and_fit(subject: Subject, found: Finding) -> str:
    window = subject.window
    if found.source == "labels":
        return ""
    if found.shape is None:
        return wording.fit(subject.context, window)
    shape = f"The scores look like the earlier ones with {subject.more_or_less(found)}."
    if found.shape == "alike":
        shape = f"The scores so far fit {subject.more_or_less(found)}, but do not rule out a drift."
    if window is None or not window.fails_fit:
        return wording.sentences(shape, wording.fit(subject.context, window))
    misfit = rates.percent(window.misfit or 0.0)
    return f"{shape} The fit check fails (misfit {misfit}), so the size of the move may be off."
