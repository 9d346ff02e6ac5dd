"""The detectors from river, which is slow to import and so is loaded only when one is named."""

import math

from river.drift import ADWIN, KSWIN, PageHinkley

from monitor.alerts.detectors.base import ReplayedDetector


class AdwinDetector(ReplayedDetector):
    """Compares the means of the older and the newer part of an adaptive window."""

    def build(self, log_run_length: float) -> ADWIN:
        # `delta` bounds false alarms only loosely, so it is set far above the budget.
        return ADWIN(delta=min(math.exp(-log_run_length) * 100, 0.5), clock=1)


class PageHinkleyDetector(ReplayedDetector):
    """A CUSUM around the running mean. A `delta` of 0.5 suits a step of one standard deviation."""

    def build(self, log_run_length: float) -> PageHinkley:
        return PageHinkley(min_instances=10, delta=0.5, threshold=log_run_length - 1, alpha=1.0)


class KswinDetector(ReplayedDetector):
    """A Kolmogorov-Smirnov test of the last 30 readings against the 30 before, seeded."""

    def build(self, log_run_length: float) -> KSWIN:
        alpha = min(math.exp(-log_run_length), 0.05)
        return KSWIN(alpha=alpha, window_size=60, stat_size=30, seed=0)
