"""The demo's drifting classifier, which looks for threes among handwritten digits."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import polars as pl
from scipy.ndimage import zoom
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from monitor.commands.demo.traffic import HOUR, event_times
from monitor.quantifiers.sample import Array

# The script is invented: the share of threes never moves, and only the scans change. Its times
# count from the origin.
LABELLED = (7 * HOUR, 10 * HOUR)  # The newest hours of the backfill are left to the user.
_FADING = (3 * HOUR, 5 * HOUR)  # The scans stay faint from then on.
_DIGIT = 3
_INK = (1.0, 0.9, 0.8, 0.7, 0.6)  # The steps of the fading, as shares of the first darkness.
_SECONDS_APART = 6
_SEQUENCE = 100_003  # Events before the order of the scans repeats: a week's.
_SHADES = np.array(list(" ░▒▓█"))
_STRETCH = (1.5, 2.5)  # From 8 by 8 pixels to characters, which are taller than wide.
_ID_PREFIX = "scan-"


@dataclass(frozen=True, slots=True)
class Scans:
    """Draws a reference and events from the digits that a model was not trained on."""

    classes: ClassVar = ("other", "three")
    backfill: ClassVar = 12 * HOUR
    rate: ClassVar = 0.25

    truth: Array  # By scan: its class, from the data set's own label.
    scores: Array  # By step of the fading, and scan.
    pictures: pl.Series  # By scan.
    sequence: Array  # The scans in the order of the stream.
    origin: int

    @classmethod
    def train(cls, origin: int) -> "Scans":
        pixels, digits = load_digits(return_X_y=True)
        known, unseen, known_truth, truth = train_test_split(
            pixels / pixels.max(), digits == _DIGIT, train_size=0.3, stratify=digits, random_state=0
        )
        model = LogisticRegression().fit(known, known_truth)
        scores = np.array([model.predict_proba(unseen * ink)[:, 1] for ink in _INK]).round(5)
        chances = np.where(truth, cls.rate / truth.sum(), (1 - cls.rate) / (~truth).sum())
        sequence = np.random.default_rng(0).choice(len(truth), _SEQUENCE, p=chances)
        return cls(truth.astype(int), scores, pl.Series(map(_picture, unseen)), sequence, origin)

    def reference(self) -> pl.DataFrame:
        return pl.DataFrame({"label": np.array(self.classes)[self.truth], "score": self.scores[0]})

    def events(self, first: int, stop: int) -> pl.DataFrame:
        """The events of the seconds in [first, stop)."""
        serials = np.arange(-(-first // _SECONDS_APART), -(-stop // _SECONDS_APART))
        seconds, scans = serials * _SECONDS_APART, self._scans(serials)
        steps = np.interp(seconds - self.origin, _FADING, [0, len(_INK) - 1]).astype(int)
        return pl.DataFrame(
            {
                "ts": event_times(seconds),
                "id": _ID_PREFIX + pl.Series(serials).cast(pl.String),
                "score": self.scores[steps, scans],
                "scan": self.pictures.gather(scans),
            }
        )

    def true_class(self, event_id: str) -> int:
        return int(self.truth[self._scans(np.array(int(event_id.removeprefix(_ID_PREFIX))))])

    def _scans(self, serials: Array) -> Array:
        return self.sequence[(serials - self.origin // _SECONDS_APART) % _SEQUENCE]


def _picture(pixels: Array) -> str:
    """A scan as lines of text, at full darkness: a person can turn up the contrast."""
    darkness = zoom(pixels.reshape(8, 8), _STRETCH, order=1)
    shades = _SHADES[np.rint(darkness * (len(_SHADES) - 1)).astype(int)]
    return "\n".join("".join(line).rstrip() for line in shades.tolist())
