"""Does pooling hide a bad group from a gate, and may one file be both reference and events?

python -m benchmarks.groups [--trials N]
"""

import argparse
from itertools import product

import numpy as np
from scipy.special import expit

from monitor.commands.grouping import fit_references, group_panes, group_sets
from monitor.commands.options import parse_method
from monitor.estimation.event_set import assess_sets
from monitor.events.batch import Batch, Categorical
from monitor.events.reference import Reference
from monitor.events.schema import EventSchema

SCHEMA = EventSchema(classes=("good", "bad"), segments=("system",))
FIRST = "system=0"


def verdicts(truth, random):
    return np.where(random.random(len(truth)) < 0.9, truth, 1 - truth).astype(float)


def scores(truth, random):
    return expit(2.5 * (2.5 * (truth - 0.5) + random.normal(size=len(truth))))


def fitted(judged, truth):
    table = Reference(np.column_stack([1 - judged, judged]), truth)
    return fit_references(SCHEMA, [table], [parse_method("auto")], 0.95, "reference")[0]


def panes_of(reference, systems, judged, labels):
    column = Categorical(systems, [str(each) for each in range(systems.max() + 1)])
    batch = Batch(np.zeros_like(systems), judged, segments={"system": column}, labels=labels)
    return group_panes([batch], SCHEMA, [reference])[0]


def first_estimate(sets):
    estimate = sets[FIRST].assessment.estimates["auto"]
    return estimate.prevalence[1], estimate.lower[1], estimate.upper[1]


def one_bad_group(labels, random):
    """Pooled and alone: the estimate of a group at 15%, and whether it passes a limit of 15%."""
    truth = (random.random(300) < 0.5) * 1
    reference = fitted(verdicts(truth, random), truth)
    systems = np.repeat(np.arange(12), 200)
    truth = (random.random(len(systems)) < np.where(systems == 0, 0.15, 0.05)) * 1
    given = np.where(np.arange(len(truth)) % 200 < labels, truth, -1)
    panes = panes_of(reference, systems, verdicts(truth, random), given)
    both = assess_sets(reference, panes), group_sets(reference, {FIRST: panes[FIRST]})
    return [x for rate, _, upper in map(first_estimate, both) for x in (rate, upper <= 0.15)]


def one_file(judge, groups, random):
    """Without and with the labels on the events: whether the interval holds, and its width."""
    systems = np.arange(3_000) * groups // 3_000
    truth = (random.random(len(systems)) < 0.3) * 1
    judged, labelled = judge(truth, random), np.arange(len(truth)) % 20 == 0
    reference, found = fitted(judged[labelled], truth[labelled]), []
    for labels in (None, np.where(labelled, truth, -1)):
        panes = panes_of(reference, systems, judged, labels)
        _, lower, upper = first_estimate(group_sets(reference, {FIRST: panes[FIRST]}))
        found += [lower <= 0.3 <= upper, upper - lower]
    return found


def show(*names, trials):
    print("|", " | ".join([*map(str, names), *(f"{x:.1%}" for x in np.mean(trials, axis=0))]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials, random = range(parser.parse_args().trials), np.random.default_rng(0)
    print("| Labels a group | Pooled: estimate | passes | Alone: estimate | passes |")
    for labels in (0, 20, 60):
        show(labels, trials=[one_bad_group(labels, random) for _ in trials])
    print("| Judge | Groups | Reference only: holds | width | Labels too: holds | width |")
    for judge, groups in product((verdicts, scores), (1, 2, 5)):
        show(judge.__name__, groups, trials=[one_file(judge, groups, random) for _ in trials])


if __name__ == "__main__":
    main()
