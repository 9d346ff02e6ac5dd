"""Assessed windows as the rows of the history."""

from collections.abc import Iterator, Mapping
from typing import Any

from monitor.engine.assessor import window_rows
from monitor.estimation.assessment import Assessment
from monitor.frames.reading import FrameInputs
from monitor.frames.results import Row
from monitor.quantifiers.sample import FIT_FAILS_BELOW


def history_rows(
    inputs: FrameInputs, place: int, window: Mapping[str, Any], assessment: Assessment
) -> Iterator[Row]:
    """`window` has the columns that an assessment lacks. `place` is one in `schema.by_class()`."""
    reference, is_one_class = inputs.references[place], inputs.schema.multi_label
    for row in window_rows(window, assessment, reference.names):
        if row["class_index"] or not is_one_class:
            yield row | {
                "class": reference.settings.classes[row["class_index"]],
                "fit_failed": assessment.fit and bool(assessment.fit.pvalue < FIT_FAILS_BELOW),
                "note": inputs.with_rejects(row["note"], row["segment"]),
            }
