"""The contract of a rule: settings that declare what it needs, and the `Rule` that they build."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Generic, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    Field,
    PrivateAttr,
    StringConstraints,
    field_validator,
)

from monitor.alerts.inputs import Arrivals, FinalSpan, FinalWindow, RuleContext
from monitor.alerts.records import Notice, Series
from monitor.alerts.sensitivity import Sensitivity
from monitor.alerts.state import State, StatePage, from_json, short_digest, to_json
from monitor.events.crossings import Crossing, fields_of
from monitor.settings import Name, NamedTable, OneOrMore
from monitor.spelling import suggestion
from monitor.windows.segments import ALL, Segment, usual_name

_RESERVED_LABELS = ("alertname", "monitor", "segment", "alert", "kind", "class")


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("a share lies between 0 and 1: write 0.05 for 5%")
    return value


Share = Annotated[float, Field(strict=True), AfterValidator(_share)]
_SegmentName = Annotated[str, StringConstraints(min_length=1, max_length=400)]
_LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z][a-zA-Z0-9_]*$", max_length=100)]


class Rule(Generic[State]):
    """Turns what a monitor has seen into notices. A kind overrides `advance` or `observe`.

    - For each series, notices alternate between firing and resolved, and start with firing.
    - It remembers only what `changes` returns, and may be rebuilt from that between any two calls.
    - Its notices do not depend on how event time is cut into spans.
    - A missing estimate is not a rate of zero. An alert ends once its segment has gone.
    """

    state_type: type[State]
    """A dataclass with defaults, of which `states` holds one for each segment."""
    switch_over = range(0)
    """The event times around the last change of reference, in which the model may have changed."""

    def __init__(self, config: "RuleConfig", context: RuleContext, stored: Sequence[StatePage]):
        self.config, self.context = config, context
        self.watched = config.watched(context.classes)
        self.states = {
            segment: from_json(self.state_type, text) for segment, page, text in stored if not page
        }
        self._edited: set[str] = set()

    def edit(self, segment: str) -> State:
        """A segment's state, in order to change it. Only what was edited is stored."""
        self._edited.add(segment)
        if segment not in self.states:
            self.states[segment] = self.state_type()
        return self.states[segment]

    def advance(self, span: FinalSpan) -> list[Notice]:
        """Read what has turned final. Each pane and window comes once, in order."""
        return []

    def observe(self, arrivals: Arrivals) -> list[Notice]:
        """Look at what has arrived. Called at every evaluation."""
        return []

    def sensitivities(self, latest: Mapping[str, FinalWindow]) -> list[Sensitivity]:
        """What it could see now in each series. `latest` has the newest final windows, by segment.

        A segment that is left out is not being watched. By default, the rule is never blind.
        """
        segments = sorted(filter(self.config.covers, {ALL, *self.states}))
        return [Sensitivity(each, name) for each in segments for name in self.watched.values()]

    def replay_span(self) -> int:
        """The seconds of history that a new or changed rule is given, to find what fires now."""
        return 0

    def useful_span(self) -> int:
        """The seconds of history that it would learn from. It gets them as far as that is quick."""
        return 0

    def recall(self, stored: Sequence[StatePage]) -> None:
        """Before the replay that a new reference causes: its state under the old one."""

    def take_over(self, stored: Sequence[StatePage], firing: Collection[Series]) -> set[Series]:
        """After the replay that an upgrade causes: its state in the earlier release.

        Returns those of the `firing` series whose alerts go on as they are. It must end them.
        """
        return set()

    def start_from(self, arrivals: Arrivals) -> None:
        """The rule is new or changed, and these arrivals came before it."""

    def changes(self) -> list[StatePage]:
        """The state that changed since the last call."""
        edited, self._edited = sorted(self._edited), set()
        return [(segment, 0, to_json(self.state_type, self.states[segment])) for segment in edited]


class RuleConfig(NamedTable):
    """The keys of a kind of rule, and all that the rest of the program knows about the kind."""

    rule_class: ClassVar[type[Rule[Any]]]
    on_by_default: ClassVar[bool] = False
    """Whether a monitor that lists no rules has it."""
    by_event_time: ClassVar[bool] = False
    """Whether it reads final windows, in `advance`. Otherwise it goes by the wall clock."""
    reads_panes: ClassVar[bool] = False
    """Whether `advance` needs the panes too."""
    restarts_on_new_reference: ClassVar[bool] = False
    """Whether it learns from readings, and so must replay when a new reference rescales them."""
    state_version: ClassVar[int] = 1
    """Raise it when the stored state changes its meaning. The rule then replays recent history."""
    always_in_digest: ClassVar[Sequence[str]] = ()
    """The keys that stored digests hold even at their defaults. Never add one."""

    labels: dict[_LabelName, Name] = Field(default={}, max_length=20)
    """Sent with each notification, for the receiver to route by."""

    def check(self, classes: Sequence[str], segment_fields: Sequence[str], step: int) -> None:
        """Raise ValueError if the settings do not suit this monitor."""

    def covers(self, segment: str) -> bool:
        """Whether it can fire for this segment."""
        return segment == ALL

    def for_class(self, name: str, is_first: bool) -> Self | None:
        """The rule as one class of a multi-label monitor has it, if it does.

        A rule without classes is about the stream, so it runs once, with the first class.
        """
        return self if is_first else None

    def watched(self, classes: Sequence[str]) -> dict[int, str]:
        """The classes that it can fire for, by index. A rule without classes has one, named ""."""
        return {0: ""}

    @property
    def reads_newest_panes(self) -> bool:
        """Whether it needs `Arrivals.newest_panes`, which costs a query at every evaluation."""
        return False

    def digest(self) -> str:
        """Stored state is used only while this stays the same. A key at its default is left out."""
        return short_digest([self.state_version, self.digested()])

    def digested(self) -> dict[str, Any]:
        left_out = {"name", "labels"} | (self.keys_at_default() - set(self.always_in_digest))
        return self.model_dump(mode="json", exclude=left_out)

    def earlier_digests(self) -> list[str]:
        """What these keys gave under an earlier `state_version`, which tells an upgrade."""
        return []

    @field_validator("labels")
    @classmethod
    def _refuse_reserved_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in _RESERVED_LABELS:
            if name in labels:
                raise ValueError(f"prevmon sets the label {name!r} itself: choose another name")
        return labels


class SegmentRuleConfig(RuleConfig):
    """The settings of a rule that fires for each segment."""

    segments: OneOrMore[_SegmentName] | None = Field(
        None, validation_alias=AliasChoices("segments", "segment")
    )
    """`all`, one segment such as `region=eu`, or a field such as `region` for all its values."""

    _segment_fields: tuple[str, ...] = PrivateAttr(default=())  # The monitor's, once checked.

    @field_validator("segments", mode="before")
    @classmethod
    def _crossings_by_name(cls, written: Any) -> Any:
        """A crossing may be written as the monitor's is."""
        if not isinstance(written, list):
            return written
        return [",".join(map(str, each)) if isinstance(each, list) else each for each in written]

    def covers(self, segment: str) -> bool:
        if (wanted := self.segments) is None or segment in wanted:
            return True
        field = Segment.parse(segment, self._segment_fields).field
        return field in wanted or usual_name(segment) in map(usual_name, wanted)

    def check(self, classes: Sequence[str], segment_fields: Sequence[str], step: int) -> None:
        self._segment_fields = tuple(segment_fields)
        read = {field for each in segment_fields for field in fields_of(each)}
        for name in self.segments or ():
            field, crossing = Segment.parse(name, segment_fields).field, Crossing.named_by(name)
            if crossing and crossing != field and read.issuperset(crossing.fields):
                field = crossing  # It was surely meant as one, though the monitor has none such.
            if name != ALL and {name, field}.isdisjoint(segment_fields):
                forms = (
                    f'"{each}", "' + "=VALUE,".join(fields_of(each)) + '=VALUE"'
                    for each in segment_fields
                )
                choices = ", ".join([f'"{ALL}"', *forms])
                raise ValueError(f"the monitor has no segment {name!r}: use {choices}")


class RateRuleConfig(SegmentRuleConfig):
    """The settings of a rule that fires for each segment and class."""

    classes: OneOrMore[Name] | None = Field(None, validation_alias=AliasChoices("class", "classes"))

    def for_class(self, name: str, is_first: bool) -> Self | None:
        if self.classes is None:
            return self.model_copy()
        return self.model_copy(update={"classes": (name,)}) if name in self.classes else None

    def watched(self, classes: Sequence[str]) -> dict[int, str]:
        # Two classes mirror each other, so by default the second stands for both.
        wanted = self.classes or (classes[1:] if len(classes) == 2 else classes)
        return {index: name for index, name in enumerate(classes) if name in wanted}

    def check(self, classes: Sequence[str], segment_fields: Sequence[str], step: int) -> None:
        for name in self.classes or ():
            if name not in classes:
                hint = suggestion(name, classes)
                raise ValueError(f"class {name!r} is not one of the monitor's: {hint}")
        super().check(classes, segment_fields, step)
