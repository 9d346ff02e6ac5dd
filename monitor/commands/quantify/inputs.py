"""A fitted reference and a reader of events, from a few keys of `[[monitor]]`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from monitor.commands.grouping import fit_references
from monitor.commands.options import schema_from_options, state_codes
from monitor.commands.quantify.repeats import RepeatSearch
from monitor.commands.reading import EventSource, ReadCounts, read_batches
from monitor.commands.unused_labels import LabelSearch
from monitor.estimation.recipe import QuantifierSettings
from monitor.events.batch import Batch
from monitor.events.fields.labels import truth_of
from monitor.events.form_watch import FormWatch
from monitor.events.formats.frames import Table
from monitor.events.reference import read_references
from monitor.progress import Progress
from monitor.rates import percent
from monitor.sources.file.whole import matching_files

# Refused records can move a rate by as much as their share, and this much is worth a warning.
_MANY_REJECTS = 0.05


class Inputs:
    """The reference is read and fitted on creation. The events can be read once."""

    def __init__(
        self,
        events: Sequence[EventSource],
        reference: Table,
        quantifiers: Sequence[QuantifierSettings],
        confidence: float,
        keys: Mapping[str, Any],
        error_rates: Mapping[str, float] | None = None,
    ) -> None:
        self._events, self._classes_given = events, keys.get("classes") is not None
        self.schema = schema = schema_from_options(reference, keys)
        self.reference_is_events = _is_among(reference, events)
        """Whether the reference is the labelled rows of the events."""
        self.tables = read_references(reference, schema, self.reference_is_events)
        self.references = fit_references(
            schema, self.tables, quantifiers, confidence, str(reference), error_rates
        )
        """One for each of `schema.by_class()`, as `tables` are."""
        self.counts = ReadCounts()
        self._search = LabelSearch(schema) if self.references[0].settings.label_users else None
        self._watch = FormWatch(schema, self.tables[0].scores, self.tables[0].labels)
        self._repeats = RepeatSearch()

    def batches(self, progress: Progress, timed: bool = False) -> Iterator[Batch]:
        for batch in read_batches(
            self._events, self.schema, self.counts, progress, timed, self._search, self._watch
        ):
            self._repeats.look_at(batch)
            yield batch

    @property
    def positive_class(self) -> str | None:
        """Of two, the one that is true, that 1 stands for, or that a single score is for.

        None if those disagree. The order of classes, columns or keys is no sign of what is meant.
        """
        classes, table = self.schema.classes, self.tables[0]
        if self.schema.multi_label or len(classes) > 2:
            return None
        meant = {name for name in classes if truth_of(name) == 1}
        if table.has_one_score or table.codes:
            meant.add(classes[1])
        return meant.pop() if len(meant) == 1 else None

    @property
    def unused_labels(self) -> str | None:
        """A field of the events that seems to hold true classes, and was not read."""
        # Labels that are the reference are in use.
        return self._search.found if self._search and not self.reference_is_events else None

    def remarks(self) -> list[str]:
        """How the events were read. Raises UserError if that was a guess."""
        remarks = []
        has_one_score = self.tables[0].has_one_score or self._watch.saw_one_score
        if has_one_score and len(self.schema.classes) == 2 and not self._classes_given:
            second = self.schema.classes[1]
            remarks.append(f"A single score is read as the probability of {second!r}.")
        remarks += state_codes(self.tables[0], self._watch, self._classes_given)
        remarks += [*self._about_records(), *self._repeats.remarks()]
        return remarks + ([f"Warning: {self._watch.warning}."] if self._watch.warning else [])

    def _about_records(self) -> Iterator[str]:
        counts = self.counts
        yield from counts.about_selection()
        if share := counts.rejects.total() / counts.records:
            reasons = ", ".join(f"{count:,} {why}" for why, count in counts.rejects.most_common())
            refused = f"{percent(share)} of the records were refused ({reasons})."
            warning = " The estimate is for the others only, which may not be like them."
            yield refused + warning if share >= _MANY_REJECTS else refused
            yield f"The first: {counts.first_reject}"


def _is_among(reference: Table, events: Sequence[EventSource]) -> bool:
    if not isinstance(reference, str | Path):
        return any(each is reference for each in events)
    patterns = [os.fspath(each) for each in events if isinstance(each, str | Path)]
    paths = (path for pattern in patterns for path in matching_files(os.getcwd(), pattern))
    return os.path.exists(reference) and any(os.path.samefile(reference, path) for path in paths)
