"""Table 2 of Castaño, Alonso, González and del Coz (AAAI 2023), ours beside the published.

    python -m benchmarks.paper_table

Classes are N(−1, 1) and N(+1, 1), the classifier is logistic regression with C = 1, and the
reference's scores come from 50-fold cross-validation. Each of 40 references of n rows a class
meets 50 bags of m events, at rates drawn uniformly from [0.05, 0.95].

A row's mean rests on only 40 references, so the paper's figures and ours both have a sampling
error. It is printed for every cell that is more than 10% apart.
"""

import argparse

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from threadpoolctl import threadpool_limits

from monitor.quantifiers import AC, PAC, SORD, CDFy, HDy, QUANTy

METHODS = [AC, HDy, PAC, QUANTy, SORD, CDFy]
SIZES = [50, 100, 500, 1000, 2000]
BAGS = 50
PAPER_REFERENCES = 40
# Five blocks by m, each of five rows by n.
PUBLISHED = """
.0718 .0623 .0622 .0606 .0614 .0612
.0686 .0567 .0568 .0570 .0575 .0577
.0622 .0520 .0532 .0527 .0534 .0535
.0602 .0493 .0502 .0496 .0507 .0507
.0607 .0496 .0505 .0497 .0506 .0506
.0655 .0497 .0539 .0524 .0538 .0537
.0565 .0462 .0499 .0483 .0495 .0497
.0467 .0369 .0385 .0381 .0390 .0391
.0429 .0340 .0359 .0352 .0360 .0360
.0431 .0349 .0360 .0358 .0364 .0365
.0530 .0421 .0458 .0428 .0441 .0441
.0412 .0357 .0362 .0356 .0356 .0356
.0226 .0177 .0194 .0186 .0190 .0190
.0219 .0183 .0192 .0188 .0191 .0191
.0208 .0161 .0171 .0169 .0172 .0173
.0540 .0394 .0437 .0422 .0431 .0431
.0333 .0271 .0281 .0272 .0276 .0276
.0209 .0166 .0188 .0178 .0182 .0183
.0172 .0138 .0150 .0144 .0148 .0148
.0156 .0124 .0134 .0129 .0133 .0133
.0475 .0378 .0383 .0366 .0367 .0368
.0311 .0258 .0283 .0272 .0277 .0278
.0179 .0133 .0151 .0146 .0145 .0145
.0138 .0110 .0121 .0117 .0119 .0119
.0125 .0098 .0106 .0105 .0106 .0106
"""


def draw(random: np.random.Generator, negatives: int, positives: int):
    labels = np.repeat([0, 1], [negatives, positives])
    return random.normal(2.0 * labels - 1)[:, None], labels


def errors_of_one_reference(random: np.random.Generator, n: int) -> np.ndarray:
    """(m, method): the mean absolute error over the bags."""
    X, y = draw(random, n, n)
    model = LogisticRegression(C=1).fit(X, y)
    scores = cross_val_predict(model, X, y, cv=StratifiedKFold(50), method="predict_proba")
    quantifiers = [method().fit(scores, y) for method in METHODS]
    errors = np.zeros((len(SIZES), len(METHODS)))
    for row, m in zip(errors, SIZES, strict=True):
        for positives in np.rint(random.uniform(0.05, 0.95, BAGS) * m).astype(int):
            bag = model.predict_proba(draw(random, m - positives, positives)[0])
            row += [abs(q.predict(bag)[1] - positives / m) / BAGS for q in quantifiers]
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--references", type=int, default=PAPER_REFERENCES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    runs = np.array(
        [[errors_of_one_reference(random, n) for _ in range(options.references)] for n in SIZES]
    ).transpose(1, 2, 0, 3)  # (reference, m, n, method)
    ours = runs.mean(axis=0)
    published = np.array(PUBLISHED.split(), dtype=float).reshape(ours.shape)
    noise = runs.std(axis=0, ddof=1) * np.sqrt(1 / options.references + 1 / PAPER_REFERENCES)
    apart = np.abs(ours / published - 1) > 0.1

    print("| m | n |", " | ".join(method.__name__ for method in METHODS), "|")
    print("|--:|--:|" + "---|" * len(METHODS))
    for row in np.ndindex(ours.shape[:2]):
        cells = [
            f"{mine:.4f} / {theirs:.4f}{' †' * int(far)}".replace("0.", ".")
            for mine, theirs, far in zip(ours[row], published[row], apart[row], strict=True)
        ]
        print(f"| {SIZES[row[0]]} | {SIZES[row[1]]} |", " | ".join(cells), "|")
    print(f"\nOurs / published. Mean ratio {np.mean(ours / published):.3f}.")
    print(f"† {apart.sum()} of {apart.size} cells are more than 10% apart:")
    for cell in zip(*np.nonzero(apart), strict=True):
        print(
            f"  m={SIZES[cell[0]]} n={SIZES[cell[1]]} {METHODS[cell[2]].__name__}: "
            f"{ours[cell] / published[cell] - 1:+.0%}, "
            f"{abs(ours[cell] - published[cell]) / noise[cell]:.1f} standard errors"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
