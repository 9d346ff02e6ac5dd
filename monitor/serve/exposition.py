"""Prometheus's text format. An unknown value has no sample: it is never 0."""

import math
from collections.abc import Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

_Value = tuple[str, float | None, str]  # A metric's name after `prevmon_`, value and help.


class Exposition(Collector):
    """Gathers samples into metric families. A name that ends in `_total` is a counter."""

    def __init__(self) -> None:
        self._families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}

    def add(self, labels: Mapping[str, str | None], *values: _Value) -> None:
        # A None or a lone surrogate would fail the whole scrape.
        texts = {k: (v or "").encode(errors="backslashreplace").decode() for k, v in labels.items()}
        for name, value, help_text in values:
            if value is None or not math.isfinite(value):
                continue
            if name not in self._families:
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                self._families[name] = kind(f"prevmon_{name}", help_text)
            # Not `add_metric`, which gives all the same labels: only some monitors need `class`.
            self._families[name].add_sample(f"prevmon_{name}", texts, value)

    def collect(self) -> list[Metric]:
        return list(self._families.values())
