"""Choices that the configuration and the command line share. `--help` imports this module."""

from typing import Literal

ScoreScale = Literal["probability", "percent", "logit", "log_probability"]
WeightKind = Literal["count", "sampling", "exposure"]

WEIGHT_MEANINGS: dict[WeightKind, str] = {
    "count": "a record stands for that many separate events",
    "sampling": "a record is one event, logged one time in that many",
    "exposure": "a record is one item, viewed that many times",
}
