"""The estimate without labels, once the scores contradict label shift.

Two readings bracket most streams. Under label shift every move in the scores is a move in the
rates. If instead the scores are still calibrated, their mean is the rate. The weaker the
classifier, the more the first multiplies a drift, and the nearer the estimate stays to the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.estimation.adaptive.doubt import Doubt
from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.jumps import jumps_in_recent
from monitor.estimation.adaptive.log_odds import median, ramp
from monitor.estimation.recipe import RECENT_SPANS
from monitor.quantifiers.sample import Array, Basis, Estimate, as_matrix

# The fit check sees only the part of a drift that no mix of the classes imitates. The part that
# does imitate one, and so biases the estimate, is taken to be this many times the misfit.
HIDDEN_DRIFT = 3.0
# A rate this many drifts from the reference's shares is a real difference from them.
_REAL_FROM, _REAL_AT = 2.0, 4.0
_LONGEST_MOVE = 5.0  # drifts; huge windows fail the check on a misfit that can do little harm
_JUMP_FROM, _JUMP_AT = 1.5, 3.0  # standard deviations
_CALIBRATION_DRIFT = 0.3  # in log-odds: how far off a reading may be even if its kind is right
_Z_AT_95 = 1.96
# Beyond this, label shift's own margin is kept only as far as the estimate still rests on it.
_VAGUE_MARGIN = 0.1
_USELESS_BELOW, _USEFUL_FROM = 0.01, 0.04  # Scores this weak say nothing under any reading.
_TOWARDS_REFERENCE = 0.5  # drifts: how far the scores may have moved while the rate did not


@dataclass(frozen=True, slots=True)
class Hedge:
    """How to read the scores of a stream, given how they have behaved."""

    model: ReferenceModel
    level: float
    drift: Array
    """The standard deviation of the bias that drift gives each class's rate under label shift."""
    distrust: float
    """From 0 to 1: how sure it is that the reference's shares were never the stream's."""
    offset: Array
    """What to add to a calibrated mean for that reason."""

    @classmethod
    def of(cls, model: ReferenceModel, spans: Sequence[Evidence], doubt: Doubt) -> "Hedge":
        prior, strength = model.prior, model.strength
        # How far misplaced scores move a rate, for each unit of their share.
        leverage = np.sqrt(prior * (1 - prior) * (1 - strength) / strength)
        drift = HIDDEN_DRIFT * doubt.misfit * leverage
        shifted, calibrated = _readings(spans)
        distance = (median(shifted) - prior) / np.maximum(drift, 1e-9)
        distrust = float(ramp(np.sqrt(np.mean(distance**2)), _REAL_FROM, _REAL_AT))
        distrust = 1.0 if model.balanced else distrust
        offset = distrust * median(shifted - calibrated)
        return cls(model, doubt.level, drift, distrust, offset)

    @property
    def passed_on(self) -> Array:
        """The weight of label shift in each class's hedged rate."""
        return 1 - self.level * (1 - self.model.strength)

    def rates(self, spans: Sequence[Evidence]) -> Array:
        """(spans, classes): each span's hedged rates, without regard to jumps."""
        shifted, calibrated = _readings(spans)
        calibrated = _on_simplex(calibrated + self.offset)
        move, limit = (1 - self.passed_on) * (calibrated - shifted), _LONGEST_MOVE * self.drift
        return _on_simplex(shifted + move.clip(-limit, limit))

    def estimate(self, spans: Sequence[Evidence], parts: Sequence[Evidence] = ()) -> Estimate:
        """That of the first span. The others are those before it. All are newest first.

        A period's `parts` can each jump, as a campaign of a few days would be lost in the whole.
        """
        own = spans[0]
        if not self.level:
            return own.shift
        series = [*parts, *spans[1:]] if parts else spans
        move = sum(
            part.weight / own.weight * self._jump(series[at : at + 1 + RECENT_SPANS])
            for at, part in enumerate(parts or [own])
        )
        point = self.rates(spans)[0]
        if np.any(move):
            point = _on_simplex(point + move)

        lowers, uppers = self._other_readings(own, point)
        middle = own.shift.prevalence
        margins = np.abs(np.array([own.shift.lower, own.shift.upper]) - middle)
        useless = 1 - ramp(self.model.strength, _USELESS_BELOW, _USEFUL_FROM)
        scaled = np.maximum(self.passed_on, useless) * margins
        margins = np.maximum(scaled, np.minimum(margins, _VAGUE_MARGIN))
        lower, upper = middle - margins[0], middle + margins[1]
        return widened(Estimate(middle, lower, upper), point, lowers, uppers, self.level)

    def _jump(self, spans: Sequence[Evidence]) -> Array:
        """What to add to the first span's hedged rates."""
        jumps = jumps_in_recent(self.model, spans)
        if not (belief := self.level * jumps.belief(_JUMP_FROM, _JUMP_AT)[0, 0]):
            return np.zeros(len(self.model.classes))
        rates = self.rates(spans)
        return belief * (jumps.rates(median(rates[1:]))[0] - rates[0])

    def _other_readings(self, own: Evidence, point: Array) -> tuple[Array, Array]:
        """(readings, classes): the ends of their intervals."""
        calibrated = _on_simplex(own.calibrated + self.offset)
        reach = _TOWARDS_REFERENCE * self.drift
        towards = np.clip(self.model.prior - calibrated, -reach, reach)
        centres = np.array([calibrated, calibrated + (1 - self.distrust) * towards, point])
        margins = _CALIBRATION_DRIFT * centres * (1 - centres)
        margins[-1] = self.distrust * self.drift
        margins *= self.model.z / _Z_AT_95
        lowers, uppers = centres - margins, centres + margins
        if self.model.moved_scores is None:
            return lowers, uppers
        moved = self.model.moved_scores.read(own.shares[0], own.size)
        ends = point + moved.belief * (as_matrix(np.array([moved.lower, moved.upper])) - point)
        return np.vstack([lowers, ends]), np.vstack([uppers, ends])


def widened(shift: Estimate, point: Array, lowers: Array, uppers: Array, level: float) -> Estimate:
    """The interval under label shift, moved out by `level` to span other readings' intervals."""
    lower = shift.lower + level * np.minimum(lowers.min(axis=0) - shift.lower, 0.0)
    upper = shift.upper + level * np.maximum(uppers.max(axis=0) - shift.upper, 0.0)
    return Estimate(point, lower.clip(0, point), upper.clip(point, 1), Basis.HEDGED)


def _readings(spans: Sequence[Evidence]) -> tuple[Array, Array]:
    shifted = np.array([span.shift.prevalence for span in spans])
    return shifted, np.array([span.calibrated for span in spans])


def _on_simplex(rates: Array) -> Array:
    rates = np.maximum(rates, 0.0)
    return rates / rates.sum(axis=-1, keepdims=True)
