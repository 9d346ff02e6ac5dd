"""The exported events of audits, as a frame: their order, their labels and their chances.

Besides a candidate's columns, each has `export`, the index of its audit's design, and `place`,
its row in the file.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from monitor.labels.design import AuditDesign, chances
from monitor.labels.randomness import why_not_random
from monitor.quantifiers.sample import Labelled, Sample


def as_export(events: pl.DataFrame, index: int) -> pl.DataFrame:
    """Shuffled, so that the top of the file is a random sample if nobody gets to the end."""
    order = np.random.default_rng(index).permutation(len(events))
    return events.sort("id")[order].with_row_index("place").with_columns(export=pl.lit(index))


def with_export_chances(events: pl.DataFrame, designs: Sequence[AuditDesign]) -> pl.DataFrame:
    """Set `probability` to each event's chance of being in the export that has it."""
    return pl.concat(
        own.with_columns(probability=chances(designs[: index + 1], [0.0] * index + [1.0], own))
        for (index,), own in events.partition_by("export", as_dict=True).items()
    )


def with_labels(
    events: pl.DataFrame, labels: Mapping[str, int], designs: Sequence[AuditDesign]
) -> pl.DataFrame:
    """Set these labels, by id, and each labelled event's chance of having got one.

    A new label raises the share of its export that is answered, and so the others' chances.
    """
    given = pl.Series([labels.get(each) for each in events["id"].to_list()], dtype=pl.Int64)
    events = events.with_columns(label=pl.coalesce(given, "label"))
    exports, labelled = events["export"].to_numpy(), events["label"].is_not_null().to_numpy()
    responses = np.bincount(exports, labelled) / np.bincount(exports)
    probabilities = pl.Series(chances(designs, responses.tolist(), events))
    return events.with_columns(probability=pl.when(pl.col("label") >= 0).then(probabilities))


def response_warning(events: pl.DataFrame, classes: Sequence[str]) -> str | None:
    """A warning if the events with a label are not a random share of these exported ones."""
    filled = events.filter(pl.col("label").is_not_null())
    every, ones = np.ones(len(events)), np.ones(len(filled))
    reason = why_not_random(
        Sample(events["scores"].to_numpy(), every, every),
        Labelled(filled["scores"].to_numpy(), filled["label"].to_numpy(), ones, ones),
        classes,
    )
    return reason and (
        f"the rows with a label do not look like a random share of the export: {reason}. "
        "Fill the file in from the top, without sorting it or skipping the hard ones"
    )
