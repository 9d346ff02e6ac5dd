"""Settings that a message advises, named as the user would write them.

The readers of events and references serve the daemon, where a setting is a key of the
configuration, commands, where it is an option, and functions, where it is an argument. They put a
`Setting` in their text, and it takes its name from whoever is asking:

>>> f"remove {Setting.SCORE_SCALE}"
'remove score_scale'
>>> with named_as_options({Setting.SCORE_SCALE: "--score-scale"}):
...     Setting.SCORE_SCALE.advise('"logit"')
'pass --score-scale "logit"'
>>> with named_as_arguments():
...     Setting.SCORE_FIELD.advise('"p"')
'pass fields={"score": "p"}'
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum

# Not an argument, since it would have to pass through every reader and pydantic's validators.
_options: ContextVar[Mapping[str, str] | None] = ContextVar("options", default=None)
_arguments: ContextVar[Mapping[str, str] | None] = ContextVar("arguments", default=None)


class Setting(Enum):
    """A setting, by its key in `[[monitor]]`. As text, it has the name that the user knows."""

    CLASSES = "classes"
    MULTI_LABEL = "multi_label"
    EACH = "each"
    WHERE = "where"
    TIME_FIELD = "fields.time"
    SCORE_FIELD = "fields.score"
    SCORE_CLASS_FIELD = "fields.score_class"
    PREDICTION_FIELD = "fields.prediction"
    WEIGHT_FIELD = "fields.weight"
    ID_FIELD = "fields.id"
    LABEL_FIELD = "fields.label"
    LABEL_PROBABILITY_FIELD = "fields.label_probability"
    REFERENCE_LABEL = "reference_fields.label"
    REFERENCE_SCORE = "reference_fields.score"
    REFERENCE_SCORE_CLASS = "reference_fields.score_class"
    REFERENCE_PREDICTION = "reference_fields.prediction"
    SEGMENTS = "segments"
    REFERENCE_BY = "reference_by"
    REFERENCE_WEIGHT = "reference_weight"
    WEIGHT_KIND = "weight_kind"
    SCORE_SCALE = "score_scale"
    TOP_SCORES = "top_scores"
    TIMEZONE = "timezone"
    TIME_FORMAT = "time_format"
    MAX_FUTURE = "max_future"

    @classmethod
    def for_field(cls, role: str) -> "Setting":
        """The setting that names the field with this role, such as "time"."""
        return cls(f"fields.{role}")

    def __str__(self) -> str:
        return option_for(self.value) or _as_key(self.value)

    def with_value(self, quoted: str) -> str:
        """The setting and a value, as the user would write them."""
        if _arguments.get() is not None:
            return _argument_with_value(self.value, "True" if quoted == "true" else quoted)
        option = option_for(self.value)
        return f"{option} {quoted}" if option else _as_key(f"{self.value} = {quoted}")

    def advise(self, quoted: str | None = None) -> str:
        """A clause that tells the user to set this, perhaps to a certain value."""
        if quoted is None and _arguments.get() is not None:
            quoted = "true" if self is Setting.MULTI_LABEL else "..."
        verb = "pass" if option_for(self.value) else "set"
        return f"{verb} {self if quoted is None else self.with_value(quoted)}"


@contextmanager
def named_as_options(options: Mapping[Setting, str]) -> Iterator[None]:
    """Messages that this thread writes within the block name these options, not the keys."""
    token = _options.set({setting.value: option for setting, option in options.items()})
    try:
        yield
    finally:
        _options.reset(token)


@contextmanager
def named_as_arguments(**renamed: str) -> Iterator[None]:
    """Messages that this thread writes within the block name a Python function's arguments.

    Each has its key's name, unless that is `renamed`.
    """
    token = _arguments.set(renamed)
    try:
        yield
    finally:
        _arguments.reset(token)


def option_for(key: str) -> str | None:
    """The option or argument that stands for this key in the running command, if there is one."""
    if (renamed := _arguments.get()) is not None:
        name, _, inner = key.partition(".")
        return renamed.get(name, name) + (f'["{inner}"]' if inner else "")
    return (_options.get() or {}).get(key)


def _argument_with_value(key: str, quoted: str) -> str:
    name, _, inner = key.partition(".")
    return f'{name}={{"{inner}": {quoted}}}' if inner else f"{option_for(name)}={quoted}"


def _as_key(text: str) -> str:
    """The user of a command that lacks the option must be told where the key goes."""
    return text if _options.get() is None else f"{text} (in a configuration file)"
