"""Records that hold several events, to one row for each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.events.columns import as_json, as_text, first_present, null_column, spread
from monitor.events.fields.review import MAX_SHOWN_CHARACTERS
from monitor.events.fields.segments import MAX_VALUE_CHARACTERS
from monitor.events.formats.records import Items, Records
from monitor.events.paths import listing
from monitor.events.paths.lookup import find
from monitor.events.paths.syntax import EVERY, OUTERMOST, between_lists, dotted, lists_of
from monitor.events.paths.typed import typed_if_uniform
from monitor.events.paths.values import items
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault, shown
from monitor.quantifiers.sample import Array

# Each item gets a copy of a value from around it. No field is kept or shown past this length.
_LONGEST_SHARED = MAX_SHOWN_CHARACTERS + 1

_Route = tuple[int, tuple[str, ...]]
"""Where a field may be: a level, and from there the pieces of a path around each `[*]`."""


@dataclass(frozen=True)
class _Level:
    """The items of one depth. Where a list is missing, one null item stands for it."""

    values: pl.Series
    parents: Array  # Each item's row in the level above.
    positions: Array  # Its index in its list; -1 if the list is missing.
    lengths: Array  # By row of the level above, the list's length; -1 if it is missing.

    @classmethod
    def of(cls, lists: pl.Series) -> "_Level":
        lengths, values = items(lists)
        counts = np.abs(lengths)
        parents = np.repeat(np.arange(len(lists)), counts)
        positions = np.arange(len(parents)) - (counts.cumsum() - counts)[parents]
        positions[lengths[parents] < 0] = -1
        values = spread(values, np.flatnonzero(positions >= 0), len(parents))
        return cls(values, parents, positions, lengths)

    def alongside(self, lists: pl.Series) -> pl.Series:
        """The items of other lists in the same places. Lists of another length give nulls."""
        lengths, values = items(lists)
        starts = lengths.clip(0).cumsum() - lengths.clip(0)
        rows = np.flatnonzero((lengths == self.lengths)[self.parents] & (self.positions >= 0))
        chosen = values.gather(starts[self.parents[rows]] + self.positions[rows])
        return spread(chosen, rows, len(self.parents))


class Unnester:
    """Opens the lists that `each` names. It is thread-safe.

    A field is looked for in the item, and then outwards. Those in `own` are what an event is
    about, such as its score, and are never taken from outside unless their path says so.
    """

    def __init__(
        self, each: str, fields: Iterable[str], own: Collection[str], id_field: str | None
    ) -> None:
        self.each, self.own, self.id_field = each, own, id_field
        self.lists = lists_of(each)
        self.routes = {field: self._routes(field, field in own) for field in fields}
        self.paths = {
            self._from_record(route): field in own
            for field, routes in self.routes.items()
            for route in routes
        }
        """Every path from the record that is followed, and whether it is to a field in `own`."""

    def _from_record(self, route: _Route) -> str:
        level, pieces = route
        return ".".join(filter(None, ".*.".join([*self.lists[:level], *pieces]).split(".")))

    def _routes(self, field: str, is_own: bool) -> list[_Route]:
        depth, pieces = len(self.lists), between_lists(field)
        if len(pieces) > 1:
            shared = 0
            while shared < len(pieces) - 1 and dotted(pieces[shared]) == dotted(self.lists[shared]):
                shared += 1
            return [(shared, tuple(pieces[shared:]))]
        # `logs.records.score` is `logs[*].records[*].score`.
        written_out: list[_Route] = []
        for level in range(depth, 0, -1):
            start = dotted(".".join(filter(None, self.lists[:level])))
            if start and f"{dotted(field)}.".startswith(f"{start}."):
                written_out.append((level, (dotted(field)[len(start) + 1 :],)))
        if field.startswith(OUTERMOST):
            return [*written_out, (0, (pieces[0],))]
        outwards = [] if is_own else range(depth - 1, -1, -1)
        return [(depth, (field,)), *written_out, *((level, (field,)) for level in outwards)]

    def unnest(self, records: Records) -> tuple[Records, Fault]:
        """A row for each item and each missing list, and the fault of the second kind of row."""
        return _Unnested(self, records).records()


class _Unnested:
    """One chunk's items."""

    def __init__(self, plan: Unnester, records: Records) -> None:
        self._plan, self._records = plan, records
        wanted: dict[int, list[str]] = defaultdict(list)
        for routes in plan.routes.values():
            for level, pieces in routes:
                wanted[level].append(pieces[0])
        values = records.whole() if records.whole else null_column(len(records.indexes))
        self._is_json = values.dtype == pl.String
        if self._is_json:
            scores = [path for path, is_own in plan.paths.items() if is_own]
            values = typed_if_uniform(values, plan.paths, scores)
        self._levels: list[_Level] = []
        self._found = []
        for depth, path in enumerate(plan.lists):
            self._found.append(find(values, [path, *wanted[depth]]))
            self._levels.append(_Level.of(self._found[-1].get(path, null_column(len(values)))))
            values = self._levels[-1].values
        self._found.append(find(values, wanted[len(plan.lists)]))
        self._ancestors = [np.arange(len(values))]
        """For each level from the records down, the row there that holds each event."""
        for opened in reversed(self._levels):
            self._ancestors.insert(0, opened.parents[self._ancestors[0]])

    def records(self) -> tuple[Records, Fault]:
        outer, each = self._records, self._plan.each
        owners = outer.indexes[self._ancestors[0]]
        places = Items(self._positions, Items.numbered(owners))
        columns = {field: self._column(field, places) for field in self._plan.routes}
        values = self._levels[-1].values

        # The examples of a chunk's rejects are mostly of a few records, and each may be large.
        record = lru_cache(1)(lambda index: listing.loaded(outer.text(index)))
        outer_names = lru_cache(1)(outer.names)

        def item_text(index: int) -> str | None:
            row = places.row_of(index)
            if row is None or self._positions[-1][row] < 0:
                return None
            if self._is_json and values.dtype != pl.String:  # Only the wanted keys were kept.
                return self._written_item(record(int(Items.record_of(index))), row)
            return as_text(values[row : row + 1])[0]

        def names(index: int) -> Sequence[str]:
            text = item_text(index)
            own = list(listing.paths_in(listing.loaded(text)))
            if not own and text not in (None, "{}"):
                own = [each.removesuffix(EVERY) + EVERY]  # The item itself, such as a number.
            around = (
                name for name in outer_names(int(Items.record_of(index))) if "[0]" not in name
            )
            return [*own, *(OUTERMOST + name for name in around)]

        def explain_no_list(index: int) -> str:
            lists = listing.batch_paths(record(int(Items.record_of(index))))
            fix = Setting.EACH.advise(shown(lists[0])) if lists else None
            return f"there is no valid list at {shown(each)}: " + (
                fix or f"correct {Setting.EACH}, or pass over such records with {Setting.WHERE}"
            )

        lacking = places.indexes[self._positions[-1] < 0]
        unnested = Records(
            {field: column for field, column in columns.items() if column is not None},
            places.indexes,
            text=lambda index: item_text(index) or outer.text(Items.record_of(index)),
            names=names,
            faults=[Items.renumbered(fault) for fault in outer.faults],
            exact_names=outer.exact_names,
            items=places,
        )
        return unnested, Fault(Reason.MALFORMED, lacking, explain_no_list)

    def _written_item(self, value: Any, row: int) -> str | None:
        for path, positions in zip(self._plan.lists, self._positions, strict=True):
            known = {dotted(name): own for name, own in listing.paths_in(value, True).items()}
            items = known.get(dotted(path)) if path else value
            if not isinstance(items, list) or positions[row] >= len(items):
                return None
            value = items[positions[row]]
        return as_json(value)

    @cached_property
    def _positions(self) -> list[Array]:
        pairs = zip(self._levels, self._ancestors[1:], strict=True)
        return [level.positions[rows] for level, rows in pairs]

    def _column(self, field: str, places: Items) -> pl.Series | None:
        candidates = []
        for level, pieces in self._plan.routes[field]:
            column = self._found[level].get(pieces[0])
            for piece in pieces[1:]:
                if column is not None:
                    column = find(self._levels[level].alongside(column), [piece]).get(piece)
                level += 1
            if column is None:
                continue
            if level < len(self._levels) and field == self._plan.id_field:
                # Items that share their batch's id would be taken for repeats of the first.
                shared = as_text(column).str.strip_chars().str.head(MAX_VALUE_CHARACTERS)
                shared = shared.replace("", None).gather(self._ancestors[level])
                column = shared + places.suffixes(level)
            elif level < len(self._levels):
                if column.dtype == pl.String and field not in self._plan.own:
                    column = column.str.head(_LONGEST_SHARED)
                column = column.gather(self._ancestors[level])
            candidates.append(column)
        return first_present(candidates) if candidates else None
