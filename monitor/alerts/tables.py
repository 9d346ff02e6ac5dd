"""What the configuration's tables for rules and for receivers have in common."""

from typing import Annotated, TypeVar

from pydantic import BeforeValidator, Field

from monitor.settings import Name, Section

Item = TypeVar("Item")
OneOrMore = Annotated[
    tuple[Item, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]
"""A list of texts, where a single one may be written without brackets."""


class NamedTable(Section):
    """A table that is known by its name, or else by its kind."""

    kind: str
    name: Name | None = None

    @property
    def label(self) -> str:
        return self.name or self.kind


_Table = TypeVar("_Table", bound=NamedTable)


def with_distinct_labels(tables: tuple[_Table, ...]) -> tuple[_Table, ...]:
    """Number the unnamed tables of one kind (`slack`, `slack_2`); refuse a name used twice."""
    names = [table.name for table in tables if table.name]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"the name {repeated!r} is used twice: give each its own")
    taken, distinct = set(names), []
    for table in tables:
        if table.name is None:
            label, number = table.kind, 1
            while label in taken:
                number += 1
                label = f"{table.kind}_{number}"
            taken.add(label)
            table = table.model_copy(update={"name": label}) if number > 1 else table
        distinct.append(table)
    return tuple(distinct)
