"""`anchored` on real streams, beside the labels alone and prediction-powered inference.

python -m benchmarks.anchored --data DIR, where DIR/streams/*/ hold reference.csv and events.csv.gz.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.real_streams import FEWEST_EVENTS, STREAMS, read, sample_of, tumbling
from monitor.quantifiers import Anchored
from monitor.quantifiers.bins import predicted_shares
from monitor.quantifiers.sample import Labelled, as_matrix

SHARES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
SEEDS = 5


def follow(quantifier, windows, share, seed, peer=None):
    """One row for each window that is large enough: every method's error, and the interval's."""
    rng, classes = np.random.default_rng(seed), len(quantifier.classes_)
    spans, alone = [], quantifier.prior_
    for scores, labels in windows:
        drawn = rng.random(len(labels)) < share
        ones = np.ones(drawn.sum())
        span = Labelled(scores[drawn], labels[drawn], ones, ones, sample_of(scores))
        spans.insert(0, span if drawn.any() else None)
        if drawn.any():  # a window without labels keeps the last answer
            alone = np.bincount(labels[drawn], minlength=classes) / drawn.sum()
        if len(labels) < FEWEST_EVENTS:
            continue
        truth = np.bincount(labels, minlength=classes) / len(labels)
        estimate = quantifier.estimate_labelled(sample_of(scores), spans, 0.95)
        answers = {
            "anchored": estimate.prevalence,
            "alone": alone,
            "auto": quantifier.predict(scores),
            "naive": predicted_shares(scores, np.ones(len(scores))),
        }
        if peer:
            answers["ppi"] = peer(scores, labels, drawn) if drawn.sum() > 1 else alone
        yield {name: 100 * np.abs(answer - truth).mean() for name, answer in answers.items()} | {
            "held": 100 * ((estimate.lower <= truth) & (truth <= estimate.upper)).mean(),
            "width": 100 * (estimate.upper - estimate.lower).mean(),
        }


def prediction_powered(scores, labels, drawn):
    """PPI++ with its own power tuning, one class at a time."""
    from ppi_py import ppi_mean_pointestimate

    return np.clip(
        [
            ppi_mean_pointestimate((labels[drawn] == c) * 1.0, column[drawn], column[~drawn])[0]
            for c, column in enumerate(scores.T)
        ],
        0,
        1,
    )


def simulated(rng, rates, size, distortion):
    """Windows under pure label shift."""
    for rate in rates:
        labels = (rng.random(size) < rate).astype(int)
        evidence = 2 * rng.normal(2 * labels - 1.0)
        yield as_matrix(expit(distortion(evidence))), labels


def label_shift_rows():
    shapes = {"calibrated": lambda x: x, "distorted": lambda x: np.sinh(x / 2) - 1}
    paths = {
        "jumping": lambda rng: rng.uniform(0.05, 0.95, 30),
        "wandering": lambda rng: expit(-1.5 + rng.normal(0, 0.2, 30).cumsum()),
        "rare": lambda rng: expit(-4.5 + rng.normal(0, 0.5, 30)),
    }
    for size in (300, 5000):
        for shape, distortion in shapes.items():
            for path, rates in paths.items():
                for seed in range(SEEDS):
                    rng = np.random.default_rng([seed, 1])
                    quantifier = Anchored().fit(*next(simulated(rng, [0.5], 4000, distortion)))
                    windows = simulated(rng, rates(rng), size, distortion)
                    for row in follow(quantifier, windows, 0.05, seed):
                        yield {"events": size, "scores": shape, "rate": path} | row


def stream_rows(data, shares, peer):
    for name, (classes, hours) in STREAMS.items():
        folder = data / "streams" / name
        quantifier = Anchored().fit(*read(folder / "reference.csv", classes)[1:])
        windows = tumbling(folder / "events.csv.gz", classes, hours)
        for share in shares:
            for seed in range(SEEDS):
                for row in follow(quantifier, windows, share, seed, peer):
                    yield {"stream": name, "labelled": 100 * share} | row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="5%% labelled only, and no peer")
    options = parser.parse_args()
    shares, peer = ((0.05,), None) if options.quick else (SHARES, prediction_powered)
    with pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        float_precision=2,
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_width_chars=200,
    ):
        print("Mean absolute error in points; how often the 95% interval held, and its width")
        streams = pl.DataFrame(stream_rows(options.data, shares, peer))
        print(streams.group_by("stream", "labelled", maintain_order=True).mean())
        print("\nUnder pure label shift, with 5% labelled")
        shifts = pl.DataFrame(label_shift_rows()).group_by(
            "events", "scores", "rate", maintain_order=True
        )
        print(shifts.mean().with_columns(ratio=pl.col("anchored") / pl.col("auto")))


if __name__ == "__main__":
    main()
