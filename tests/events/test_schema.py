import pytest
from pydantic import ValidationError

from tests.events.decoding import schema


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"classes": ["spam", "Spam "]}, "listed twice"),
        ({"classes": [str(number) for number in range(101)]}, "at most 100"),
        ({"segments": ["region", "region"]}, "listed twice"),
        ({"segments": ["region=eu"]}, "list the field"),
        ({"timezone": "Europe/Berln"}, "Europe/Berlin"),
        ({"timezone": "localtime"}, "not a time zone"),
        ({"time_format": "dd/MM/yyyy"}, "needs a year"),
        ({"time_format": "%d/%m/%Y %H"}, "hour and the minute"),
        ({"time_format": "%d/%m/%Y %I:%M"}, "%I and %p"),
        ({"time_format": "%d/%m/%Y %H:%M %Z"}, "'%Z' is not supported"),
        ({"time_format": "%d/%m/%Y %H:%M.%f"}, "follows the seconds"),
        ({"time_format": "%d/%m/%Y %H%M%S%f"}, "follows the seconds"),
        ({"fields": {"weight": "w"}}, "needs weight_kind"),
        ({"weight_kind": "count"}, "needs fields.weight"),
        ({"fields": {"score": "p", "prediction": "y"}}, "not both"),
        ({"fields": {"prediction": "y"}, "score_scale": "logit"}, "does not apply"),
        ({"fields": {"prediction": "y", "label": "y"}}, "a field of its own"),
        ({"fields": {"label_probability": "q"}}, "needs fields.label"),
        ({"fields": {"score": "a." * 8 + "b"}}, "nested past"),
    ],
)
def test_a_contradictory_schema_is_refused_with_the_way_out(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        schema(**settings)


def test_classes_may_be_written_as_numbers_or_booleans():
    assert schema(classes=[0, 1]).classes == ("0", "1")
    assert schema(classes=[False, True]).classes == ("false", "true")
