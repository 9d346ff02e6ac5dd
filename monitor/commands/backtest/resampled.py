"""A backtest on windows that are drawn from the reference, and its advice."""

from dataclasses import replace

from monitor.commands.backtest.request import Backtest, Setup
from monitor.commands.backtest.scoring import best_row, error_table, performance
from monitor.commands.backtest.survey import Survey
from monitor.commands.backtest.trials import resampled_trials
from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference

_USUAL_EVENT_COUNTS = (100, 1_000, 10_000)  # A small, a typical and a large window, for resampling.
_MAX_EVENT_COUNT = 10_000_000  # Each resampled window is drawn in memory.


def resampled(setup: Setup, events: Survey | None) -> Backtest:
    """Any `events` are only checked against the reference."""
    settings, confidence = replace(setup.settings, min_events=1), setup.settings.confidence
    trials = resampled_trials(
        setup.rows,
        lambda half: FittedReference(settings, half, f"half of {setup.file}"),
        sorted(set(map(_event_count, setup.request.windows))) or _USUAL_EVENT_COUNTS,
    )
    table = [
        row | {"rests_on": "resampled reference"} for row in error_table(trials, setup.progress)
    ]
    remarks = [
        *setup.remarks,
        "The windows were resampled from one half of the reference and the methods fitted on "
        "the other, so real errors from sampling will be somewhat smaller. This assumes label "
        "shift: only labelled events can show how far off a drifting classifier puts them.",
    ]
    if setup.monitor and setup.monitor.labels.expects_labels:
        remarks.append("A backtest reads labels on events, and none that are joined by id.")
    if events and (reasons := _against_label_shift(setup, events)):
        remarks.append(
            f"No recommendation: the events contradict the reference. {'; '.join(reasons)}. "
            "So the real errors may be many times these. Keep `auto`, which hedges, and label "
            "a random sample of the events, or renew the reference."
        )
        return Backtest(table, remarks, confidence)

    best = best_row(table)
    best["recommended"] = True
    if events is None:
        doubt = "No events were checked, and if the classifier has drifted it can be far worse."
    elif reason := setup.assumptions.reference.no_fit_check:
        doubt = f"The events cannot be checked for drift: {reason}."
    else:
        doubt = "The events pass the fit check, but some drifts show only in labels."
    advice = (
        f"Use {best['method']} with a window of {best['window']}: on resampled reference rows "
        f"{performance(best, confidence)} {doubt}"
    )
    return Backtest(table, [*remarks, advice], confidence)


def _against_label_shift(setup: Setup, events: Survey) -> list[str]:
    tests = setup.assumptions
    reasons = [tests.why_scores_drifted(events.sample)]
    if events.labelled is not None and not setup.schema.fields.label_probability:
        is_random = not tests.why_not_random(events)
        reasons.append(tests.why_labels_disagree(events.labelled) if is_random else None)
    return [reason for reason in reasons if reason]


def _event_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MAX_EVENT_COUNT):
        raise UserError(
            f"--window {text}: without labelled events there are no times, so give a number of "
            f"events, up to {_MAX_EVENT_COUNT:,}"
        )
    return int(text)
