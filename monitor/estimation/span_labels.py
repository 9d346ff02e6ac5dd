"""The labels of one span of time, from both places that they come from."""

from collections.abc import Mapping
from dataclasses import replace

from monitor.quantifiers.sample import Labelled, Sample
from monitor.windows.pane import join_labelled

SpanLabels = Mapping[str, Labelled]
"""The labels of one segment over one window length, by reference group."""


def span_labels(
    on_events: SpanLabels, imported: SpanLabels, populations: Mapping[str, Sample]
) -> SpanLabels:
    """Both kinds of label as one set, with all the span's events as its population."""
    labels = {**on_events, **imported}
    for group in on_events.keys() & imported.keys():
        labels[group] = _pooled(on_events[group], imported[group])
    return {g: replace(own, population=populations.get(g)) for g, own in labels.items()}


def _pooled(*sets: Labelled) -> Labelled:
    """Each set stands for all the events, so together each takes a share by its size."""
    count = sum(each.counts.sum() for each in sets)
    weight = max(each.weights.sum() for each in sets)
    scales = [(each, weight * each.counts.sum() / count / each.weights.sum()) for each in sets]
    return join_labelled([replace(each, weights=each.weights * scale) for each, scale in scales])
