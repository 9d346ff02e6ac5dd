"""Training a quantifier's `learner`, and scoring the reference with it."""

import inspect
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline

from monitor.errors import UserError
from monitor.quantifiers.diagnosis import MIN_ROWS
from monitor.quantifiers.sample import Array

_FOLDS = 5  # scikit-learn's own default


def train(
    learner: Any, X: Any, y: Array, weights: Array | None, cv: Any
) -> tuple[Any, Array, list[str]]:
    """The learner trained on every row, each row's out-of-sample scores, and any warnings."""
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
    params, warnings = {}, []
    if weights is not None and (name := _weight_parameter(learner)):
        params[name] = weights
    elif weights is not None:
        warnings.append(
            f"the learner {type(learner).__name__} takes no sample_weight, so it was trained "
            "without. The weights still apply to its scores."
        )
    scores = cross_val_predict(learner, X, y, cv=cv, method="predict_proba", params=params)
    return clone(learner).fit(X, y, **params), scores, warnings


def _weight_parameter(learner: Any) -> str | None:
    """The keyword of `learner.fit` that gets weights to its classifier, if any does."""
    if sklearn.get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(learner, Pipeline):
        step, last = learner.steps[-1]
        inner = _weight_parameter(last)
        return inner and f"{step}__{inner}"
    parameters = inspect.signature(learner.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return None
    # A search passes its keywords on to the estimator within.
    wrapped = getattr(learner, "estimator", None)
    return _weight_parameter(wrapped) if isinstance(wrapped, Pipeline) else "sample_weight"
