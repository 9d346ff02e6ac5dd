"""Stands for an evaluation in docs/quantify.md: simulated answers, and a judge that errs.

python examples/judged_answers.py            # a verdict on each prompt's answers, as JSON Lines
python examples/judged_answers.py reference  # verdicts beside the true labels
"""

import json
import random
import sys

WRONG_ANSWERS = {"current": 0.15, "shorter": 0.14, "cheaper": 0.22}
JUDGE_IS_RIGHT = 0.92
generator = random.Random(1)


def judged(wrong_share):
    is_wrong = generator.random() < wrong_share
    seems_wrong = is_wrong == (generator.random() < JUDGE_IS_RIGHT)
    return ["wrong" if each else "right" for each in (is_wrong, seems_wrong)]


if sys.argv[1:] == ["reference"]:
    for _ in range(200):
        label, verdict = judged(0.5)
        print(json.dumps({"verdict": verdict, "label": label}))
else:
    for prompt, wrong_share in WRONG_ANSWERS.items():
        for _ in range(2_000):
            print(json.dumps({"prompt": prompt, "verdict": judged(wrong_share)[1]}))
