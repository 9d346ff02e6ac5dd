"""Notice a field of true classes that the events have, and that the command was not told of."""

from collections.abc import Mapping

import polars as pl

from monitor.events.batch import Chunk, FrameChunk, TextChunk
from monitor.events.columns import matching, name_key
from monitor.events.fields.labels import UNKNOWN_LABEL, class_indexes
from monitor.events.formats.headers import column_indexes
from monitor.events.formats.json_records import read_json
from monitor.events.formats.table_records import read_rows
from monitor.events.schema import PLACE, EventSchema, Fields

LABEL_NAMES = ("label", "true_label", "y_true", "ground_truth", "truth", "actual", "target", "y")
NEEDS_REPLAY = "events that are already stored then need `prevmon replay`"
"""Ends any advice to set a field that labels depend on."""


def advise_ids(schema: EventSchema, has_places: bool) -> str:
    """For a monitor without `fields.id`. Only a record that stays where it is has a place."""
    setting = f'id = "{PLACE}"'
    # TOML lets a table be written only once.
    how = (
        f"set fields = {{ {setting} }}" if schema.fields == Fields() else f"add {setting} to fields"
    )
    place = f" (if they have none, {how})" if has_places else ""
    return f"an audit needs the events' ids in fields.id{place}; {NEEDS_REPLAY}"


class LabelSearch:
    """Looks at every chunk until it finds one, since the labelled events may be few and late."""

    def __init__(self, schema: EventSchema) -> None:
        self._classes = schema.classes
        self.names = [name for name in LABEL_NAMES if not matching(schema.wanted_fields(), name)]
        """The names still in question."""
        if schema.whole().multi_label:  # A field with one class's name does not answer the others.
            self.names = []
        self.found: str | None = None
        """The field, as the events spell it."""

    def look_at(self, chunk: Chunk) -> None:
        if self.found or not self.names:
            return
        columns = self._columns(chunk)
        for name in sorted(columns, key=lambda name: LABEL_NAMES.index(name_key(name))):
            indexes = class_indexes(columns[name], self._classes)
            known, unknown = (indexes >= 0).sum(), (indexes == UNKNOWN_LABEL).sum()
            if known > unknown:
                self.found = name
                return
            if unknown:
                self.names = [other for other in self.names if other != name_key(name)]

    def _columns(self, chunk: Chunk) -> Mapping[str, pl.Series]:
        if isinstance(chunk, FrameChunk):
            return {each.name: each for each in chunk.frame if name_key(each.name) in self.names}
        if not isinstance(chunk, TextChunk):
            return {}
        if dialect := chunk.dialect:
            names = [name for name in dialect.columns if name_key(name) in self.names]
            indexes = column_indexes(dialect.columns, names)
            return read_rows(chunk.data, dialect, indexes).columns if names else {}
        # A search for the keys is much faster than parsing every chunk a second time.
        pattern = f'(?i-u)"(?:{"|".join(self.names).replace("_", "[-_ ]")})"[ \t]*:'
        keys = pl.Series([chunk.data.decode(errors="replace")]).str.extract_all(pattern)[0]
        names = sorted({key.split('"')[1] for key in keys.unique()})
        return read_json(chunk.data, names, None).columns if names else {}
