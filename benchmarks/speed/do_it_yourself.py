"""What a user would write: json.loads, a deque for each segment, and QuaPy's EMQ for each window.

python -m benchmarks.speed.do_it_yourself REFERENCE EVENTS prints how many windows it estimated.
"""

import csv
import json
import sys
from collections import defaultdict, deque
from datetime import datetime

import numpy as np

from benchmarks.peers import QUAPY, Scores

SIZE, STEP = 3600, 300


def main(reference, events):
    with open(reference) as file:
        rows = list(csv.DictReader(file))
    scores = np.array([float(row["score"]) for row in rows])
    quantifier = QUAPY["emq"](Scores())
    quantifier.fit(
        np.column_stack([1 - scores, scores]), np.array([r["label"] == "c1" for r in rows]) * 1
    )
    windows, estimates, end = defaultdict(deque), [], None

    def estimate():
        for window in windows.values():
            while window and window[0][0] < end - SIZE:
                window.popleft()
            recent = np.array([score for _, score in window])
            estimates.append(quantifier.predict(np.column_stack([1 - recent, recent])))

    with open(events) as file:
        for line in file:
            event = json.loads(line)
            time = datetime.fromisoformat(event["ts"]).timestamp()
            end = end or (time // STEP + 1) * STEP
            while time >= end:
                estimate()
                end += STEP
            entry = time, event["score"]
            windows["all"].append(entry)
            windows[event["region"]].append(entry)
    estimate()
    print(len(estimates))


if __name__ == "__main__":
    main(*sys.argv[1:])
