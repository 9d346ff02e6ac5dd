"""Choices that the configuration and the command line share. `--help` imports this module."""

from typing import Literal

ScoreScale = Literal["probability", "percent", "logit", "log_probability"]
WeightKind = Literal["count", "sampling", "exposure"]
