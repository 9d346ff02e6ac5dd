"""The one step that would most improve an estimate, given the state that its monitor is in."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from monitor import rates
from monitor.config.monitor import MonitorConfig
from monitor.estimation import note_phrases as phrases
from monitor.estimation.fitted_reference import FittedReference
from monitor.events.schema import PLACE
from monitor.quantifiers.counting import CC, PCC
from monitor.quantifiers.sample import RESHAPED, Basis
from monitor.store.history import Row
from monitor.store.label_totals import LabelTotals
from monitor.times import format_duration
from monitor.windows.segments import ALL

_DOMINATES = 0.5  # of the variance: then more rows narrow the interval faster than more events
_WIDE = 0.1  # Five points either way, as for `check`'s label budget.
_SAID_ROWS = 3  # classes whose rows are counted out


class Action(StrEnum):
    LONGER_WINDOW = "longer_window"
    LARGER_REFERENCE = "larger_reference"
    REFERENCE_GROUPS = "reference_groups"
    OTHER_QUANTIFIER = "other_quantifier"
    RECOMPUTE = "recompute"
    CHECK = "check"
    SET_IDS = "set_ids"
    REVIEW = "review"
    LABEL = "label"
    RANDOM_LABELS = "random_labels"
    MATCH_LABELS = "match_labels"
    AWAIT_LABELS = "await_labels"
    ERROR_RATES = "error_rates"


@dataclass(frozen=True, slots=True)
class Step:
    action: Action
    title: str
    detail: str
    quantifier: str | None = None  # A configured one to look at instead.


@dataclass(frozen=True, slots=True)
class Situation:
    """A row of history and its monitor, which with `multi_label` is that of the row's class."""

    row: Row
    config: MonitorConfig
    reference: FittedReference
    labels: LabelTotals
    narrowest_width: Callable[[], float]
    """Of the row's interval with endless events. It is costly, and seldom needed."""

    def notes(self, phrase: str) -> bool:
        return phrase in (self.row["note"] or "")


def next_step(now: Situation) -> Step:
    """What makes a number wrong goes before what only makes its interval wide."""
    row = now.row
    if row["prevalence"] is None:
        return _without_estimate(now)
    if row["basis"] is None:
        return _uncorrected(now)
    if now.notes(phrases.LABELS_LEFT_OUT):
        detail = "Some were left out, as they do not look like a random sample. The note says why."
        return Step(Action.RANDOM_LABELS, "Make the labels count.", detail)
    if row["basis"] == Basis.LABELS:
        return _with_labels(now)
    if now.notes(phrases.ODD_SEGMENT) and now.notes("reference_by"):
        detail = "The classifier may treat one segment differently. The note says what to set."
        return Step(Action.REFERENCE_GROUPS, "Give that segment its own reference.", detail)
    if row["basis"] == Basis.HEDGED or row["fit_failed"]:
        why = "Labels correct for how the classifier errs now, and so would a renewed reference."
        return _labelling(now, why)
    if now.notes(phrases.NO_REFERENCE):
        return _add_groups(now)
    if row["fit_pvalue"] is None:
        return _labelling(
            now, "With no fit check, only labels can show a change in the classifier."
        )
    why = "With labels, the estimate no longer needs that assumption."
    if now.labels.waiting or now.notes(phrases.LABELS_TOO_OLD):
        return _labelling(now, why)
    return _narrowing(now) or _labelling(now, why)


def _without_estimate(now: Situation) -> Step:
    if now.notes(phrases.TOO_FEW_EVENTS):
        needed = now.config.window.min_events
        return _lengthen(now, f"An estimate takes {needed:,} events (window.min_events).")
    if now.config.reference_by and now.notes(f"{now.config.reference_by} = "):
        return _add_groups(now)
    detail = "`prevmon check` tries each quantifier on the reference, and the log has the error."
    return Step(Action.CHECK, "Find out why it fails.", detail)


def _lengthen(now: Situation, why: str) -> Step:
    size = format_duration(now.config.window.size)
    segment = "" if now.row["segment"] == ALL else " for this segment"
    detail = (
        f"{why} This window has {now.row['events']:,}. Raise window.size from {size}, or get a "
        f"longer period's figure{segment} from `prevmon report`."
    )
    return Step(Action.LONGER_WINDOW, "Lengthen the window.", detail)


def _add_groups(now: Situation) -> Step:
    detail = f"It has no rows for some events' {now.config.reference_by}: add labelled ones."
    return Step(Action.REFERENCE_GROUPS, "Complete the reference.", detail)


def _uncorrected(now: Situation) -> Step:
    if now.row["volume"] is None:
        detail = "`prevmon recompute` does, and records what each window rests on."
        return Step(Action.RECOMPUTE, "Estimate it again.", detail)
    fitted = next(iter(now.reference.groups.values())).quantifiers
    correcting = [name for name, each in fitted.items() if not isinstance(each, CC | PCC)]
    return _other_quantifier(now, correcting, "corrects for the classifier's errors")


def _other_quantifier(now: Situation, able: list[str], does: str) -> Step:
    if name := next((each for each in able if each not in now.reference.unfitted), None):
        detail = f"It {does}, and {now.row['quantifier']} does not."
        return Step(Action.OTHER_QUANTIFIER, f"Go by {name}.", detail, name)
    detail = 'Add a [[monitor.quantifier]] with method = "auto", and without adapt = false.'
    return Step(Action.OTHER_QUANTIFIER, f"Use a quantifier that {does}.", detail)


def _with_labels(now: Situation) -> Step:
    if now.notes(RESHAPED):
        return _labelling(now, "The scores have changed since the labels were taken.")
    if now.notes(phrases.LABELS_AGEING):
        return _labelling(now, "The labels are old, and the interval widens as they age.")
    if now.notes(phrases.TAKEN_AS_TRUE):
        detail = (
            "Its labels are taken as true, so its errors are in the estimate. Check a sample of "
            "them, and set labels.reviewer_error_rates."
        )
        return Step(Action.ERROR_RATES, "Say how often the labelling model errs.", detail)
    if now.notes(phrases.NO_REFERENCE):
        return _add_groups(now)
    if now.notes(phrases.GROUPS_WITHOUT_LABELS):
        return _labelling(now, f"Some values of {now.config.reference_by} have no labels.")
    why = "More labels narrow the interval."
    if now.labels.waiting:
        return _labelling(now, why)
    detail = f"{why} `prevmon check --width 2pt` says how many it takes for a given width."
    return Step(Action.LABEL, "Keep the labels coming.", detail)


def _narrowing(now: Situation) -> Step | None:
    """For an interval that is wide: by itself, or beside the rate."""
    row = now.row
    width = row["upper"] - row["lower"]
    if width <= min(_WIDE, row["prevalence"], 1 - row["prevalence"]) / 2:
        return None
    narrowest = min(now.narrowest_width(), width)
    if narrowest**2 > _DOMINATES * width**2:
        sizes = np.sum([group.class_sizes for group in now.reference.groups.values()], axis=0)
        fewest = sorted(zip(sizes, now.config.classes, strict=True))[:_SAID_ROWS]
        counts = ", ".join(f"{size:,.0f} of {name}" for size, name in fewest)
        has = "Its rows are worth" if now.config.reference_weight else "It has"
        detail = (
            f"Its error is most of the interval, which is {rates.points(width)} points wide and "
            f"would be about {rates.points(narrowest)} with any number of events. {has} {counts}"
            f"{', and more of the others' if len(sizes) > _SAID_ROWS else ''}."
        )
        return Step(Action.LARGER_REFERENCE, "Add labelled rows to the reference.", detail)
    if width > min(_WIDE, row["prevalence"], 1 - row["prevalence"]):
        why = f"The interval is {rates.points(width)} points wide, mostly for want of events."
        return _lengthen(now, why)
    return None


def _labelling(now: Situation, why: str) -> Step:
    """Whatever stands between this estimate and fresh labels."""
    labels, config, row = now.labels, now.config, now.row
    learning = [*now.reference.adaptive, *now.reference.filtering]
    if row["quantifier"] not in learning:
        return _other_quantifier(now, learning, "learns from labels")
    if now.notes(phrases.LABELS_TOO_OLD):
        why = "The labels so far are too old to be used."
    if labels.waiting:
        events = "1 event waits" if labels.waiting == 1 else f"{labels.waiting:,} events wait"
        return Step(Action.REVIEW, "Label the drawn events.", f"{why} {events} for a label.")
    in_use = labels.audited + labels.joined
    if (lost := labels.unmatched + labels.expired) > in_use:
        detail = f"{why} Of those given, {lost:,} match no event: check their ids"
        detail += "." if config.labels.join_for else ", and set labels.join_for."
        return Step(Action.MATCH_LABELS, "Match the labels to their events.", detail)
    if labels.immature and not in_use and (wait := config.labels.complete_after):
        detail = (
            f"{why} Those given so far are held back until their events are "
            f"{format_duration(wait)} old (labels.complete_after)."
        )
        return Step(Action.AWAIT_LABELS, "Wait for the labels.", detail)
    has_some = in_use or row["basis"] == Basis.LABELS or now.notes(phrases.LABELS_TOO_OLD)
    title = "Label recent events." if has_some else "Label a sample."
    if config.fields.id is not None:
        return Step(Action.LABEL, title, f"{why} `prevmon audit export` draws a random sample.")
    if has_some or row["labels"]:
        return Step(Action.LABEL, title, f"{why} Put the true class on a random sample of them.")
    detail = f"{why} To draw one with `prevmon audit`, set fields.id"
    if all(source.has_positions for source in config.sources):
        detail += f' (to "{PLACE}" if they have none), and read them again with `prevmon replay`'
    return Step(Action.SET_IDS, "Give the events ids, and label a sample.", detail + ".")
