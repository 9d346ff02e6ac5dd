"""The three kinds of weight on events, told apart in plain words for `init` and `check`."""

import re

from monitor.advice import Setting
from monitor.events.choices import WEIGHT_MEANINGS, WeightKind
from monitor.events.columns import name_key
from monitor.quantifiers.sample import Array

WEIGHT_NAMES = (
    *("weight", "sample_weight", "sampling_weight", "count", "n"),
    *("impressions", "views", "exposure", "exposures", "plays"),
    *("impression_count", "view_count", "num_views", "n_views", "pageviews", "page_views"),
)
_VIEWS_LIKE = re.compile(r"impression|exposure|(?<!re)view|(?<!dis)plays")


def is_named_like_views(field: str) -> bool:
    """Whether a field's name says that it is how often an item was seen."""
    return _VIEWS_LIKE.search(name_key(field)) is not None


def likeliest_kind(field: str, weights: Array) -> WeightKind:
    """A guess from the field's name and values, for the user to confirm."""
    if is_named_like_views(field):
        return "exposure"
    return "sampling" if "weight" in name_key(field) or (weights % 1 > 0).any() else "count"


def describe_weights(field: str, kind: WeightKind, weights: Array | None) -> str:
    """What this kind means, what a sample's weights are then worth, and when another is right."""
    text = f'{field!r} is read as "{kind}": {WEIGHT_MEANINGS[kind]}'
    if weights is not None:
        total = weights.sum()
        worth = total if kind == "count" else total**2 / (weights @ weights)
        text += (
            f". The sample's {len(weights):,} records add up to {total:,.0f}, and are as "
            f"informative as {worth:,.0f} separate events"
        )
    others = (f'"{name}" if {meaning}' for name, meaning in WEIGHT_MEANINGS.items() if name != kind)
    return f"{text}. {Setting.WEIGHT_KIND} should be {', or '.join(others)}"
