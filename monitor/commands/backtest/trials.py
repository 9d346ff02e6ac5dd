"""Windows whose true shares are known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.reference_rows import ReferenceRows
from monitor.estimation.span_labels import SpanLabels
from monitor.events.batch import Batch, Categorical
from monitor.events.schema import EventSchema
from monitor.quantifiers.sample import LABELLED_SPANS, Array
from monitor.times import MICROSECONDS, format_duration
from monitor.windows.accumulator import PaneAccumulator
from monitor.windows.pane import Pane

INSTANTS = 120
SPLITS, BAGS = 6, 20
_FEWEST_CLASS_ROWS = 8
_FOREVER = 10**12
# Not a seed that simulated events are likely to share: that would tie our draws to their classes.
_SEED = 0x9E3779B97F4A7C15


@dataclass(frozen=True, slots=True)
class Trial:
    window: str
    recipe: FittedReference
    pane: Pane
    truth: Array
    latest_truth: Array | None = None
    """The true shares in the shortest window that ends at the same time."""
    blocks: Sequence[SpanLabels] = ()


def stream_trials(
    events: Batch,
    schema: EventSchema,
    recipe: FittedReference,
    sizes: Sequence[int],
    label_share: float,
) -> Iterator[Trial]:
    """Windows of each size that end at the same instants. `events` are labelled and in order."""
    classes, shortest = len(schema.classes), min(sizes)
    labels = np.asarray(events.labels)
    shown = np.random.default_rng(_SEED).random(len(events)) < label_share
    masked = replace(events, labels=np.where(shown, labels, -1))

    def rows(end: int, size: int) -> slice:
        return slice(*events.times.searchsorted([(end - size) * MICROSECONDS, end * MICROSECONDS]))

    def truth(span: slice) -> Array:
        weights = None if events.weights is None else events.weights[span]
        totals = np.bincount(labels[span], weights, classes)
        return totals / totals.sum()

    def pane(span: slice) -> Pane:
        return _pane(masked.where(span), schema.weight_kind, classes)

    @lru_cache(maxsize=4 * INSTANTS)
    def block(end: int, size: int) -> SpanLabels:
        span = rows(end, size)
        if not shown[span].any():
            return {}
        merged = pane(span)
        means = merged.means()
        return {p: replace(rows, population=means[p]) for p, rows in merged.labelled().items()}

    slots, counts = np.unique(events.times // (shortest * MICROSECONDS), return_counts=True)
    ends = (slots[counts >= recipe.settings.min_events] + 1) * shortest
    if not len(ends):
        raise UserError(
            f"no window of {format_duration(shortest)} has {recipe.settings.min_events} labelled "
            "events: give longer ones with --window"
        )
    ends = np.unique(ends[np.linspace(0, len(ends) - 1, INSTANTS).round().astype(int)])
    for size in sizes:
        for end in ends.tolist():
            ages = range(LABELLED_SPANS if recipe.label_users else 0)
            span = rows(end, size)
            blocks = [block(end - age * size, size) for age in ages]
            latest = truth(rows(end, shortest))
            yield Trial(format_duration(size), recipe, pane(span), truth(span), latest, blocks)


def resampled_trials(
    reference: ReferenceRows, fit: Callable[[ReferenceRows], FittedReference], sizes: Sequence[int]
) -> Iterator[Trial]:
    """Fit on half of the reference, and draw windows at other rates from the other half."""
    classes, rng = reference.scores.shape[1], np.random.default_rng(_SEED)
    totals = np.bincount(reference.labels, minlength=classes)
    if totals.min() < _FEWEST_CLASS_ROWS:
        raise UserError(
            f"a backtest halves the reference, so it needs {_FEWEST_CLASS_ROWS} rows of each class"
        )
    values, codes = np.unique(reference.groups, return_inverse=True)
    strata = codes * classes + reference.labels
    for _ in range(SPLITS):
        order = np.lexsort((rng.random(len(strata)), strata))
        fitting, held = np.sort(order[::2]), order[1::2]
        recipe = fit(reference.where(fitting))
        pools = [held[reference.labels[held] == label] for label in range(classes)]
        for bag in range(BAGS):
            # Half of the windows are anywhere, and half near the reference's own rates.
            rate = (
                rng.exponential(size=classes) if bag % 2 else totals * rng.lognormal(size=classes)
            )
            for size in sizes:
                counts = rng.multinomial(size, rate / np.sum(rate))
                drawn = [_draw(pool, count, rng) for pool, count in zip(pools, counts, strict=True)]
                # A row drawn twice is no second event. As a sampling weight it widens the interval.
                rows, repeats = np.unique(np.concatenate(drawn), return_counts=True)
                scores = reference.scores[rows]
                batch = Batch(
                    times=np.arange(len(rows)),
                    scores=scores[:, 1] if classes == 2 else scores,
                    weights=repeats.astype(float),
                    groups=Categorical(codes[rows], values.tolist()),
                )
                pane = _pane(batch, "sampling", classes)
                yield Trial(f"{size:,} events", recipe, pane, counts / size)


def _draw(pool: Array, count: int, rng: np.random.Generator) -> Array:
    """Repeats a row only once the pool is used up."""
    return np.resize(rng.permutation(pool), count)


def _pane(batch: Batch, weight_kind: str | None, classes: int) -> Pane:
    accumulator = PaneAccumulator(_FOREVER, weight_kind, classes)
    accumulator.add(batch, {}, () if batch.groups is None else batch.groups.values)
    (pane,) = accumulator.panes().values()
    return pane
