"""The keys of `[[monitor]]` that say what is estimated. They need no database and no source."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from monitor.quantifiers.registry import canonical
from monitor.settings import Duration, Name, PositiveDuration, Section
from monitor.times import format_duration

DEFAULT_CONFIDENCE = 0.95
DEFAULT_MIN_EVENTS = 30  # With fewer events, an interval spans too much of [0, 1] to say anything.
# These two bound the memory and the time of an evaluation.
MAX_PANES_PER_WINDOW = 50_000
MAX_SEGMENTS = 100_000
DEFAULT_MAX_SEGMENTS = 1000

Confidence = Annotated[float, Field(ge=0.5, lt=1)]
MaxSegments = Annotated[int, Field(ge=1, le=MAX_SEGMENTS)]


def refuse_repeats(what: str, names: Iterable[str]) -> None:
    """Names tell series apart, so two things of a kind cannot share one."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} {what} are called {name!r}: give each its own `name`")


class WindowConfig(Section):
    size: PositiveDuration
    step: PositiveDuration
    lateness: Duration = 60
    min_events: int = Field(default=DEFAULT_MIN_EVENTS, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _step_defaults_to_size(cls, table: Any) -> Any:
        if isinstance(table, dict):
            return {"step": table.get("size", "1s"), **table}
        return table

    @model_validator(mode="after")
    def _whole_panes(self) -> Self:
        size, step = format_duration(self.size), format_duration(self.step)
        if self.size % self.step:
            raise ValueError(f"size ({size}) must be a whole multiple of step ({step})")
        if self.size // self.step > MAX_PANES_PER_WINDOW:
            raise ValueError(
                f"a size of {size} with a step of {step} is {self.size // self.step:,} panes, "
                f"and the limit is {MAX_PANES_PER_WINDOW:,}: use a longer step"
            )
        return self


class QuantifierConfig(Section):
    """Keys other than `name` and `method` are the parameters of the method's class."""

    model_config = ConfigDict(extra="allow")

    method: str = "auto"
    name: Name | None = None

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str) -> str:
        canonical(method)
        return method.strip().lower()

    @property
    def label(self) -> str:
        return self.name or self.method

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})
