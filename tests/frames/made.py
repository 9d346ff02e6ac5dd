"""Frames to estimate, and the calls' warnings."""

import warnings

import numpy as np
import polars as pl

import monitor
from testkit.project import START, draw_scores

CLASSES = ["ham", "spam"]


def two_classes(rows=600, rate=0.3, seconds=3 * 3600, seed=0):
    rng = np.random.default_rng(seed)
    is_spam = rng.random(rows) < rate
    return pl.DataFrame(
        {
            "ts": (START + np.arange(rows) * seconds // rows) * 1_000_000,
            "score": draw_scores(is_spam, rng),
            "label": np.array(CLASSES)[is_spam.astype(int)],
            "region": rng.choice(["eu", "us"], rows),
        }
    ).with_columns(pl.col("ts").cast(pl.Datetime("us", "UTC")))


def many_classes(rows, seed):
    """The true classes 0 to 2, and a probability for each."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=rows)
    odds = np.exp(2 * rng.normal(2 * np.eye(3)[labels]))
    return labels, odds / odds.sum(axis=1, keepdims=True)


EVENTS = two_classes().drop("label")
REFERENCE = two_classes(400, 0.5, seed=1).select("score", "label")


def remarked(function, *arguments, **keywords):
    """The result, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*arguments, **keywords)
    assert {each.category for each in caught} <= {monitor.EstimateWarning}
    assert {each.filename for each in caught} <= {__file__}
    return result, "\n".join(str(each.message) for each in caught)


def estimate(events=EVENTS, reference=REFERENCE, **keywords):
    """With a quick quantifier, as a Polars frame, and with warnings passed over."""
    keywords = {"quantifiers": "pac", "kind": "polars", **keywords}
    return remarked(monitor.estimate, events, reference, **keywords)[0]
