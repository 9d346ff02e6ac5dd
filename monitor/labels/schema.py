"""How the records of a label source are written."""

from monitor.events.schema import ASKED_CLASS, CLASS, PLACE, EventSchema, field_of_class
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
    has_ids: bool = True
    """Whether the events have them. If not, each label brings its event's time and scores."""

    @classmethod
    def of(cls, events: EventSchema, fields: LabelFields) -> "LabelSchema":
        if events.only_class:
            return cls.of(events.whole(), fields).by_class()[events.class_place]
        values = {name: getattr(events, name) for name in EventSchema.model_fields}
        values["fields"] = events.with_fields(id="", label="", label_probability="").fields
        if events.fields.score_class == fields.label:
            # In a label's record this is the true class, so the score there has no class.
            values["fields"] = values["fields"].model_copy(update={"score_class": "score_class"})
        values |= {"each": None, "where": {}}  # They describe the events' log, not the labels'.
        ids = [fields.id] if fields.id else [events.fields.id, "id"]
        names = dict.fromkeys(name for name in ids if name and name != PLACE)
        values["has_ids"] = bool(events.fields.id)
        return cls.model_construct(**values, label_fields=fields, id_fields=tuple(names))

    def label_columns(self) -> list[str]:
        """The fields that may hold a label. With `multi_label`, each class has one too."""
        field, whole = self.label_fields.label, self.whole()
        own = [field_of_class(field, name) for name in whole.classes if whole.multi_label]
        return own if own and CLASS in field else [field, *own]

    def extra_fields(self) -> tuple[str, ...]:
        own = self.label_fields
        asked = [ASKED_CLASS] if self.whole().multi_label else []
        details = *self.label_columns(), *asked, own.probability, own.reviewer, own.labelled_at
        return *self.id_fields, *details, EXPORTED_TIME, EXPORTED_PREDICTION

    def leading_fields(self) -> dict[str, str]:
        if self.multi_label:  # No one column has the labels, so what finds the event leads.
            found_by = {"labels.fields.id": self.id_fields[0], "fields.time": self.fields.time}
            return found_by if self.has_ids else dict(reversed(found_by.items()))
        return {
            "labels.fields.label": self.label_fields.label,
            "labels.fields.id": self.id_fields[0],
        }
