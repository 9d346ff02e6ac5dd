"""QuaPy's and mlquantify's methods on ready-made scores, under the names of ours.

A peer's failure raises. Both libraries can run plain EMQ, unannounced, when their calibration
fails, and that is turned off here.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from mlquantify import counting, likelihood, matching
from quapy.method import aggregative
from sklearn.base import BaseEstimator, ClassifierMixin

from monitor.quantifiers.registry import build
from testkit import adaptive

Predict = Callable[[np.ndarray], np.ndarray]

LEAST_SCORE = 1e-6
"""QuaPy's calibration takes logarithms, and raises on a score of 0. mlquantify clips here too."""


class Scores(ClassifierMixin, BaseEstimator):
    """A classifier whose features are its scores, so that every library sees the same ones."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return X

    def decision_function(self, X):
        return X[:, 1]

    def predict(self, X):
        return X.argmax(axis=1)


class ClippedScores(Scores):
    """The same, with no score under LEAST_SCORE."""

    def predict_proba(self, X):
        clipped = X.clip(LEAST_SCORE, 1 - LEAST_SCORE)
        return clipped / (clipped @ np.ones((X.shape[1], 1)))


QUAPY = {
    "cc": aggregative.CC,
    "pcc": aggregative.PCC,
    "ac": aggregative.ACC,
    "pac": aggregative.PACC,
    "emq": aggregative.EMQ,
    "emq+bcts": lambda _: aggregative.EMQ.EMQ_BCTS(ClippedScores(), on_calib_error="raise"),
    "hdy": partial(aggregative.DMy, nbins=8, divergence="HD"),
    "dys": partial(aggregative.DyS, n_bins=10, divergence="topsoe"),
    "ms": aggregative.MS2,
    "kdey": aggregative.KDEyML,
}
MLQUANTIFY = {
    "cc": counting.CC,
    "pcc": counting.PCC,
    "ac": counting.ACC,
    "pac": matching.SMM,
    "emq": likelihood.EMQ,
    "emq+bcts": partial(likelihood.EMQ, calib_function="bcts", on_calib_error="raise"),
    "hdy": partial(matching.HDy, bins_size=[8]),
    "dys": partial(matching.DyS, bins_size=[10]),
    "sord": matching.SORD,
    "ms": counting.MS2,
    "kdey": matching.KDEyML,
}
PEERS = {"QuaPy": QUAPY, "mlquantify": MLQUANTIFY}

UNSHRUNK = "auto, shrink=false"
ADAPTING = "auto, adapting"
"""On one window, as `prevmon quantify` does."""
OUR_VARIANTS = {
    "emq+bcts": ("emq", {"calib_function": "bcts"}),
    UNSHRUNK: ("auto", {"shrink": False}),
}


def fit(library: str, method: str, scores: np.ndarray, labels: np.ndarray) -> Predict:
    """From a window's (rows, classes) scores to its prevalences. `library` may be "ours"."""
    if method == ADAPTING:
        reference = adaptive.fit(adaptive.Events(scores, labels, labels))

        def alone(window: np.ndarray) -> np.ndarray:
            unknown = np.full(len(window), -1)
            events = adaptive.Events(window, unknown, unknown)
            return adaptive.Stream(reference).estimate(events).prevalence

        return alone
    if library == "ours":
        return build(*OUR_VARIANTS.get(method, (method, {}))).fit(scores, labels).predict
    quantifier = PEERS[library][method](Scores())
    quantifier.fit(scores, labels)

    def predict(window: np.ndarray) -> np.ndarray:
        result = quantifier.predict(window)
        prevalence = np.array(list(result.values())) if isinstance(result, dict) else result
        if not np.isfinite(prevalence).all():
            raise ArithmeticError(f"{library}'s {method} gave {prevalence}")
        return prevalence

    return predict
