"""The types that every section of the configuration shares."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
)

from monitor.times import parse_duration


class Section(BaseModel):
    """A table of the configuration file. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )


def _duration(value: object) -> int:
    if not isinstance(value, str):
        raise ValueError('a duration needs quotes and a unit (s, m, h or d), as in "5m"')
    return parse_duration(value)


def beside_configuration(path: Path, info: ValidationInfo) -> Path:
    """Anchor a relative path at the folder of the configuration file."""
    return Path((info.context or {}).get("folder", ".")) / path.expanduser()


Duration = Annotated[int, BeforeValidator(_duration)]
"""Seconds, written with a unit."""
PositiveDuration = Annotated[Duration, Field(gt=0)]
LocalPath = Annotated[Path, AfterValidator(beside_configuration)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^\P{Cc}*$")
]
