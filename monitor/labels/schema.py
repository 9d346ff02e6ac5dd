"""How the records of a label source are written."""

from monitor.events.schema import PLACE, EventSchema
from monitor.settings import Name, Section

EXPORTED_TIME, EXPORTED_PREDICTION = "time", "predicted"  # Columns of `audit export`.


class LabelFields(Section):
    """Which field of a label's record holds what. By default the id is where events have it."""

    id: Name | None = None
    label: Name = "label"
    probability: Name = "probability"
    reviewer: Name = "reviewer"
    labelled_at: Name = "labelled_at"


class LabelSchema(EventSchema):
    """A label's record: its own fields, and perhaps those of its event."""

    counts_once_by_id = True

    label_fields: LabelFields = LabelFields()
    id_fields: tuple[str, ...] = ()
    """The first of these that has a value is the id."""

    @classmethod
    def of(cls, events: EventSchema, fields: LabelFields) -> "LabelSchema":
        values = {name: getattr(events, name) for name in EventSchema.model_fields}
        values["fields"] = events.with_fields(id="", label="", label_probability="").fields
        values |= {"each": None, "where": {}}  # They describe the events' log, not the labels'.
        ids = [fields.id] if fields.id else [events.fields.id, "id"]
        names = dict.fromkeys(name for name in ids if name and name != PLACE)
        return cls.model_construct(**values, label_fields=fields, id_fields=tuple(names))

    def extra_fields(self) -> tuple[str, ...]:
        own = self.label_fields
        details = own.label, own.probability, own.reviewer, own.labelled_at
        return *self.id_fields, *details, EXPORTED_TIME, EXPORTED_PREDICTION

    def leading_fields(self) -> dict[str, str]:
        return {
            "labels.fields.label": self.label_fields.label,
            "labels.fields.id": self.id_fields[0],
        }
