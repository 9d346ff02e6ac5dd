"""The detectors from river, which is slow to import and so is loaded only when one is named."""

import math

from river.drift import ADWIN, KSWIN, PageHinkley

from monitor.alerts.detectors.base import ReplayedDetector

_FIRST_READINGS = 10  # Page-Hinkley's running mean is too rough before it has these.
_KS_SAMPLE = 30  # river's default for each of the two samples
_MAX_KS_LEVEL = 0.05  # The usual level of a test, for a budget that would allow a higher one.


class AdwinDetector(ReplayedDetector):
    """Compares the means of the older and the newer part of an adaptive window."""

    def build(self, log_run_length: float) -> ADWIN:
        # `delta` bounds false alarms only loosely, so it is set far above the budget.
        return ADWIN(delta=min(math.exp(-log_run_length) * 100, 0.5), clock=1)


class PageHinkleyDetector(ReplayedDetector):
    """A CUSUM around the running mean. A `delta` of 0.5 suits a step of one standard deviation."""

    def build(self, log_run_length: float) -> PageHinkley:
        return PageHinkley(_FIRST_READINGS, delta=0.5, threshold=log_run_length - 1, alpha=1.0)


class KswinDetector(ReplayedDetector):
    """A Kolmogorov-Smirnov test of the latest readings against as many before, seeded."""

    def build(self, log_run_length: float) -> KSWIN:
        alpha = min(math.exp(-log_run_length), _MAX_KS_LEVEL)
        return KSWIN(alpha=alpha, window_size=2 * _KS_SAMPLE, stat_size=_KS_SAMPLE, seed=0)
