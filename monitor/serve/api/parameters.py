"""The API's query parameters, named as `Filter`'s fields are, and the cursor of a page."""

import base64

import orjson
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from monitor.errors import UserError
from monitor.reports.history import PAGE_ROWS
from monitor.reports.reader import check_storable
from monitor.store.history import RowKey
from monitor.windows.segments import ALL

_MAX_ROWS = 20_000  # an answer is built in memory, and stays there until the client has read it
_MAX_TEXT = 4_000  # error messages repeat a parameter, and compare it with every known name
_MAX_CURSOR_TIME = 1 << 40  # later than any window, and within every database's integers
_TIME = "A date, an RFC 3339 time, or a duration before now such as `7d`."
_ROW_KEY = TypeAdapter(RowKey)


class _Parameters(BaseModel):
    """A misspelt filter is refused, since ignoring it would give rows that were not asked for."""

    model_config = ConfigDict(extra="forbid", str_max_length=_MAX_TEXT)


class NoParameters(_Parameters):
    pass


class ProblemParameters(_Parameters):
    monitor: str
    segment: str = ALL


class CurrentParameters(_Parameters):
    monitor: str | None = None
    segment: str | None = Field(None, description="`all`, or a name such as `region=eu`.")
    quantifier: str | None = None
    class_name: str | None = Field(None, alias="class")


class RangeParameters(CurrentParameters):
    since: str | None = Field(None, description=f"Windows that end at or after this. {_TIME}")
    until: str | None = Field(None, description=f"Windows that end at or before this. {_TIME}")


class HistoryParameters(RangeParameters):
    final_only: bool = Field(False, alias="final", description="Only final windows.")
    every: str | None = Field(
        None, description="Only windows that end on a multiple of, say, `1h`."
    )
    limit: int = Field(PAGE_ROWS, ge=1, le=_MAX_ROWS)
    cursor: str | None = Field(None, description="The previous page's `next`.")


class AlertParameters(_Parameters):
    monitor: str | None = None
    segment: str | None = None
    firing_only: bool = Field(
        False, alias="firing", description="Only alerts that have not resolved."
    )
    since: str | None = Field(None, description=_TIME)
    until: str | None = Field(None, description=_TIME)
    limit: int = Field(1_000, ge=1, le=_MAX_ROWS)


class RuleParameters(_Parameters):
    monitor: str | None = None
    segment: str | None = Field(None, description="By default, every segment that a rule watches.")


class ScoreParameters(_Parameters):
    monitor: str
    class_name: str | None = Field(None, alias="class", description="Needed with `multi_label`.")
    segment: str = ALL
    window_end: str | None = Field(None, description="By default, the newest final window's.")


def encode_cursor(key: RowKey) -> str:
    """The key of a page's last row, as text that is safe in a URL."""
    return base64.urlsafe_b64encode(orjson.dumps(list(key))).decode()


def decode_cursor(cursor: str) -> RowKey:
    """Raises UserError for a cursor that no page can have given."""
    refusal = UserError("cursor: pass the `next` of the previous page, unchanged")
    try:
        key = _ROW_KEY.validate_json(base64.urlsafe_b64decode(cursor))
        check_storable(key.quantifier)
    except ValueError:
        raise refusal from None
    if abs(key.window_end) > _MAX_CURSOR_TIME:
        raise refusal
    return key
