"""How often a comparison names a segment by chance, and how often it finds a planted change.

    python -m benchmarks.findings [--trials N] [--whole] [--only WORD]

By default it draws the segments' score histograms and applies the tests of findings to them. With
--whole it draws events, and runs `compare_sets` on their panes and estimates, which is far slower.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from monitor.reports.comparison import compare_sets
from testkit.comparisons import BinnedStream, Classifier

TRIALS_A_REFERENCE = 20


def lognormal_weights(rng, events):
    return rng.lognormal(0, 1.5, len(events))


@dataclass(frozen=True)
class Case:
    title: str
    segments: int = 1_000
    size: float = 200  # the median segment's events before
    skew: float = 0.0  # the standard deviation of the logarithms of the segments' sizes
    growth: float = 1.0  # of all the traffic
    wander: float = 0.0  # as `skew`, for each segment's own growth
    rate: float = 0.05
    unlike: float = 0.0  # as `skew`, for the segments' rates
    move: Callable = lambda rates: rates
    planted: float | None = None  # the first segment's rate afterwards
    planted_growth: float = 1.0
    classifier: Classifier = field(default_factory=Classifier)
    weigh: Callable | None = None
    labelled: float = 0.0  # only with --whole

    @property
    def is_planted(self):
        return self.planted is not None

    def draw(self, rng):
        """The sizes and the rates, after and before."""
        usual = self.size * rng.lognormal(0, self.skew, self.segments)
        later = usual * self.growth * rng.lognormal(0, self.wander, self.segments)
        before = (self.rate * rng.lognormal(0, self.unlike, self.segments)).clip(0, 0.45)
        after = self.move(before.copy())
        if self.is_planted:
            usual[0], later[0] = self.size, self.size * self.growth * self.planted_growth
            after[0] = self.planted
            before[0] = self.rate if self.planted_growth == 1 else self.planted
        return rng.poisson([later, usual]), np.array([after, before])


BARE = Classifier(bare=True)
RARE = {"rate": 0.001, "classifier": Classifier(separation=6, bare=True)}
CASES = [
    Case("No change: 1,000 segments of 200 events, at 5%"),
    Case("No change: 5 segments of 5,000", segments=5, size=5_000),
    Case("No change: very unequal sizes and rates", size=40, skew=1.5, unlike=1),
    Case("No change: bare verdicts", classifier=BARE, size=40, skew=1.5),
    Case("No change: 0.1%, near-perfect verdicts", skew=1, **RARE),
    Case("No change: 0.1%, as traffic falls from 1,000 to 50", size=1000, growth=0.05, **RARE),
    Case("No change: 5 classes", classifier=Classifier(classes=5), size=100, skew=1),
    Case("No change: heavy-tailed weights", weigh=lognormal_weights, size=60, skew=1),
    Case("No change: shares move, rates are equal", wander=1, size=100, skew=1),
    Case("No change: 20 segments, 10% labelled", segments=20, size=2_000, labelled=0.1),
    Case("Alike: all rise by 5 points", move=lambda r: r + 0.05, skew=1, unlike=1),
    Case("Alike: all double", move=lambda r: r * 2, skew=1, unlike=1),
    Case("Alike: all halve, 20 segments of 20,000", 20, 20_000, move=lambda r: r / 2, unlike=1),
    Case("Planted: 5% to 20% in 200 events", planted=0.2),
    Case("Planted: 5% to 30% in 200 events", planted=0.3),
    Case("Planted: 5% to 10% in 2,000 events", planted=0.1, size=2_000),
    Case("Planted: 0.1% to 2% in 2,000 events", planted=0.02, size=2_000, **RARE),
    Case("Planted: 5% to 30%, as all rise by 5 points", planted=0.3, move=lambda r: r + 0.05),
    Case("Planted: a segment at 30% grows tenfold", planted=0.3, planted_growth=10),
]


def by_histograms(case, rng, trials):
    for trial in range(trials):
        if trial % TRIALS_A_REFERENCE == 0:
            stream = BinnedStream(rng, case.classifier)
        yield set(np.flatnonzero(stream.named(*case.draw(rng), case.weigh)).tolist())


def by_events(case, rng, trials):
    for trial in range(trials):
        if trial % TRIALS_A_REFERENCE == 0:
            reference = case.classifier.fit(rng)
        options = {"weigh": case.weigh, "labelled": case.labelled}
        sides = zip(*case.draw(rng), strict=True)
        sets = [case.classifier.period(rng, reference, *side, **options) for side in sides]
        found = compare_sets(reference, *sets)
        named = " ".join(row["segment"] for row in found.rows if row["finding"])
        if case.title.startswith("No change"):  # Then the sentence may name none either.
            named += f" {found.sentence}"
        yield set(map(int, re.findall(r"region=(\d+)", named)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1_000)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--only", default="", help="the cases with this in their title")
    options = parser.parse_args()
    print("| Case | Names a wrong segment | Finds the planted one |\n|---|--:|--:|")
    for seed, case in enumerate(CASES):
        if options.only not in case.title or (case.labelled and not options.whole):
            continue
        run = by_events if options.whole else by_histograms
        named = list(run(case, np.random.default_rng(seed), options.trials))
        wrong = np.mean([bool(each - {0} if case.is_planted else each) for each in named])
        found = f"{np.mean([0 in each for each in named]):.0%}" if case.is_planted else ""
        print(f"| {case.title} | {wrong:.1%} | {found} |", flush=True)


if __name__ == "__main__":
    main()
