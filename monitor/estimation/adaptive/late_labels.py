"""Joined labels of unknown probability that are still arriving, as chargebacks do.

Every event gets its label in the end, but some classes get theirs sooner. So the early labels are
no random sample, even if their scores look like one. Each test gives its reason by the span's age.
"""

from itertools import compress

import numpy as np
from scipy.special import bdtrc, expit

from monitor.estimation.adaptive.doubt import Aged
from monitor.estimation.adaptive.evidence import ReferenceModel
from monitor.estimation.adaptive.log_odds import logit
from monitor.estimation.randomness import FALSE_WARNING_RATE
from monitor.estimation.span_labels import Source
from monitor.rates import percent

_NEARLY_FULL = 0.9  # of a span's events have a label. Some never get theirs.
_FULL_TOGETHER = 0.8  # The same for the older spans together, of which the first may be cut short.
_MATURE = 0.97  # of the share that the full spans have
_BUDGET_NOISE = 3.0  # standard deviations of a count
# In log-odds, how far a class's rate may be above any reading of the scores: a factor of 20.
_LARGEST_DRIFT = 3.0
_NEARLY_ALL = 0.95


def why_immature(spans: Aged) -> dict[float, str]:
    """The partly labelled spans, if they come after fully labelled ones."""
    spans = _unstated(spans)
    shares = np.array([span.labelled_share for _, span in spans])
    if not (full := shares >= _NEARLY_FULL).any():
        return {}
    joined = [span.labels[Source.JOINED] for _, span in spans]
    counts, records = np.array([(own.count, own.records) for own in joined]).T
    from_here_back = ((shares * records)[::-1].cumsum() / records[::-1].cumsum())[::-1]
    usual = np.median(shares[full])
    partial = shares < _MATURE * usual
    newer = np.flatnonzero(partial[: (~partial & (from_here_back >= _FULL_TOGETHER)).argmax()])
    if not len(newer):
        return {}
    # A fixed budget also covers a quiet span fully. But then the partial ones have no fewer labels.
    budget = np.sort(counts[newer])[len(newer) // 2]
    if budget + _BUDGET_NOISE * np.sqrt(budget) >= counts[full].max():
        return {}
    reason = (
        f"{percent(usual)} of older events have a label, but only "
        f"{percent(np.average(shares[newer], weights=records[newer]))} of newer ones"
    )
    return {age: reason for age, _ in compress(spans, partial)}


def why_one_sided(model: ReferenceModel, spans: Aged) -> dict[float, str]:
    """The newest spans, if their labels are all of one class and no drift could explain that."""
    spans = [(age, s) for age, s in _unstated(spans) if s.labelled_share < 1]
    if not spans:
        return {}
    by_class = np.array([span.labels[Source.JOINED].class_counts for _, span in spans])
    # The axes are (span, class), and each figure is over the newest spans up to that one.
    sizes = by_class.sum(axis=1, keepdims=True)
    hits, counts = (np.rint(each.cumsum(axis=0)).astype(int) for each in (by_class, sizes))
    if not (hits >= _NEARLY_ALL * counts).any():
        return {}
    readings = np.array([np.maximum(span.shift.upper, span.calibrated) for _, span in spans])
    expected = (sizes * readings).cumsum(axis=0) / counts
    # A class that the scores expect anyway is nearly all of any honest sample.
    alike = hits >= np.where(expected < 0.5, _NEARLY_ALL, 1.0) * counts
    chance = bdtrc(hits - 1, counts, expit(logit(expected) + _LARGEST_DRIFT))
    if not len(failed := np.argwhere(alike & (chance < FALSE_WARNING_RATE))):
        return {}
    last, index = failed[-1]
    reason = (
        f"{percent(hits[last, index] / counts[last, 0])} of them are {model.classes[index]!r}, "
        f"where the scores suggest at most {percent(expected[last, index])}"
    )
    return {age: reason for age, _ in spans[: last + 1]}


def why_only_rare(model: ReferenceModel, spans: Aged) -> dict[Source, dict[float, str]]:
    """Every span, while all the labels are of one class that the scores put in the minority.

    However few they are, a list of frauds alone would make that class nearly all of the stream.
    It may have answered some of an audit too.
    """
    partial = [(age, span) for age, span in spans if span.labels and span.labelled_share < 1]
    if not (joined := _unstated(partial)):
        return {}
    counts = np.zeros(len(model.classes))
    for _, span in _unstated(spans):
        counts += span.labels[Source.JOINED].class_counts
        if np.count_nonzero(counts) > 1:
            return {}
    index = int(np.argmax(counts))
    expected = np.mean([span.shift.prevalence[index] for _, span in joined])
    if expected >= 0.5:
        return {}
    name = model.classes[index]
    reason = f"100% of them are {name!r}, where the scores suggest {percent(expected)}"
    found = {Source.JOINED: {age: reason for age, _ in joined}}
    audits = {age: own for age, span in spans if (own := span.labels.get(Source.AUDITS))}
    if all(own.class_counts[index] == own.count for own in audits.values()):
        found[Source.AUDITS] = dict.fromkeys(audits, reason)
    return found


def _unstated(spans: Aged) -> Aged:
    return [
        (age, span)
        for age, span in spans
        if Source.JOINED in span.labels and not span.labels[Source.JOINED].stated
    ]
