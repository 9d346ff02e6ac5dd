"""The labelled events of some files, in memory and in time order."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from monitor.errors import UserError
from monitor.events.batch import Batch, Categorical, Reject
from monitor.events.decoder import Decoder
from monitor.events.rejects import describe_reject
from monitor.events.schema import EventSchema
from monitor.sources.file.source import read_files
from monitor.sources.file.whole import matching_files

MAX_SCORES = 40_000_000


@dataclass(frozen=True, slots=True)
class LabelledEvents:
    batch: Batch
    unlabelled: int
    rejects: int


def read_labelled(patterns: Sequence[str], schema: EventSchema) -> LabelledEvents:
    decoder, now = Decoder(schema.model_copy(update={"segments": ()})), time.time()
    kept: list[Batch] = []
    events = labelled = rejects = 0
    first_reject: Reject | None = None
    for pattern in _without_overlap(patterns):
        for chunk in read_files(pattern, schema):
            batch = decoder.decode(chunk, now)
            events, rejects = events + len(batch), rejects + batch.rejects.counts.total()
            first_reject = first_reject or next(iter(batch.rejects.examples), None)
            if batch.labels is not None and (batch.labels >= 0).any():
                kept.append(batch.where(batch.labels >= 0))
                labelled += len(kept[-1])
            if labelled * len(schema.classes) > MAX_SCORES:
                limit = MAX_SCORES // len(schema.classes)
                raise UserError(
                    f"a backtest takes at most {limit:,} labelled events: give fewer files"
                )
    if not events and first_reject:
        raise UserError(f"every event was refused. {describe_reject(first_reject)}")
    if not kept:
        raise UserError(
            f"no event in {', '.join(patterns)} has a class in the field {schema.fields.label!r}. "
            "Name the field with --label-field, or use --resample, which needs only the reference"
        )
    joined = _join(kept)
    return LabelledEvents(
        joined.where(np.argsort(joined.times, kind="stable")), events - labelled, rejects
    )


def _without_overlap(patterns: Sequence[str]) -> list[str]:
    """Each file once. A pattern that matches nothing stays, for its error."""
    paths = (matching_files(os.getcwd(), pattern) or [pattern] for pattern in patterns)
    return list(dict.fromkeys(chain.from_iterable(paths)))


def _join(batches: Sequence[Batch]) -> Batch:
    def column(name: str) -> np.ndarray:
        return np.concatenate([getattr(batch, name) for batch in batches])

    parts = None
    if coded := [batch.groups for batch in batches if batch.groups is not None]:
        values = sorted({value for part in coded for value in part.values})
        index = {value: code for code, value in enumerate(values)}
        # The -1 at the end keeps "no value", whose code is -1, as it is.
        codes = [np.array([*map(index.get, part.values), -1])[part.codes] for part in coded]
        parts = Categorical(np.concatenate(codes), values)
    weights = None if batches[0].weights is None else column("weights")
    return Batch(column("times"), column("scores"), weights, groups=parts, labels=column("labels"))
