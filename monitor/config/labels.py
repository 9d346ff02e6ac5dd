"""A monitor's `[monitor.labels]` table."""

import re
from typing import Annotated, Self
from urllib.parse import quote, urlsplit

from pydantic import Field, field_validator, model_validator

from monitor.events.schema import PLACE, EventSchema, absence_of, field_of_class, fold
from monitor.labels.schema import LabelFields
from monitor.settings import Name, OneOrMore, PositiveDuration, Section
from monitor.sources.registry import AnySourceConfig
from monitor.sources.settings import SourceConfig
from monitor.spelling import suggestion
from monitor.times import format_duration

MAX_BUDGET = 100_000
MAX_SHOWN_FIELDS = 8
_MONTH = 30 * 86_400

_ErrorRates = dict[Name, Annotated[float, Field(ge=0, lt=0.5)]]
"""By true class: the share of its events that get another label."""


class LabelsConfig(Section):
    error_rates: _ErrorRates = Field(default_factory=dict)
    reviewer_error_rates: dict[Name, _ErrorRates] = Field(default_factory=dict, max_length=100)
    sources: tuple[AnySourceConfig, ...] = Field(default=(), alias="source")
    fields: LabelFields = LabelFields()
    join_for: PositiveDuration | None = None
    complete_after: PositiveDuration | None = None
    budget: int | None = Field(default=None, ge=1, le=MAX_BUDGET)
    every: PositiveDuration | None = None
    show: OneOrMore[Name] | None = None
    show_for: PositiveDuration = _MONTH
    link: str | None = Field(default=None, max_length=2_000)

    @property
    def expects_labels(self) -> bool:
        return bool(self.sources or self.join_for or self.budget)

    @property
    def unmatched_for(self) -> int:
        """How long a label waits for its event."""
        return self.join_for or _MONTH

    @staticmethod
    def source_label(source: SourceConfig) -> str:
        """A label source's name in logs, metrics and stored counts."""
        return f"labels:{source.label}"

    def link_to(self, event_id: str) -> str | None:
        return self.link and self.link.replace("{id}", quote(event_id, safe=""))

    def for_class(self, place: int, classes: int) -> Self:
        """As one class of a multi-label monitor has them: with its share of the budget."""
        return self.model_copy(
            update={"budget": self.budget and share(self.budget, classes, place)}
        )

    def check(self, schema: EventSchema) -> None:
        """Raise ValueError if these settings do not suit the monitor's events."""
        known = list(schema.classes)
        if schema.multi_label:
            known += map(absence_of, schema.classes)
            if self.budget and self.budget < len(schema.classes):
                raise ValueError(
                    f"labels.budget is shared among the classes: make it at least "
                    f"{len(schema.classes)}"
                )
        by_reviewer = self.reviewer_error_rates.items()
        tables = {f"reviewer_error_rates.{name}": rates for name, rates in by_reviewer}
        for key, rates in {"error_rates": self.error_rates, **tables}.items():
            for name in rates.keys() - set(known):
                hint = suggestion(name, known)
                raise ValueError(
                    f"labels.{key}: class {name!r} is not one of the monitor's: {hint}"
                )
        for key in ("join_for", "budget", "show", "link"):
            if getattr(self, key) and not schema.fields.id:
                raise ValueError(
                    f"labels.{key} finds events by their id: name its field, as in "
                    f'fields = {{ id = "message_id" }}, or use each record\'s place, "{PLACE}"'
                )
        answers = [schema.fields.prediction or schema.fields.score, *schema.score_fields()]
        answers += [f"p_{name}" for name in schema.classes]
        if schema.multi_label and (predicted := schema.fields.prediction):
            answers += [field_of_class(predicted, name) for name in schema.classes]
        for name in self.show or ():
            if any(_overlap(name, answer) for answer in answers):
                raise ValueError(f"labels.show: {name!r} holds the classifier's answer: remove it")

    @field_validator("show")
    @classmethod
    def _few_fields(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names and len(names) > MAX_SHOWN_FIELDS:
            raise ValueError(f"the limit is {MAX_SHOWN_FIELDS} fields: `link` can lead to the rest")
        return names and tuple(dict.fromkeys(names))

    @field_validator("link")
    @classmethod
    def _web_address(cls, link: str | None) -> str | None:
        if link is None:
            return None
        parts, example = urlsplit(link), 'as in "https://admin.example/items/{id}"'
        if parts.scheme not in ("http", "https") or not parts.netloc or "{" in parts.netloc:
            raise ValueError(f"a link is an http or https address with a fixed host, {example}")
        if parts.username or parts.password:
            raise ValueError("reviewers see the link, so it cannot hold a user name or password")
        if set(re.findall(r"\{[^{}]*\}", link)) != {"{id}"}:
            raise ValueError(f"a link needs {{id}}, and takes no other field, {example}")
        return link

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if any(source.kind == "http" for source in self.sources):
            raise ValueError("labels need no http source: remove it, and post to /api/v1/labels")
        if (self.budget is None) != (self.every is None):
            raise ValueError('`budget` and `every` go together, as in budget = 50, every = "1d"')
        if self.join_for and (self.complete_after or 0) > self.join_for:
            kept = format_duration(self.join_for)
            raise ValueError(
                f"join_for ({kept}) must be at least complete_after, or late labels find no event"
            )
        return self


def share(budget: int, classes: int, place: int) -> int:
    """What the class at this index gets of a budget that they share evenly."""
    return budget // classes + (place < budget % classes)


def _overlap(one: str, other: str) -> bool:
    """Whether two fields are the same, or one lies within the other."""
    shorter, longer = sorted((f"{fold(one)}.", f"{fold(other)}."), key=len)
    return longer.startswith(shorter)
