"""What earlier labels say of each segment's *offset*: its calibration less the whole's.

An offset is in log-odds. At 0, a score means in the segment what it means in the whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit

from monitor.estimation.adaptive.label_counts import LabelCounts, effective_counts
from monitor.estimation.adaptive.learning import Learned
from monitor.estimation.adaptive.reviewers import Reviewers
from monitor.quantifiers.sample import Array

# Each model is the size of an offset's lasting part, and of the part that is each span's own.
_MODELS = np.array([*product((0.05, 0.2, 0.5, 1.2, 2.8), (0.05, 0.3, 0.8)), (0.0, 2.4)])
_FADING_TIME = 40.0  # window lengths
_NEWTON_STEPS, _LONGEST_STEP = 3, 1.5


@dataclass(frozen=True, slots=True)
class Offsets:
    """The belief about the window's offsets. The axes are (model, segment, modelled class).

    The models run from segments that are all alike to ones that are far apart. The last is for the
    odd segment that is nothing like the others.
    """

    means: Array
    variances: Array
    log_evidence: Array


@dataclass(frozen=True, slots=True)
class _Labelled:
    """The cells of some segments' histograms that hold labels. A small segment has few."""

    segments: Array
    classes: Array
    cells: Array
    trials: Array
    positives: Array
    firsts: Array  # where each segment's class begins

    @classmethod
    def of(cls, by_segment: Sequence[Sequence[LabelCounts]], moments: Array) -> "_Labelled":
        trials, positives = effective_counts(by_segment, moments)
        segments, classes, cells = used = np.nonzero(trials)
        firsts = np.flatnonzero(np.diff(segments * trials.shape[1] + classes, prepend=-1))
        return cls(segments, classes, cells, trials[used], positives[used], firsts)

    def sums(self, values: Array) -> Array:
        """(models, segments, classes) from a value for each model and cell."""
        sums = np.add.reduceat(values, self.firsts, axis=1)
        return sums.reshape(len(values), self.segments[-1] + 1, -1)


def predict_offsets(
    reviewers: Reviewers,
    learned: Learned | None,
    labels: Sequence[Mapping[float, Sequence[LabelCounts]]],
    freedom: Array,
) -> Offsets:
    """A Kalman filter over the earlier spans. `learned` is the whole's, if there are labels.

    `freedom` scales each segment's offset: one that is most of the whole cannot be far from it.
    """
    lasting, passing = (_MODELS.T[:, :, None, None] * freedom[:, None]) ** 2
    shape = (len(_MODELS), len(labels), len(reviewers.skill))
    means, variances, log_evidence = np.zeros(shape), np.zeros(shape) + lasting, np.zeros(shape)
    if learned is None:
        return Offsets(means, variances + passing, log_evidence)
    ages = sorted({age for own in labels for age in own if age}, reverse=True)
    for age, following in zip(ages, [*ages[1:], 0], strict=False):
        members = [index for index, own in enumerate(labels) if age in own]
        labelled = _Labelled.of([labels[index][age] for index in members], learned.moments[age])
        classes, own = labelled.classes, reviewers.at(labelled.classes, labelled.cells)
        log_odds = learned.slope[classes] * own.nodes + learned.intercepts[age][classes]
        counts = labelled.trials, labelled.positives
        mean, variance = means[:, members], variances[:, members]
        total = variance + passing[:, members]
        move = np.zeros(mean.shape)
        for _ in range(_NEWTON_STEPS):
            chance = expit(log_odds + (mean + move)[:, labelled.segments, classes])
            score, information = map(labelled.sums, own.derivatives(*counts, chance))
            gradient, precision = score - move / total, information + 1 / total
            before, step = move, (gradient / precision).clip(-_LONGEST_STEP, _LONGEST_STEP)
            move = move + step
        # Laplace's approximation, about the last point at which the likelihood was evaluated.
        log_evidence[:, members] += (
            labelled.sums(own.log_likelihood(*counts, chance))
            + (gradient * step - before**2 / total - np.log(total * precision)) / 2
        )
        means[:, members] += variance / total * move
        variances[:, members] -= variance**2 * information / (1 + information * total)
        decay = np.exp(-(age - following) / _FADING_TIME)
        means, variances = decay * means, decay**2 * variances + (1 - decay**2) * lasting
    # A segment may turn odd only now, as in a campaign, so an ordinary past is no evidence against.
    log_evidence[-1] = log_evidence.max(axis=0)
    return Offsets(means, variances + passing, log_evidence)
