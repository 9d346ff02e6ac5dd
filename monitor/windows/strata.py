"""Over two classes: a score vector's stratum is its predicted class and a band of confidence."""

import numpy as np

from monitor.quantifiers.sample import Array

# About this many strata in all, within these bounds for each class. Part of the stored format.
_STRATA, _FEWEST_BANDS, _MOST_BANDS = 256, 4, 48


def bands(classes: int) -> int:
    """How many strata each predicted class has."""
    return min(max(_STRATA // classes, _FEWEST_BANDS), _MOST_BANDS)


def stratum_of(scores: Array) -> Array:
    """The stratum of each row of (n, classes) scores. A tie goes to the first class."""
    classes = scores.shape[1]
    predicted = scores.argmax(axis=1)
    top = np.take_along_axis(scores, predicted[:, None], axis=1)[:, 0]
    # The fourth root makes the bands narrow near certainty, where a good classifier's scores crowd.
    doubt = np.sqrt(np.sqrt(np.clip((1.0 - top) * (classes / (classes - 1)), 0.0, 1.0)))
    count = bands(classes)
    return predicted * count + np.minimum((doubt * count).astype(np.int64), count - 1)
