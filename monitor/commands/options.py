"""What a configuration would say, for the commands that take it from their options."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from monitor.advice import Setting
from monitor.errors import UserError
from monitor.estimation.recipe import QuantifierSettings
from monitor.events.class_reference import multi_label_classes
from monitor.events.form_watch import FormWatch
from monitor.events.formats.frames import Table
from monitor.events.reference import Reference, reference_classes
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema, Fields, ReferenceFields
from monitor.validation import validated

FORM_OPTIONS = {
    Setting.MULTI_LABEL: "--multi-label",
    Setting.SCORE_FIELD: "--score-field",
    Setting.SCORE_CLASS_FIELD: "--score-class-field",
    Setting.PREDICTION_FIELD: "--prediction-field",
    Setting.SCORE_SCALE: "--score-scale",
    Setting.TOP_SCORES: "--top-scores",
    Setting.EACH: "--each",
    Setting.WHERE: "--where",
    Setting.REFERENCE_LABEL: "--reference-label",
    Setting.REFERENCE_SCORE: "--reference-score",
    Setting.REFERENCE_SCORE_CLASS: "--reference-score-class",
    Setting.REFERENCE_PREDICTION: "--reference-prediction",
}
"""How the classifier's output is written, for the commands that have no configuration."""


def schema_from_options(reference: Table, keys: Mapping[str, Any]) -> EventSchema:
    """From some keys of `[[monitor]]`. Without `classes`, they are the reference's."""
    fields = validated(Fields, keys.get("fields", {}), under=["fields"])
    own = validated(ReferenceFields, keys.get("reference_fields", {}), under=["reference_fields"])
    classes = keys.get("classes")
    if classes is None and keys.get("multi_label"):
        classes = multi_label_classes(reference, fields, own)
    elif classes is None:
        classes = reference_classes(reference, fields, own, keys.get("where"))
    names = classes.split(",") if isinstance(classes, str) else classes
    return validated(EventSchema, {**keys, "classes": names, "fields": fields})


def state_codes(reference: Reference, watch: FormWatch, classes_given: bool) -> list[str]:
    """Remarks on how 0 and 1 were matched to the classes. Raises UserError if that is a guess."""
    if watch.codes and not (classes_given or reference.shows_order):
        first, second = watch.classes
        raise UserError(
            f"the events' {shown(next(iter(watch.codes)))} has 0 and 1, or false and true, and the "
            f"reference does not show which is {shown(first)} and which {shown(second)}: "
            f"{Setting.CLASSES.advise()}, with the class that 1 stands for second"
        )
    return [f"{way[0].upper()}{way[1:]}." for way in (*reference.codes, *watch.codes.values())]


def parse_method(text: str) -> QuantifierSettings:
    """A value of `--method`: `method`, or `method:key=value,key=value`."""
    method, _, rest = text.partition(":")
    parameters = {}
    try:
        for item in filter(None, rest.split(",")):
            key, equals, value = item.partition("=")
            if not equals:
                raise UserError("write parameters as in emq:calib_function=bcts")
            parameters[key.strip()] = _typed(value.strip())
        return QuantifierSettings.with_defaults(text, method, parameters)
    except UserError as error:
        raise UserError(f"--method {text}: {error}") from None


def _typed(text: str) -> bool | int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)
