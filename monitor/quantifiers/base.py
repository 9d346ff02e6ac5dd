"""The base class of every quantifier, and loading a saved one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np

from monitor.errors import UserError
from monitor.quantifiers import sampling_weights, scikit_learn
from monitor.quantifiers.columns import as_fitted, column_count, column_names
from monitor.quantifiers.diagnosis import diagnose
from monitor.quantifiers.inputs import check_scores, check_weights, encode_labels, true_shares
from monitor.quantifiers.parameters import check_choice, check_number
from monitor.quantifiers.sample import Array, Estimate, Labelled, Needs, Reading, Sample
from monitor.quantifiers.unmixing import Voting

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
else:
    BaseEstimator = scikit_learn.estimator_base()

ReferenceWeightKind = Literal["count", "sampling"]
EventWeightKind = Literal["count", "sampling", "exposure"]


class Quantifier(BaseEstimator, ABC):
    """Estimates the share of each class among unlabelled events. A scikit-learn estimator.

    `X` is a classifier's scores, (rows,) for the second of two classes or (rows, classes), or its
    bare predicted classes. Bad input raises `monitor.errors.UserError`, a `ValueError`.

    Args:
        learner: A classifier with `predict_proba`, which `fit` trains. `X` is then its features.
            Every quantifier takes this as its first parameter.

    Attributes:
        classes_: The sorted labels. Every result is in their order.
        warnings_: Reasons to distrust the estimates, such as a small reference.
        sampled_: Whether the reference has sampling weights that differ.
        n_features_in_: How many columns `fit` was given.
        feature_names_in_: Their names, if they had any. Later frames are read by them.
    """

    classes_: Array
    warnings_: list[str]
    n_features_in_: int
    feature_names_in_: Array
    sampled_ = False  # also for a quantifier that was saved before there was a choice

    def __init__(self, learner: Any = None) -> None:
        self.learner = learner

    @property
    def needs(self) -> Needs:
        """What the method must be given besides a window's scores. Valid before fitting."""
        return Needs()

    @property
    def method_warnings_(self) -> list[str]:
        """Those of `warnings_` that are about this method, and not about the reference."""
        return []

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        cv: Any = None,
        weight_kind: ReferenceWeightKind = "count",
    ) -> Self:
        """Learn from the reference: labelled rows that the classifier was not trained on.

        Args:
            X: The rows' scores, or their features if there is a `learner`.
            y: Each row's true class, of any sortable type.
            sample_weight: How many rows each row stands for.
            cv: How a `learner` is cross-validated to score the rows, as in scikit-learn; by
                default five shuffled, stratified folds. It is then trained on every row.
            weight_kind: Whether a weight of 10 is ten rows labelled ("count"), or one row labelled
                in a sample of one in ten ("sampling"), where only the weights' ratios matter.
        """
        self._check_parameters()
        check_choice("weight_kind", weight_kind, get_args(ReferenceWeightKind))
        classes, labels = encode_labels(y)
        weights = check_weights(sample_weight, len(labels))
        if weight_kind == "sampling":
            weights = sampling_weights.scaled(weights)
        sampled = weight_kind == "sampling" and bool(np.ptp(weights[weights > 0]))
        learner, scored = None, X
        about_learner: list[str] = []
        if self.learner is not None:
            from monitor.quantifiers.learners import train  # The daemon is spared its imports.

            given = None if sample_weight is None else weights
            learner, scored, about_learner = train(self.learner, X, classes[labels], given, cv)
        scores = check_scores(scored, classes)
        if len(scores) != len(labels):
            raise UserError(f"there are {len(scores):,} rows of scores but {len(labels):,} labels.")
        kept = weights > 0
        scores, labels, weights = scores[kept], labels[kept], weights[kept]
        self.warnings_ = diagnose(scores, labels, classes.tolist(), weights, sampled=sampled)
        self.learner_, self.classes_, self.sampled_ = learner, classes, sampled
        self._note_columns(X)
        try:
            self._fit_scores(scores, labels, weights)
        except Exception:
            del self.classes_  # so that a failed fit leaves the quantifier unfitted
            raise
        self.warnings_ += about_learner + self.method_warnings_
        return self

    def predict(self, X: Any, sample_weight: Any = None) -> Array:
        """Each class's prevalence among the events `X`, in the order of `classes_`."""
        return self._prevalence(self._sample(X, sample_weight, "count"))

    def estimate(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        confidence: float = 0.95,
        weight_kind: EventWeightKind = "count",
    ) -> Estimate:
        """Each class's prevalence among the events `X`, with its interval.

        Args:
            X: The events, in the same form as for `fit`.
            sample_weight: How many events each row stands for.
            confidence: How often the interval should hold the true rate.
            weight_kind: Whether a weight of 10 is ten events seen ("count"), one event seen in
                a sample of one in ten ("sampling"), or one item that was viewed ten times
                ("exposure"). The last two give a wider interval.
        """
        check_number("confidence", confidence, 0.01, 0.999999)
        check_choice("weight_kind", weight_kind, get_args(EventWeightKind))
        return self.estimate_samples([self._sample(X, sample_weight, weight_kind)], confidence)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Minus the mean absolute error of `predict`, against the classes' shares in `y`.

        Higher is better, as `cross_val_score` and `GridSearchCV` expect.
        """
        predicted = self._prevalence(self._sample(X, sample_weight, "count"))
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        return -float(np.abs(predicted - true_shares(y, self.classes_, sample_weight, rows)).mean())

    def save_quantifier(self, path: str | Path | None = None) -> None:
        """Write a file for `load_quantifier`; by default `<class name>.joblib`."""
        import joblib

        joblib.dump(self, f"{type(self).__name__}.joblib" if path is None else path)

    def estimate_labelled(
        self, sample: Sample, spans: Sequence[Labelled | None], confidence: float
    ) -> Estimate:
        """One sample's estimate, given the labels of its window and of earlier ones.

        `spans[j]` holds the labels of the window that ended j window lengths earlier, or is None.
        A method that does not need labels ignores them.
        """
        return self.estimate_samples([sample], confidence)[0]

    def voting(self, class_weights: Array) -> Voting | None:
        """The statistic by which to compare samples, if the method has one of its own.

        `class_weights` sum to 1, and say how much each class's spread adds to the error.
        """
        return None

    @abstractmethod
    def estimate_samples(self, samples: Sequence[Sample], confidence: float) -> list[Estimate]:
        """Each sample's estimate. It does not depend on the other samples of the call."""

    @abstractmethod
    def read_samples(self, samples: Sequence[Sample]) -> list[Reading]:
        """Each sample's unclipped rate, for a change detector."""

    @abstractmethod
    def _fit_scores(self, scores: Array, labels: Array, weights: Array) -> None:
        """Learn from (rows, classes) scores, class indexes and positive weights.

        If `sampled_`, the weights add up to the number of unweighted rows that they are worth.
        """

    @abstractmethod
    def _prevalence(self, sample: Sample) -> Array:
        """The estimate without its interval."""

    def _check_parameters(self) -> None:
        """Raise UserError for a bad parameter. Called by `fit` and by `registry.build`."""

    def _note_columns(self, X: Any) -> None:
        for stale in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(stale, None)
        if (count := column_count(X)) or self.learner is None:
            self.n_features_in_ = count or 1
        if names := column_names(X):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _sample(self, X: Any, sample_weight: Any, weight_kind: str) -> Sample:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"call fit on this {type(self).__name__} first.")
        if self.learner_ is not None:
            X = self.learner_.predict_proba(X)  # It checks the columns itself.
        elif hasattr(self, "feature_names_in_"):
            X = as_fitted(X, self.feature_names_in_.tolist(), self.classes_)
        scores = check_scores(X, self.classes_)
        weights = check_weights(sample_weight, len(scores))
        if sample_weight is not None and not weights.all():
            scores, weights = scores[weights > 0], weights[weights > 0]
        if weight_kind == "count":
            return Sample(scores, weights, weights)
        exposure = weight_kind == "exposure" and sample_weight is not None
        return Sample(scores, weights, weights**2, exposure)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")


def load_quantifier(path: str | Path) -> Quantifier:
    """Read what `save_quantifier` wrote. It is a pickle, so load only files that you trust."""
    import joblib

    quantifier = joblib.load(path)
    if not isinstance(quantifier, Quantifier):
        raise UserError(f"{path} holds a {type(quantifier).__name__}, not a quantifier.")
    return quantifier
