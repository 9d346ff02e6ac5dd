"""Notice from a stream's records that its scores mean something else than they are read as.

One record cannot show that its score is the winner's confidence, and refusing those that seem to
would bias the rate. So nothing here decides what becomes of a record. Whoever reads the stream
asks before keeping what was read, and stops if there is a refusal.
"""

import threading
from collections.abc import Sequence

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.events.batch import Batch, Chunk, RecordChunk, Reject
from monitor.events.columns import Columns, matching, text_at
from monitor.events.fields.labels import class_indexes, is_code
from monitor.events.fields.score_advice import class_patterns
from monitor.events.fields.scores import ScoreReader, lone_probabilities, only_highest
from monitor.events.form_looks import Looks, has_no_low, is_high, is_sorted
from monitor.events.form_sample import (
    coded_fields,
    has_low_winners,
    highest_given,
    read_fields,
    telling_fields,
)
from monitor.events.formats.thinning import thinned
from monitor.events.joining import scores_by_part
from monitor.events.ranked_scores import numbering_field, ranked_tops, winner_field
from monitor.events.rejects import listed, shown
from monitor.events.schema import CLASS, EventSchema
from monitor.events.score_classes import (
    LEAST_HIGH_SHARE,
    RARE,
    USUAL_PATTERN,
    Confidences,
    ListOrder,
    contradictions,
    holds_lists,
    list_order,
    naming_fields,
    two_sure_values,
)
from monitor.events.verdict_names import is_label, is_truth, may_be_answer, may_hold_probabilities
from monitor.quantifiers.sample import Array

_SAMPLED_RECORDS = 300
FEW_EVENTS = 20
"""This many events that show nothing amiss make a stream known."""
_MANY_EVENTS = 1_000  # Where one class is nearly all, this many do.
# The records that make a form plain. A known stream needs more, since a stop costs more there.
_PLAIN_WINNERS, _PLAIN_IF_KNOWN = 5, 30
_ODD_IF_ALL_HIGH = 50  # This many scores, of which none is low, are worth a warning.


class FormWatch:
    """Samples the chunks that it is shown. It is thread-safe.

    `scores` and `labels` are the reference's. A stream that has long been read is `known`.
    """

    def __init__(
        self, schema: EventSchema, scores: Array, labels: Array, known: bool = False
    ) -> None:
        schema = schema.whole()
        self._schema, self._scores, self._labels, self._known = schema, scores, labels, known
        self.classes, fields = schema.classes, schema.fields
        self._guesses = not (fields.prediction or fields.score_class)
        self._lock = threading.Lock()
        self._looks, self._sampled = Looks(), 0
        self._is_sorted = False
        self._winners: dict[str, Confidences] = {}
        self._contradictions = 0
        self._lists: dict[str, ListOrder] = {}
        """Fields that list the classes. While the scores may be sorted, every record is seen."""
        self.refusal: str | None = None
        """Why the stream must not be read like this. Once set, it stays."""
        self.codes: dict[str, str] = {}
        """For each field whose 0 and 1 name the classes by position, how they are read."""
        self.saw_one_score = False
        """Whether some record has a lone number, which names no class."""
        self.warning: str | None = None
        self.fixes: dict[Setting, str | int] = {}
        """The settings that would most likely mend the refusal and the warning."""

    @property
    def doubt(self) -> str | None:
        """The refusal that a few more events would confirm or rule out, at a stream's start."""
        with self._lock:
            field = None if self._known or self._sampled >= FEW_EVENTS else self._suspect(1)
        return field and f"too few events have come to be sure, but {self._about_winners(field)}"

    def conclude(self) -> str | None:
        """The refusal, for when no more events can be waited for.

        A doubt that rests on one record becomes a warning: that may be a false positive.
        """
        doubt = self.doubt
        with self._lock:
            if doubt and not self._suspect(2):
                self.warning, doubt = doubt, None
        return self.refusal or doubt

    def look_at(self, chunk: Chunk, batch: Batch) -> None:
        """`batch` is what the chunk was decoded to. Most chunks are passed over."""
        if isinstance(chunk, Reject):
            return
        # File by file, or one whose scores mean something else would be lost among the others.
        for part, own in scores_by_part(chunk.parts, batch) if chunk.parts else [(chunk, batch)]:
            self._look_at(part, own)

    def _look_at(self, chunk: RecordChunk, batch: Batch) -> None:
        with self._lock:
            if not self.refusal and self._is_due(chunk, batch):
                self._is_sorted |= is_sorted(batch)
                # A sample could lack the first class altogether.
                is_all_seen = self._guesses and not self._known and has_no_low(batch)
                sample = chunk if is_all_seen else thinned(chunk, _SAMPLED_RECORDS)
                self._examine(telling_fields(self._schema, sample, self._guesses))
            unsure = [name for name, order in self._lists.items() if not order.varies]
            if unsure and not self.refusal:
                wanted = [self._schema.fields.score, *unsure]
                self._compare_lists(read_fields(self._schema, wanted, chunk), unsure)

    def _is_due(self, chunk: RecordChunk, batch: Batch) -> bool:
        is_regular = self._looks.count(chunk.origin)
        if is_regular or not self._known or self._contradictions:
            return True
        if not self._guesses or batch.scores.ndim > 1:
            return self._guesses and batch.rejects.counts["bad_score"] > len(batch)
        if not is_high(batch):
            self._winners.clear()
        return self._looks.calls_for_one(batch) or bool(self._winners)

    def _examine(self, columns: Columns) -> None:
        schema, fields = self._schema, self._schema.fields
        length = max(map(len, columns.values()), default=0)
        self._sampled += length
        self.codes |= coded_fields(schema, columns)
        score = columns.get(fields.score)
        if score is not None and length:
            if not (schema.multi_label or schema.fixed_score_class):
                scores = ScoreReader(schema).read(columns, length)
                if len(self.classes) > 2:
                    self._note_highest(highest_given(scores))
                elif has_low_winners(scores):
                    self._note_low_winners()
            if self._guesses:
                self._count(columns, score)
        self._decide()

    def _count(self, columns: Columns, score: pl.Series) -> None:
        schema = self._schema
        read = {schema.fields.time, schema.fields.id, *schema.score_fields()}
        others = [name for name in columns if name not in read]
        lone = lone_probabilities(score, schema)
        is_lone = ~np.isnan(lone)
        if not is_lone.all():
            beside = [name for name in others if name != schema.fields.label]
            self._compare_lists(columns, beside)
            if not self._lists and beside and (tops := ranked_tops(score, schema)) is not None:
                self._note_ranking(score.name, tops, [columns[name] for name in beside])
        if schema.multi_label or not is_lone.any():
            return
        self.saw_one_score = True
        named = naming_fields((columns[name].filter(is_lone) for name in others), schema.classes)
        if len(schema.classes) > 2:
            unread = is_lone & ScoreReader(schema).read(columns, len(lone)).invalid
            named.pop(schema.fields.label or "", None)
            if named and unread.mean() > LEAST_HIGH_SHARE and unread.sum() >= self._plain(1):
                self.fixes[Setting.SCORE_CLASS_FIELD] = name = next(iter(named))
                self.refusal = (
                    f"one score cannot describe {len(schema.classes)} classes, unless it is for "
                    f"the class in {shown(name)}: " + Setting.SCORE_CLASS_FIELD.advise(f'"{name}"')
                )
            return
        self._compare_class_fields(columns, score, lone)
        if (lone[is_lone] >= 0.5).mean() >= 1 - RARE:
            lists = [n for n in others if may_hold_probabilities(n) and holds_lists(columns[n])]
            patterns = [p for p in class_patterns(columns, schema.classes) if p != USUAL_PATTERN]
            for other in patterns + lists:
                self._compare_class_fields(columns, score, lone, other)
            for name in others:
                if name != schema.fields.label and name not in named and not is_truth(name):
                    self._note_other_verdict(columns[name].filter(is_lone), lone[is_lone])
        for name, indexes in named.items():
            counts = Confidences(lone[is_lone], indexes)
            if name in self._winners:
                self._winners[name] += counts
            else:
                self._winners[name] = counts

    def _note_other_verdict(self, column: pl.Series, scores: Array) -> None:
        """For a field that does not plainly give the classes, beside scores that are high."""
        are_high_anyway = (self._scores[self._labels == 0, 1] >= 0.5).mean() >= LEAST_HIGH_SHARE
        if len(scores) < self._plain(FEW_EVENTS) or are_high_anyway or self._is_sorted:
            return
        if not (values := two_sure_values(column, scores)):
            return
        field = column.name
        start = f"every {shown(self._schema.fields.score)} is high, so it"
        end = f"the confidence in the class in {shown(field)}, which is {listed(values)}: "
        if (class_indexes(pl.Series(values), self.classes) < 0).any():
            end += f"use those names in {Setting.CLASSES} and in the reference, and "
        if is_label(field):
            self.refusal = f"{start} looks like {end}{self._name_it(field)}"
            return
        is_odd = not self._known and len(scores) >= _ODD_IF_ALL_HIGH and scores.min() >= 0.5
        if is_odd and (may_be_answer(field) or (all(map(is_code, values)) and not self.warning)):
            self.warning = f"{start} may be {end}{self._name_it(field)}"

    def _compare_lists(self, columns: Columns, names: Sequence[str]) -> None:
        if (score := columns.get(self._schema.fields.score)) is None:
            return
        for name in filter(columns.__contains__, names):
            order = list_order(columns[name], score, self.classes, self._lists.get(name))
            if order is None:
                continue
            self._lists[name] = order
            if len(order.at_odds) > RARE * len(score) * order.varies:
                self.fixes[Setting.SCORE_CLASS_FIELD] = name
                self.refusal = (
                    f"{shown(name)} lists the classes of the scores, and not in the order of "
                    f"{Setting.CLASSES}, {_example(order.at_odds, columns[name], score)}: "
                    f"{self._name_it(name)}"
                )

    def _note_ranking(self, score: str, tops: Array, beside: Sequence[pl.Series]) -> None:
        start = f"{shown(score)} is sorted in every record, and so not in the order of the classes"
        if field := numbering_field(beside, len(self.classes)):
            self.refusal = (
                f"{start}, which {shown(field)} gives by number: use those numbers in "
                f"{Setting.CLASSES} and in the reference, and {self._name_it(field)}"
            )
        elif field := winner_field(beside, tops, self.classes, self._scores, self._labels):
            self.fixes |= {Setting.SCORE_FIELD: f"{score}[0]", Setting.SCORE_CLASS_FIELD: field}
            fix = Setting.SCORE_FIELD.advise(f'"{score}[0]"')
            self.refusal = f"{start}: {fix} and {self._name_it(field)}"

    def _compare_class_fields(
        self, columns: Columns, score: pl.Series, lone: Array, other: str = USUAL_PATTERN
    ) -> None:
        """`other` is a pattern of fields, or one field with every class's score."""
        found = matching(columns, other.replace(CLASS, self.classes[1]))
        if self.refusal or not found:
            return
        if not len(rows := contradictions(columns, lone, self._schema, other)):
            return
        self._contradictions += len(rows)
        if self._contradictions >= max(self._plain(1), RARE * self._sampled):
            self.fixes[Setting.SCORE_FIELD] = other
            fix = Setting.SCORE_FIELD.advise(f'"{other}"')
            self.refusal = (
                f"{shown(score.name)} contradicts {shown(found[0])}, "
                f"{_example(rows, score, columns[found[0]])}: {fix} to read the scores of the "
                f"classes, or {self._keep_it()} to read {shown(score.name)}"
            )

    def _plain(self, at_first: int) -> int:
        return _PLAIN_IF_KNOWN if self._known else at_first

    def _decide(self) -> None:
        least = self._plain(_PLAIN_WINNERS)
        if (field := self._suspect(least)) and self._is_sorted:
            self.warning = f"in some sorted records, {self._about_winners(field)}"
        elif field and not self.refusal:
            self.fixes[Setting.SCORE_CLASS_FIELD] = field
            self.refusal = self._about_winners(field)
        if label := self._suspect(least, as_label=True):
            self.fixes[Setting.LABEL_FIELD] = label
            self.warning = (
                f"{self._about_winners(label)}. It is read as the true class, since "
                f"{Setting.LABEL_FIELD} names it"
            )
        is_open = self._contradictions or any(
            counts.are_winners(name) and counts.first < least
            for name, counts in self._winners.items()
        )
        if self._sampled >= (_MANY_EVENTS if is_open else FEW_EVENTS):
            self._known, self._sampled, self._contradictions = True, 0, 0
            self._winners.clear()

    def _suspect(self, least: int, as_label: bool = False) -> str | None:
        for name, counts in self._winners.items():
            if (name == self._schema.fields.label) != as_label:
                continue
            is_plain = counts.first >= least and counts.are_winners(name)
            if is_plain and not counts.are_like(name, self._scores[:, 1], self._labels):
                return name
        return None

    def _about_winners(self, field: str) -> str:
        first, second = map(shown, self._schema.classes)
        return (
            f"{shown(self._schema.fields.score)} is high also where {shown(field)} is {first}, so "
            f"it looks like the confidence in that class, and not the probability of {second}: "
            f"{self._name_it(field)}"
        )

    def _name_it(self, field: str) -> str:
        fix = Setting.SCORE_CLASS_FIELD.advise(f'"{field}"')
        return f"{fix}. If that field has nothing to do with the scores, {self._keep_it()}"

    def _keep_it(self) -> str:
        return Setting.SCORE_CLASS_FIELD.advise(f'"@{self._schema.classes[1]}"')

    def _note_low_winners(self) -> None:
        first, second = map(shown, self.classes)
        problem = f"the scores that are named for {first} are mostly low, as those of {second} are"
        if self._schema.fields.score_class:
            self.warning = f"{problem}: if all are the second's, remove {Setting.SCORE_CLASS_FIELD}"
        else:
            self.refusal = (
                f"{problem}: if all are the second's, {Setting.SCORE_FIELD.advise()} to the "
                f"number's own path. If not, also name the class's in {Setting.SCORE_CLASS_FIELD}"
            )

    def _note_highest(self, top: int | None) -> None:
        if top and not np.allclose(only_highest(self._scores, top), self._scores, atol=1e-6):
            self.fixes[Setting.TOP_SCORES] = top
            self.warning = (
                f"the events have only their {top} highest of {len(self.classes)} scores, "
                "and the reference has more, which biases the estimates: "
                f"{Setting.TOP_SCORES.advise(str(top))}, to read both alike"
            )


def _example(rows: Array, *columns: pl.Series) -> str:
    values = (f"{column.name} is {shown(text_at(column, int(rows[0])))}" for column in columns)
    return f"as where {' and '.join(values)}"
