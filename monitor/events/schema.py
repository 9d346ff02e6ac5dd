"""How a monitor's events are written."""

import re
import unicodedata
import zoneinfo
from itertools import chain
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from monitor.advice import Setting
from monitor.events.choices import WEIGHT_MEANINGS, ScoreScale, WeightKind
from monitor.events.crossings import SegmentField, fields_of, refuse_reordered
from monitor.events.paths.syntax import EVERY, dotted, lists_of
from monitor.settings import MAX_NAME_LENGTH, Duration, Name, Section
from monitor.spelling import nearest

# A pane grows with the classes, and every segment field adds a pane for each event to go into.
MAX_CLASSES, MAX_SEGMENT_FIELDS = 100, 16
# Each dot in a name may be part of a key or a step into an object, and every reading is tried.
MAX_FIELD_DEPTH = 16
MAX_CONDITIONS = 16
PLACE = "@place"
"""As `fields.id`: an event's id is where its record lies, and its time."""
CLASS = "{class}"
"""In a field's name: each class's name in turn."""
ASKED_CLASS = "class"
"""A label's record with this field answers that class alone, in the plain field."""

# The first release put these keys in the stored digest whatever their values. Never add to them.
_ALWAYS_IN_DIGEST = {
    *("classes", "fields", "segments", "reference_by", "weight_kind", "score_scale"),
    *("timezone", "time_format", "max_future"),
}
_ROLES_ALWAYS_IN_DIGEST = {
    "time",
    "score",
    "prediction",
    "weight",
    "id",
    "label",
    "label_probability",
}

_DIRECTIVE = re.compile(r"%(?:[-_0]?[A-Za-z]|[:#]z|\.?[369]?f|%)?")
_DIRECTIVE_LETTERS = frozenset("aAbBdDeFfHhIjklMmpPRSTYyz%")

Wanted = str | bool | int | float
"""A value that `where` asks for."""


def fold(name: str) -> str:
    """The form in which names are compared: without regard to case, stray spaces or encoding."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def absence_of(name: str) -> str:
    """What a multi-label class is told apart from. It has no estimate of its own."""
    return f"not {name}"[:MAX_NAME_LENGTH]


def field_of_class(field: str, name: str) -> str:
    """Where one class of a multi-label record has its yes or no."""
    return field.replace(CLASS, name) if CLASS in field else f"{field}_{name}"


class Fields(Section):
    """Which field of an event holds what. A dotted name reaches into nested JSON."""

    time: Name = "ts"
    score: Name = "score"
    prediction: Name | None = None
    weight: Name | None = None
    id: Name | None = None
    label: Name | None = None
    label_probability: Name | None = None
    score_class: Name | None = None

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if self.prediction and self.score != "score":
            raise ValueError(
                f"{Setting.SCORE_FIELD.advise()} or {Setting.PREDICTION_FIELD}, not both"
            )
        if self.prediction and self.score_class:
            raise ValueError(
                f"{Setting.SCORE_CLASS_FIELD} goes with a score: "
                f"remove it, or {Setting.PREDICTION_FIELD}"
            )
        if CLASS in self.score and self.score_class:
            raise ValueError(
                f"{self.score!r} names each score's class: remove {Setting.SCORE_CLASS_FIELD}"
            )
        if self.label_probability and not self.label:
            raise ValueError(f"{Setting.LABEL_PROBABILITY_FIELD} needs {Setting.LABEL_FIELD}")
        roles: dict[str, str] = {}
        for role, name in self.named().items():
            if roles.setdefault(name, role) != role:
                raise ValueError(
                    f"{Setting.for_field(roles[name])} and {Setting.for_field(role)} "
                    f"are both {name!r}: each needs a field of its own"
                )
        return self

    def named(self) -> dict[str, str]:
        """The fields in use, by role."""
        unused = "score" if self.prediction else "prediction"
        return {role: name for role, name in self if name and name != PLACE and role != unused}


class ReferenceFields(Section):
    """The reference's columns, where they have other names than the events' fields."""

    label: Name | None = None
    score: Name | None = None
    score_class: Name | None = None
    prediction: Name | None = None


class EventSchema(Section):
    """The keys of `[[monitor]]` that the decoder and the reference reader need."""

    counts_once_by_id: ClassVar[bool] = False
    """Whether a record may be read twice without harm, so that its file can be edited."""

    classes: tuple[Name, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    multi_label: bool = False
    fields: Fields = Fields()
    each: Name | None = None
    where: dict[Name, Annotated[tuple[Wanted, ...], Field(min_length=1)]] = Field(
        default_factory=dict, max_length=MAX_CONDITIONS
    )
    segments: tuple[SegmentField, ...] = Field(default=(), max_length=MAX_SEGMENT_FIELDS)
    reference_by: Name | None = None
    reference_weight: Name | None = None
    reference_fields: ReferenceFields = ReferenceFields()
    weight_kind: WeightKind | None = None
    score_scale: ScoreScale = "probability"
    top_scores: int | None = Field(default=None, ge=1, le=MAX_CLASSES)
    timezone: str = "UTC"
    time_format: str | None = Field(default=None, max_length=100)
    max_future: Duration = 86_400

    _among: tuple[str, ...] = PrivateAttr(default=())
    """In the copy for one class of a multi-label schema: all of that schema's classes."""

    def by_class(self) -> tuple[Self, ...]:
        """With `multi_label`, a copy for each class against its absence. Otherwise just this."""
        return tuple(map(self._for_class, self.classes)) if self.multi_label else (self,)

    def _for_class(self, name: str) -> Self:
        copy = self.model_copy(update={"classes": (absence_of(name), name), "multi_label": False})
        copy._among = self.classes
        return copy

    @property
    def only_class(self) -> str | None:
        """The class that `by_class` made this copy for."""
        return self.classes[1] if self._among else None

    @property
    def class_place(self) -> int:
        """Its index in what `by_class` gave."""
        return self._among.index(self.classes[1]) if self._among else 0

    def whole(self) -> Self:
        """How the records are written: for one class's copy, they hold all the classes."""
        if not self._among:
            return self
        copy = self.model_copy(update={"classes": self._among, "multi_label": True})
        copy._among = ()
        return copy

    @property
    def segment_fields(self) -> list[str]:
        """The fields that `segments` reads, alone or crossed."""
        return list(dict.fromkeys(field for each in self.segments for field in fields_of(each)))

    def wanted_fields(self) -> set[str]:
        """Every field that an event may be read from. No other is looked at."""
        if self._among:
            return self.whole().wanted_fields()
        scores = self.score_fields()
        groups = [self.reference_by] if self.reference_by else []
        named = self._plain_fields()
        answers = self.answer_fields()
        named += [*self.where, *filter(None, [self.each])]
        return {*named, *self.segment_fields, *scores, *groups, *answers, *self.extra_fields()}

    def score_fields(self) -> tuple[str, ...]:
        """Every field that scores are read from."""
        fields = self.fields
        if fields.prediction:
            return ()
        own = [] if CLASS in fields.score else [fields.score]
        own += [fields.score_class] if fields.score_class and not self.fixed_score_class else []
        return tuple(dict.fromkeys([*own, *chain.from_iterable(self.class_field_sets())]))

    def class_field_sets(self) -> list[tuple[str, ...]]:
        """The ways in which each class may have its score in a field of its own, in order."""
        score = self.fields.score
        if CLASS in score:
            return [tuple(score.replace(CLASS, name) for name in self.classes)]
        sets = [tuple(f"p_{name}" for name in self.classes)]
        others = [*self.fields.named().values(), *self.segment_fields, self.reference_by or ""]
        if set(map(fold, self.classes)).isdisjoint(map(fold, others)):
            sets.append(self.classes)
        return sets

    @property
    def fixed_score_class(self) -> str | None:
        """The class, if `fields.score_class` is not a field but "@" and a class's name."""
        stated = fold(self.fields.score_class or "")
        return next((name for name in self.classes if stated == f"@{fold(name)}"), None)

    def _plain_fields(self) -> list[str]:
        """The named fields, but for those of the scores."""
        return [name for role, name in self.fields.named().items() if not role.startswith("score")]

    def answer_fields(self) -> list[str]:
        """With `multi_label`, the fields in which each class has its own label or prediction."""
        named = filter(None, [self.fields.label, self.fields.prediction] * self.multi_label)
        return [field_of_class(field, name) for field in named for name in self.classes]

    def extra_fields(self) -> tuple[str, ...]:
        """Fields that are read as text although an estimate does not need them."""
        return ()

    def leading_fields(self) -> dict[str, str]:
        """By setting, the two that make an example of a header. A table must have the first."""
        score = self.fields.prediction or self.fields.score.replace(CLASS, self.classes[-1])
        if self.each and (outermost := lists_of(self.each)[0]):
            return {Setting.EACH.value: outermost, Setting.TIME_FIELD.value: self.fields.time}
        return {Setting.TIME_FIELD.value: self.fields.time, Setting.SCORE_FIELD.value: score}

    def with_fields(self, **names: str | None) -> Self:
        """A copy that reads some roles from other fields. It is not validated again."""
        return self.model_copy(update={"fields": self.fields.model_copy(update=names)})

    def json_for_digest(self) -> str:
        """How events are read. A key added after the first release counts only off its default."""
        keys = EventSchema.model_fields.keys() - (self.keys_at_default() - _ALWAYS_IN_DIGEST)
        keys -= {"reference_weight", "reference_fields"}  # They have no bearing on events.
        later_roles = self.fields.keys_at_default() - _ROLES_ALWAYS_IN_DIGEST
        return self.model_dump_json(include=keys, exclude={"fields": later_roles})

    @field_validator("classes", mode="before")
    @classmethod
    def _numbers_as_names(cls, classes: object) -> object:
        if not isinstance(classes, list | tuple):
            return classes
        return [str(name).lower() if isinstance(name, int) else name for name in classes]

    @field_validator("classes", "segments")
    @classmethod
    def _check_distinct(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        seen: dict[str, str] = {}
        for name in names:
            if (first := seen.get(fold(name))) is not None:
                also = "" if first == name else f" (as {first!r}: case and spacing do not count)"
                raise ValueError(f"{name!r} is listed twice{also}")
            seen[fold(name)] = name
        return names

    @field_validator("segments")
    @classmethod
    def _check_segment_fields(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if "=" in name:
                raise ValueError(
                    f"{name!r} holds '=': list the field, as in \"region\", "
                    "and each of its values becomes a segment"
                )
        refuse_reordered(names)
        return names

    @field_validator("where", mode="before")
    @classmethod
    def _conditions_as_lists(cls, table: Any) -> Any:
        """TOML makes a table of a dotted key. The order must not change a digest."""
        if not isinstance(table, dict):
            raise ValueError('write a table of fields and values, as in { name = "toxicity" }')
        conditions, queue = {}, list(table.items())
        for path, value in queue:
            if isinstance(value, dict) and value:
                queue += [(f"{path}.{key}", inner) for key, inner in value.items()]
                continue
            conditions[path] = value if isinstance(value, list | tuple) else [value]
            if not (conditions[path] and all(isinstance(v, Wanted) for v in conditions[path])):
                raise ValueError(f"{path!r} needs a text, a number, true, false or a list of them")
        return dict(sorted(conditions.items()))

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        if name.upper() == "UTC":
            return "UTC"
        zones = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
        for machine_specific in ("localtime", "factory"):
            zones.pop(machine_specific, None)
        if name.lower() not in zones:
            example = nearest(name, zones.values()) or "Europe/Berlin"
            raise ValueError(f'{name!r} is not a time zone: use an IANA name such as "{example}"')
        return zones[name.lower()]

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, pattern: str | None) -> str | None:
        if pattern is None or pattern == "%s":
            return pattern
        example = 'as in "%d/%m/%Y %H:%M:%S"'
        letters = set()
        for directive in _DIRECTIVE.findall(pattern):
            if directive == "%" or directive[-1] not in _DIRECTIVE_LETTERS:
                raise ValueError(f"{directive!r} is not supported: use strptime codes, {example}")
            letters.add(directive[-1])

        def has(any_of: str) -> bool:
            return not letters.isdisjoint(any_of)

        if not (has("FD") or (has("Yy") and (has("j") or (has("mbBh") and has("de"))))):
            raise ValueError(f"{pattern!r} needs a year, a month and a day, {example}")
        if has("HIklRT") != has("MRT") or (has("Sz") and not has("MRT")):
            raise ValueError(f"{pattern!r} needs the hour and the minute together, {example}")
        if has("Il") != has("pP"):
            raise ValueError(f"{pattern!r} needs %I and %p together, or %H alone")
        if has("f") and (not has("ST") or re.search(r"(?<![.,])%f", pattern)):
            raise ValueError(f'{pattern!r}: a fraction follows the seconds, as "%S.%f" or "%S%3f"')
        return pattern

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        weight, kind = Setting.WEIGHT_FIELD, Setting.WEIGHT_KIND
        if self.fields.weight and not self.weight_kind:
            kinds = "; ".join(f'"{name}" if {meaning}' for name, meaning in WEIGHT_MEANINGS.items())
            raise ValueError(f"{weight} needs {kind}: {kinds}")
        if self.weight_kind and not self.fields.weight:
            raise ValueError(f"{kind} needs {weight}, the field that holds the weight")
        if self.fields.prediction and self.score_scale != "probability":
            raise ValueError(
                f"{Setting.SCORE_SCALE} does not apply to {Setting.PREDICTION_FIELD}: remove one"
            )
        if self.top_scores and (self.fields.prediction or self.multi_label):
            raise ValueError(f"{Setting.TOP_SCORES} is for scores that sum to 1: remove it")
        return self

    @model_validator(mode="after")
    def _check_paths(self) -> Self:
        lists = len(lists_of(self.each)) if self.each else 0
        for name in sorted(self.wanted_fields()):
            if dotted(name).count(".") >= MAX_FIELD_DEPTH:
                raise ValueError(f"{name!r} is nested past the limit of {MAX_FIELD_DEPTH} levels")
            if name.count(EVERY) > lists:
                each = Setting.EACH.advise(f'"{name.rpartition(EVERY)[0]}{EVERY}"')
                raise ValueError(
                    f"{name!r} names every item of a list: if each is an event, {each}; "
                    "or else name one, as with [0]"
                )
        return self
