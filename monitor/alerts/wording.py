"""The phrases that the messages of several rules share."""

from collections.abc import Iterable

from monitor.alerts.inputs import FinalWindow, RuleContext
from monitor.quantifiers.sample import Basis
from monitor.rates import exact_percent, percent, percents
from monitor.times import format_duration, format_time
from monitor.windows.segments import ALL

_NAMED_SEGMENTS = 3  # Keeps a message short enough to read in a notification.
_RESTS_ON = {
    Basis.LABELS: ", and rests on labels",
    Basis.LABEL_SHIFT: ", assuming that each class scores as in the reference",
    Basis.HEDGED: ", and is hedged: the scores contradict the reference, and no labels correct it",
    None: "",
}
_MISFIT_ELSEWHERE = (
    "The misfit behind the hedge shows with earlier windows or other segments taken in: this "
    "window's own scores are not enough to fail the fit check."
)
Ranked = tuple[float, str, str]
"""For `most_in`: a rank, of which the lowest comes first, a segment, and its figure."""


def rate_of(class_name: str, segment: str) -> str:
    return f"The rate of {class_name}{in_segment(segment)}"


def in_segment(segment: str) -> str:
    return "" if segment == ALL else f" in {segment}"


def latest_window(
    context: RuleContext, window: FinalWindow | None, index: int, aside: str = ""
) -> str:
    """The window's estimate, what it rests on, and its note. `aside` is a clause about it."""
    if window is None:
        return ""
    prevalence, lower, upper = percents(*window.estimates[index])
    interval = f"{exact_percent(context.confidence)} interval {lower} to {upper}"
    which = f"The latest {format_duration(context.size)} window{aside and f', {aside},'}"
    reads = f"{which} reads {prevalence} ({interval})"
    return sentences(f"{reads}{_RESTS_ON[window.basis]}.", _as_sentence(window.note or ""))


def fit(context: RuleContext, window: FinalWindow | None) -> str:
    if context.no_fit_check:
        return "The fit cannot be checked with these scores."
    if window is None or window.fit_pvalue is None:
        return "The fit of this window could not be checked."
    if not window.fails_fit:
        return _MISFIT_ELSEWHERE if window.basis is Basis.HEDGED else "The fit is sound."
    fails = f"The fit check fails (misfit {percent(window.misfit or 0.0)})"
    if window.basis is Basis.LABELS:
        return f"{fails}: the classifier has drifted, and the labels correct the window for that."
    return f"{fails}: the classifier may have drifted, rather than the rate."


def most_in(ranked: Iterable[Ranked]) -> str:
    described = [f"{segment} ({figure})" for _, segment, figure in sorted(ranked) if segment != ALL]
    if not described:
        return ""
    named, more = ", ".join(described[:_NAMED_SEGMENTS]), len(described) - _NAMED_SEGMENTS
    return f"Most in {named} and {more} more." if more > 0 else f"Most in {named}."


def gone(last: int) -> str:
    return f"There has been no estimate since {format_time(last)}, so the state is unknown."


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)


def _as_sentence(text: str) -> str:
    return text if not text or text.endswith(".") else f"{text}."
