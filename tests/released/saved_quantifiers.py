"""Fits, saves and questions a quantifier of every class. A release's Python runs it as a script."""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.special import softmax

from monitor import quantifiers

CLASSES = np.array(["ham", "promotion", "spam"])
VARIANTS = {
    "EMQ-bcts": ("EMQ", {"calib_function": "bcts"}),
    "Auto-unshrunk": ("Auto", {"shrink": False}),
    "DistributionMatching-means": (
        "DistributionMatching",
        {"representation": "means", "distance": "l2"},
    ),
}


def answers(quantifier, window):
    """What a fitted quantifier says of a window, through every public call."""
    X, weights = np.array(window["X"]), np.array(window["weights"])
    estimates = {
        "plain": quantifier.estimate(X),
        "sampled": quantifier.estimate(X, weights, confidence=0.8, weight_kind="sampling"),
    }
    if isinstance(quantifier, quantifiers.Anchored):
        y = np.array(window["y"])
        estimates["labelled"] = quantifier.estimate(
            X, labels=[(X[:30], y[:30]), None, (X[30:60], y[30:60])]
        )
    return {
        "class": type(quantifier).__name__,
        "classes": quantifier.classes_.tolist(),
        "warnings": len(quantifier.warnings_),
        "parameters": dict.fromkeys(quantifier.get_params(deep=False)),
        "predict": quantifier.predict(X, weights).tolist(),
    } | {
        name: [e.prevalence.tolist(), e.lower.tolist(), e.upper.tolist()]
        for name, e in estimates.items()
    }


def _cases():
    """A name, an unfitted quantifier, its number of classes, and the form of its input."""
    from sklearn.linear_model import LogisticRegression

    exported = {name: getattr(quantifiers, name) for name in quantifiers.__all__}
    kinds = {
        name: (name, {})
        for name, member in exported.items()
        if isinstance(member, type) and quantifiers.Quantifier in member.__mro__[1:]
    }
    for classes in (2, 3):
        for name, (kind, parameters) in (kinds | VARIANTS).items():
            yield f"{name}-{classes}", exported[kind](**parameters), classes, "scores"
        yield f"Auto-predictions-{classes}", quantifiers.Auto(), classes, "predictions"
    yield "Auto-learner-3", quantifiers.Auto(learner=LogisticRegression()), 3, "features"


def _draw(shares, rows, form):
    random = np.random.default_rng(rows)
    labels = random.choice(len(shares), rows, p=shares)
    features = random.normal(2.0 * np.eye(len(shares))[labels])
    forms = {
        "features": features.round(2),
        "scores": softmax(features, axis=1).round(3),
        "predictions": CLASSES[features.argmax(axis=1)],
    }
    return forms[form], CLASSES[labels]


def save_all(folder):
    """Write each quantifier's file, and return its window and its answers by the file's name."""
    expected = {}
    for name, quantifier, classes, form in _cases():
        quantifier.fit(*_draw(np.ones(classes) / classes, 240, form))
        quantifier.save_quantifier(folder / f"{name}.joblib")
        X, y = _draw((0.8, 0.2) if classes == 2 else (0.6, 0.3, 0.1), 150, form)
        window = {"X": X.tolist(), "y": y.tolist(), "weights": [1.0, 2.0, 3.5] * 50}
        expected[f"{name}.joblib"] = {"window": window, "answers": answers(quantifier, window)}
    return expected


if __name__ == "__main__":
    print(json.dumps(save_all(Path(sys.argv[1]))))
