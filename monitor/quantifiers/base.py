"""What every quantifier shares: the scikit-learn interface, around a few methods on samples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError

from monitor.errors import UserError
from monitor.quantifiers.diagnosis import MIN_ROWS, diagnose
from monitor.quantifiers.inputs import check_scores, check_weights, encode_labels
from monitor.quantifiers.parameters import check_choice, check_number
from monitor.quantifiers.sample import Array, Estimate, Labelled, Needs, Reading, Sample

_FOLDS = 5


class Quantifier(BaseEstimator, ABC):
    """Estimates the share of each class among unlabelled events.

    `X` is a classifier's scores, (rows,) for the second of two classes or (rows, classes), or its
    bare predicted classes. With `learner`, any classifier with `predict_proba`, `X` is features.

    Once fitted, `classes_` holds the sorted labels and `warnings_` the doubts about the reference.
    """

    def __init__(self, learner: Any = None) -> None:
        self.learner = learner

    @property
    def needs(self) -> Needs:
        """What the method must be given besides a window's scores. Valid before fitting."""
        return Needs()

    @property
    def method_warnings_(self) -> list[str]:
        """Those of `warnings_` that concern this method alone, whatever others make of the data."""
        return []

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, cv: Any = None) -> Self:
        """Learn from the reference. A weight is the number of rows that a row stands for.

        A learner is scored by cross-validation (`cv` as in scikit-learn; by default five shuffled,
        stratified folds) and then trained on every row.
        """
        self._check_parameters()
        classes, labels = encode_labels(y)
        weights = check_weights(sample_weight, len(labels))
        learner = None
        if self.learner is not None:
            given = {} if sample_weight is None else {"sample_weight": weights}
            learner, X = _train(self.learner, X, classes[labels], given, cv)
        scores = check_scores(X, classes)
        if len(scores) != len(labels):
            raise UserError(f"there are {len(scores):,} rows of scores but {len(labels):,} labels.")
        kept = weights > 0
        scores, labels, weights = scores[kept], labels[kept], weights[kept]
        self.warnings_ = diagnose(scores, labels, classes.tolist(), weights)
        self.learner_, self.classes_ = learner, classes
        try:
            self._fit_scores(scores, labels, weights)
        except Exception:
            del self.classes_  # half fitted must not pass for fitted
            raise
        self.warnings_ += self.method_warnings_
        return self

    def predict(self, X: Any, sample_weight: Any = None) -> Array:
        """One prevalence per class, in the order of `classes_`."""
        return self._prevalence(self._sample(X, sample_weight, "count"))

    def estimate(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        confidence: float = 0.95,
        weight_kind: Literal["count", "sampling"] = "count",
    ) -> Estimate:
        """The prevalences with their intervals.

        A weight of 10 is ten events seen (`count`), or one seen that stands for ten (`sampling`).
        """
        check_number("confidence", confidence, 0.01, 0.999999)
        check_choice("weight_kind", weight_kind, ("count", "sampling"))
        return self.estimate_samples([self._sample(X, sample_weight, weight_kind)], confidence)[0]

    def save_quantifier(self, path: str | Path | None = None) -> None:
        """Write a file for `load_quantifier`; by default `<class name>.joblib`."""
        joblib.dump(self, f"{type(self).__name__}.joblib" if path is None else path)

    def estimate_labelled(
        self, sample: Sample, labels: Sequence[Labelled | None], confidence: float
    ) -> Estimate:
        """One sample's estimate, given the labels of its window and of earlier ones.

        `labels[j]` is for the window that ended j window lengths earlier, or None if it has no
        labels. A method that does not need labels ignores them.
        """
        return self.estimate_samples([sample], confidence)[0]

    @abstractmethod
    def estimate_samples(self, samples: Sequence[Sample], confidence: float) -> list[Estimate]:
        """Each sample's estimate. It does not depend on the other samples of the call."""

    @abstractmethod
    def read_samples(self, samples: Sequence[Sample]) -> list[Reading]:
        """Each sample's unclipped rate, for a change detector."""

    @abstractmethod
    def _fit_scores(self, scores: Array, labels: Array, weights: Array) -> None:
        """Learn from (rows, classes) scores, class indexes and positive weights."""

    @abstractmethod
    def _prevalence(self, sample: Sample) -> Array:
        """The estimate without its interval."""

    def _check_parameters(self) -> None:
        """Raise UserError for a bad parameter. Called by `fit` and by `registry.build`."""

    def _sample(self, X: Any, sample_weight: Any, weight_kind: str) -> Sample:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"call fit on this {type(self).__name__} first.")
        if self.learner_ is not None:
            X = self.learner_.predict_proba(X)
        scores = check_scores(X, self.classes_)
        weights = check_weights(sample_weight, len(scores))
        if sample_weight is not None and not weights.all():
            scores, weights = scores[weights > 0], weights[weights > 0]
        return Sample(scores, weights, weights if weight_kind == "count" else weights**2)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")


def load_quantifier(path: str | Path) -> Quantifier:
    """Read what `save_quantifier` wrote. It is a pickle, so load only files that you trust."""
    quantifier = joblib.load(path)
    if not isinstance(quantifier, Quantifier):
        raise UserError(f"{path} holds a {type(quantifier).__name__}, not a quantifier.")
    return quantifier


def _train(learner: Any, X: Any, y: Array, given: dict[str, Array], cv: Any) -> tuple[Any, Array]:
    """The learner trained on every row, and each row's out-of-sample scores."""
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    if not hasattr(learner, "predict_proba"):
        raise UserError(
            f"the learner {type(learner).__name__} has no predict_proba. "
            "Wrap it in sklearn.calibration.CalibratedClassifierCV."
        )
    classes, sizes = np.unique(y, return_counts=True)
    if sizes.min() < MIN_ROWS:
        raise UserError(
            f"the reference has only one row of class {str(classes[sizes.argmin()])!r}, "
            "which cannot be cross-validated. Label more."
        )
    if cv is None:
        cv = StratifiedKFold(min(_FOLDS, sizes.min()), shuffle=True, random_state=0)
    scores = cross_val_predict(learner, X, y, cv=cv, method="predict_proba", params=given)
    return clone(learner).fit(X, y, **given), scores
