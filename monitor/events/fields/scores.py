"""Scores in any form and on any scale, to probabilities."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.events.columns import (
    ABSENT,
    Columns,
    as_mask,
    as_numbers,
    as_text,
    find_column,
    is_absent,
    text_at,
)
from monitor.events.fields import score_text
from monitor.events.fields.labels import class_indexes
from monitor.events.rejects import listed, shown
from monitor.events.schema import EventSchema, fold
from monitor.quantifiers.sample import Array

_ROUNDING = 1e-6  # How far outside [0, 1] single-precision arithmetic can leave a probability.
_SCALE_NAMES = {
    "probability": "probabilities",
    "percent": "percentages",
    "logit": "logits",
    "log_probability": "log-probabilities",
}


@dataclass(frozen=True, slots=True)
class ParsedScores:
    written: Array  # (n, classes), or (n, 1) if every record has one score. NaN if no number.
    single: Array  # Where one score, the last column of `written`, stands for two classes.
    values: Array  # Probabilities as in `Batch.scores`, NaN where the record has no valid ones.

    @property
    def numeric(self) -> Array:
        """Where a record has all its numbers, whether or not they are in range."""
        return ~np.isnan(np.where(self.single, self.written[:, -1], self.written.sum(axis=1)))

    @property
    def invalid(self) -> Array:
        return np.isnan(self.values if self.values.ndim == 1 else self.values[:, 0])


class ScoreReader:
    """Reads `score` where a record has a usable one, else its `p_<class>` fields."""

    def __init__(self, schema: EventSchema) -> None:
        self.classes = schema.classes
        self.scale = schema.score_scale
        self.field = schema.fields.score
        self.class_fields = tuple(f"p_{name}" for name in schema.classes)
        self.fields = tuple(dict.fromkeys([self.field, *self.class_fields]))
        # Each score may have been rounded to two decimals. Past 0.1, a class is likelier missing.
        self._sum_tolerance = min(0.005 * (len(self.classes) + 1), 0.1) + _ROUNDING

    def read(self, columns: Columns, length: int, guessed: bool = False) -> ParsedScores:
        """The scores of `length` records. If types were `guessed`, a null may hide a value."""
        written, single = self._written(columns, length, guessed)
        return ParsedScores(written, single, self.probabilities(written, single, self.scale))

    def _written(self, columns: Columns, length: int, guessed: bool) -> tuple[Array, Array]:
        count = len(self.classes)
        present = {
            name: columns[name]
            for name in self.fields
            if name in columns and columns[name].null_count() < length
        }
        score = present.get(self.field)
        single = np.zeros(length, dtype=bool)
        numbers = None
        if score is not None and not score.dtype.is_nested():
            numbers = self._numbers(score)
            single = ~np.isnan(numbers)
            if count == 2 and (single.all() or (len(present) == 1 and score.dtype.is_numeric())):
                return numbers[:, None], np.ones(length, dtype=bool)

        written = np.full((length, count), np.nan, order="F")
        for index, name in enumerate(self.class_fields):
            if name in present:
                written[:, index] = self._numbers(present[name])
        lone = np.zeros(length, dtype=bool)
        if count == 2 and not guessed:
            lone = np.isnan(written[:, 0]) & ~np.isnan(written[:, 1])
            if lone.any() and (first := present.get(self.class_fields[0])) is not None:
                lone[lone] = is_absent(first.filter(lone))
        if score is None:
            return written, lone

        # With more than two classes a lone number is the winner's confidence, and of no use.
        rows = np.flatnonzero(~single & score.is_not_null().to_numpy())
        if not score.dtype.is_nested():
            rows = rows[~is_absent(score.gather(rows))]
        if len(rows):
            written[rows] = self._vectors(score if len(rows) == length else score.gather(rows))
            lone[rows] = False
        if count == 2 and numbers is not None:
            written[single, 1] = numbers[single]
            lone |= single
        return written, lone

    def _numbers(self, column: pl.Series) -> Array:
        numbers = as_numbers(column)
        if not column.dtype.is_numeric() and self.scale in ("probability", "percent"):
            rows = np.flatnonzero(np.isnan(numbers))
            if len(rows) > column.null_count():
                marked = as_text(column.gather(rows)).str.extract(r"^(.*)%\s*$")
                numbers[rows] = as_numbers(marked) / (100 if self.scale == "probability" else 1)
        return numbers

    def _vectors(self, column: pl.Series) -> Array:
        """Lists in class order and objects keyed by class, typed or as text."""
        count = len(self.classes)
        vectors = np.full((len(column), count), np.nan, order="F")
        if column.dtype == pl.Struct:
            members = column.struct.unnest()
            for index, name in enumerate(self.classes):
                if (member := find_column(members, name)) is not None:
                    vectors[:, index] = self._numbers(member)
        elif column.dtype == pl.Map:
            return self._from_pairs(column.map.entries())
        elif column.dtype == pl.Array:
            return self._vectors(column.arr.to_list())
        elif column.dtype == pl.List(pl.Struct) and len(column.explode().struct.fields) == 2:
            return self._from_pairs(column)
        elif column.dtype == pl.List:
            whole = as_mask(column.list.len() == count)
            if whole.any():
                vectors[whole] = self._numbers(column.filter(whole).explode()).reshape(-1, count)
        else:
            text = as_text(column).str.strip_chars()
            if not as_mask(text.str.contains(r"^[\[{(]")).any():
                return vectors
            if as_mask(text.str.starts_with("{")).any():
                vectors = self._from_pairs(score_text.members(text))
            lists = score_text.as_lists(text)
            if (rows := as_mask(lists.is_not_null())).any():
                vectors[rows] = self._vectors(lists.filter(rows))
        return vectors

    def _from_pairs(self, column: pl.Series) -> Array:
        """Lists of (class, score). Of two scores for one class the first counts."""
        vectors = np.full((len(column), len(self.classes)), np.nan)
        lengths = column.list.len().fill_null(0).to_numpy()
        if lengths.any():
            names, numbers = column.filter(lengths > 0).explode().struct.unnest()
            rows = np.repeat(np.arange(len(column)), lengths)
            indexes = class_indexes(names, self.classes)
            exact = as_mask(as_text(names).is_in(self.classes))
            values = self._numbers(numbers)
            for chosen in (~exact & (indexes >= 0), exact):
                at = np.flatnonzero(chosen)[::-1]
                vectors[rows[at], indexes[at]] = values[at]
        return vectors

    def probabilities(self, written: Array, single: Array, scale: str) -> Array:
        """What `written` means on this scale: NaN where it is not valid there."""
        with np.errstate(all="ignore"):
            if written.shape[1] == 1:
                return _from_single(written[:, 0], scale)
            vectors = self._from_vectors(written, scale)
            if len(self.classes) > 2:
                return np.ascontiguousarray(vectors)
            return np.where(single, _from_single(written[:, 1], scale), vectors[:, 1])

    def _from_vectors(self, written: Array, scale: str) -> Array:
        if scale == "logit":
            vectors = np.exp(written - written.max(axis=1, keepdims=True))
        else:
            vectors = _from_single(written, scale)
        # Column by column, since the order in which NumPy sums a row depends on the layout.
        total = sum(vectors.T[1:], start=vectors[:, 0])
        if scale != "logit":
            error = np.abs(total - 1)
            # What already sums to 1 stays as written, to equal a single score exactly.
            total = np.where(error < 1e-9, 1, np.where(error <= self._sum_tolerance, total, np.nan))
        return vectors / total[:, None]

    def is_missing(self, columns: Columns, rows: Array) -> Array:
        """Which of these records have no score at all, as against a wrong one."""
        missing = np.ones(len(rows), dtype=bool)
        for name in self.fields:
            if name in columns:
                missing &= is_absent(columns[name].gather(rows))
        return missing

    def explain(
        self, columns: Columns, scores: ParsedScores, row: int, evidence: Array | None = None
    ) -> str:
        """What is wrong with a record, and the scale that fits it or all the `evidence` rows."""
        count = len(self.classes)
        written, single = scores.written[row : row + 1], scores.single[row : row + 1]
        numbers = written[0, -1:] if single[0] else written[0]
        if np.isnan(numbers).any():
            return self._explain_form(columns, row, numbers)
        spelled = ", ".join(f"{number:g}" for number in numbers[:10])
        what = f"the score {spelled} is" if single[0] else f"the scores {spelled} are"
        each_in_range = ((numbers >= 0) & (numbers <= 1)).all()
        if self.scale == "probability" and not single[0] and each_in_range:
            return (
                f"the scores {spelled} sum to {numbers.sum():g}, not 1: "
                f"give the probabilities of exactly these {count} classes"
            )
        if evidence is not None:
            written, single = scores.written[evidence], scores.single[evidence]
        fitting = self.scales_that_fit(written, single) if np.isfinite(numbers).all() else []
        fixes = "; ".join(
            f"for {_SCALE_NAMES[scale]} " + Setting.SCORE_SCALE.advise(f'"{scale}"')
            for scale in fitting[:2]
        )
        problem = f"{what} out of range for {_SCALE_NAMES[self.scale]}"
        return f"{problem}: {fixes}" if fixes else problem

    def scales_that_fit(self, written: Array, single: Array) -> list[str]:
        """The other scales on which all of these are valid, the likeliest first."""
        return [
            scale
            for scale in ("probability", "percent", "log_probability", "logit")
            if scale != self.scale
            and not np.isnan(self.probabilities(written, single, scale)).any()
        ]

    def _explain_form(self, columns: Columns, row: int, numbers: Array) -> str:
        count = len(self.classes)
        value = text_at(columns[self.field], row).strip() if self.field in columns else ""
        start = f"{self.field} is {shown(value)}"
        if value.startswith(("[", "{", "(")):
            return f"{start}: it needs a number for each of the classes {listed(self.classes)}"
        if fold(value) in map(fold, self.classes) and not value.isdigit():
            fix = Setting.PREDICTION_FIELD.advise()
            return f"{start}, which is not a number: for a bare class {fix}"
        if fold(value) not in ABSENT:
            if count == 2 or not re.fullmatch(r"[-+\d.,eE%]+", value):
                return f"{start}, which is not a number"
            if np.isnan(numbers).all():
                return (
                    f"one score cannot describe {count} classes: give a list, an object keyed "
                    f"by class, or the fields {listed(self.class_fields)}"
                )
        lacking = [self.class_fields[index] for index in np.flatnonzero(np.isnan(numbers))]
        return f"there is no number in {listed(lacking if len(numbers) > 1 else self.fields[-1:])}"


def one_hot(indexes: Array, classes: int) -> Array:
    """Bare predictions as in `Batch.scores`."""
    if classes == 2:
        return (indexes == 1).astype(np.float64)
    return (indexes[:, None] == np.arange(classes)).astype(np.float64)


def _from_single(numbers: Array, scale: str) -> Array:
    if scale == "logit":
        return 1 / (1 + np.exp(-numbers))
    if scale != "probability":
        numbers = numbers / 100 if scale == "percent" else np.exp(numbers)
    if numbers.min(initial=0) >= 0 and numbers.max(initial=1) <= 1:
        return numbers + 0.0  # which turns -0.0 into 0.0
    valid = (numbers >= -_ROUNDING) & (numbers <= 1 + _ROUNDING)
    return np.where(valid, numbers.clip(0, 1) + 0.0, np.nan)
