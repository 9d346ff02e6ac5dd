"""QuaPy's and mlquantify's methods on ready-made scores, under the names of ours."""

import warnings
from collections.abc import Callable

import numpy as np
from mlquantify import counting, likelihood, matching
from quapy.method import aggregative
from sklearn.base import BaseEstimator, ClassifierMixin

from monitor.quantifiers.registry import build

warnings.filterwarnings("ignore", module="quapy|mlquantify|abstention|scipy")

Predict = Callable[[np.ndarray], np.ndarray]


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


QUAPY = {
    "cc": aggregative.CC,
    "pcc": aggregative.PCC,
    "ac": aggregative.ACC,
    "pac": aggregative.PACC,
    "emq": aggregative.EMQ,
    "emq+bcts": lambda scores: aggregative.EMQ.EMQ_BCTS(scores, on_calib_error="backup"),
    "hdy": lambda scores: aggregative.DMy(scores, nbins=8, divergence="HD"),
    "dys": lambda scores: aggregative.DyS(scores, n_bins=10, divergence="topsoe"),
    "ms": aggregative.MS2,
    "kdey": aggregative.KDEyML,
}
MLQUANTIFY = {
    "cc": counting.CC,
    "pcc": counting.PCC,
    "ac": counting.ACC,
    "pac": matching.SMM,
    "emq": likelihood.EMQ,
    "emq+bcts": lambda scores: likelihood.EMQ(scores, calib_function="bcts"),
    "hdy": lambda scores: matching.HDy(scores, bins_size=[8]),
    "dys": lambda scores: matching.DyS(scores, bins_size=[10]),
    "sord": matching.SORD,
    "ms": counting.MS2,
    "kdey": matching.KDEyML,
}
PEERS = {"QuaPy": QUAPY, "mlquantify": MLQUANTIFY}


def fit(library: str, method: str, scores: np.ndarray, labels: np.ndarray) -> Predict:
    """From a window's (rows, classes) scores to its prevalences. `library` may be "ours"."""
    if library == "ours":
        name, _, calibration = method.partition("+")
        parameters = {"calib_function": calibration} if calibration else {}
        return build(name, parameters).fit(scores, labels).predict
    quantifier = PEERS[library][method](Scores())
    quantifier.fit(scores, labels)

    def predict(window: np.ndarray) -> np.ndarray:
        result = quantifier.predict(window)
        return np.array(list(result.values())) if isinstance(result, dict) else result

    return predict
