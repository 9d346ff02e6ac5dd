"""The demo's phishing classifier, and traffic whose true rate follows a script."""

from dataclasses import dataclass
from importlib.resources import files
from typing import ClassVar

import numpy as np
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from monitor.quantifiers.sample import Array

HOUR = 3_600
CYCLE = 48 * HOUR  # The script repeats with this period, and the first start backfills one cycle.
# Late in the cycle, so that the alerts have learnt the usual rate before it begins.
CAMPAIGN = (33 * HOUR, 39 * HOUR)

# The rest of the script is invented, to make a campaign that is plain to see in one region.
_EVENTS_PER_SECOND = 2
_REFERENCE_ROWS = 6_000
_REGIONS = np.array(["eu", "us", "apac"])
_REGION_SHARES = np.array([0.4, 0.4, 0.2])
_USUAL_RATE = 0.03
_CAMPAIGN_RATES = np.array([0.35, 0.10, 0.03])
_RAMP = HOUR // 2


def event_times(seconds: Array) -> pl.Series:
    return pl.from_epoch(pl.Series(seconds), time_unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True, slots=True)
class Traffic:
    """Draws a reference and events from a trained model's scores, as the script says."""

    classes: ClassVar = ("legitimate", "phishing")
    backfill: ClassVar = CYCLE

    scores: tuple[Array, Array]
    """The model's scores of the pages that it was not trained on, by true class."""
    origin: int  # When the script begins.

    @classmethod
    def train(cls, origin: int) -> "Traffic":
        pages = pl.read_csv((files("river") / "datasets/phishing.csv.gz").read_bytes()).to_numpy()
        features, labels = pages[:, :-1], pages[:, -1].astype(int)
        known, unseen, known_labels, truth = train_test_split(
            features, labels, train_size=0.3, stratify=labels, random_state=0
        )
        scores = LogisticRegression().fit(known, known_labels).predict_proba(unseen)[:, 1].round(5)
        return cls((scores[truth == 0], scores[truth == 1]), origin)

    def reference(self) -> pl.DataFrame:
        labels = np.arange(_REFERENCE_ROWS) % 2
        scores = self._draw(labels, np.random.default_rng(0))
        return pl.DataFrame({"label": np.array(self.classes)[labels], "score": scores})

    def events(self, first: int, stop: int) -> pl.DataFrame:
        """The events of the seconds in [first, stop)."""
        rng = np.random.default_rng(first - self.origin + 1)
        serials = np.arange(first * _EVENTS_PER_SECOND, stop * _EVENTS_PER_SECOND)
        seconds = serials // _EVENTS_PER_SECOND
        regions = rng.choice(len(_REGIONS), len(serials), p=_REGION_SHARES)
        rates = self._rates(seconds)[np.arange(len(serials)), regions]
        return pl.DataFrame(
            {
                "ts": event_times(seconds),
                "id": "page-" + pl.Series(serials).cast(pl.String),
                "score": self._draw(rng.random(len(serials)) < rates, rng),
                "region": _REGIONS[regions],
            }
        )

    def scripted_rate(self, first: int, stop: int) -> float:
        """The share of phishing over all regions that generated these seconds' events."""
        return float((self._rates(np.arange(first, stop)) @ _REGION_SHARES).mean())

    def _rates(self, seconds: Array) -> Array:
        begins, ends = CAMPAIGN
        corners = [begins, begins + _RAMP, ends - _RAMP, ends]
        strength = np.interp((seconds - self.origin) % CYCLE, corners, [0, 1, 1, 0])
        return _USUAL_RATE + strength[:, None] * (_CAMPAIGN_RATES - _USUAL_RATE)

    def _draw(self, labels: Array, rng: np.random.Generator) -> Array:
        legitimate, phishing = (rng.choice(scores, len(labels)) for scores in self.scores)
        return np.where(labels, phishing, legitimate)
