"""Leaving out the labels that are no random sample, with a note that says why."""

from collections.abc import Mapping
from dataclasses import replace

from monitor.estimation.adaptive.doubt import Aged
from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.late_labels import why_immature, why_one_sided, why_only_rare
from monitor.estimation.note_phrases import LABELS_LEFT_OUT
from monitor.estimation.randomness import Balance, labelling_advice
from monitor.estimation.span_labels import Source
from monitor.quantifiers.sample import join_notes

_STATE_CHANCES = "give each label's record its chance of a label in `probability`"
_WAIT = (
    "If every event gets its label in the end, set labels.complete_after to how long that takes. "
    f"If they are a random sample, {_STATE_CHANCES}"
)
_LIST_THE_REST = (
    "They count once other classes have labels too. If every event gets its label in the end, "
    "list the others as well, and set labels.complete_after. If they are a random sample, "
    f"{_STATE_CHANCES}"
)


def random_labels(model: ReferenceModel, spans: Aged) -> tuple[Aged, float, str | None]:
    """The spans without such labels, how many of those failed by their scores, and a note."""
    screening, by_scores = _Screening(spans), 0.0
    for source, reasons in why_only_rare(model, spans).items():
        screening.leave_out(source, reasons, _LIST_THE_REST)
    screening.leave_out(Source.JOINED, why_immature(screening.spans), _WAIT)
    screening.leave_out(Source.JOINED, why_one_sided(model, screening.spans), _WAIT)
    for source in Source:
        # However a fully labelled span's labels are split between the sources, they are all there.
        balances = {
            age: span.balances[source]
            for age, span in screening.spans
            if source in span.labels and span.labelled_share < 1
        }
        if reasons := _why_not_random(model, balances):
            by_scores += screening.leave_out(source, reasons, _advice(source))
    return screening.spans, by_scores, join_notes(screening.notes)


class _Screening:
    def __init__(self, spans: Aged) -> None:
        self.spans = spans
        self.notes: list[str] = []

    def leave_out(self, source: Source, reasons: Mapping[float, str], advice: str) -> float:
        """Take this source's labels from the spans of these ages, and return how many."""
        if not reasons:
            return 0.0
        count = sum(span.labels[source].count for age, span in self.spans if age in reasons)
        self.spans = [(a, _without(s, source) if a in reasons else s) for a, s in self.spans]
        self.notes.append(
            f"{count:,.0f} {LABELS_LEFT_OUT}, as they do not look like a random sample: "
            f"{reasons[min(reasons)]}. {advice}."
        )
        return count


def _advice(source: Source) -> str:
    if source is Source.JOINED:
        return (
            f"Label events at random, or {_STATE_CHANCES}. "
            "If every event gets its label in the end, set labels.complete_after"
        )
    return labelling_advice() if source is Source.EVENTS else "Label every exported event"


def _why_not_random(model: ReferenceModel, balances: Mapping[float, Balance]) -> dict[float, str]:
    """By age. Each span is tested alone, and then the rest together: a few show no pattern."""

    def why(balance: Balance) -> str | None:
        return balance.why_not_random(model.classes) if balance.can_stand_alone else None

    reasons = {age: reason for age, balance in balances.items() if (reason := why(balance))}
    rest = {age: balance for age, balance in balances.items() if age not in reasons}
    if len(rest) > 1 and (reason := why(Balance.pooled(list(rest.values())))):
        reasons |= dict.fromkeys(rest, reason)
    return reasons


def _without(span: Evidence, source: Source) -> Evidence:
    return replace(span, labels={s: own for s, own in span.labels.items() if s is not source})
