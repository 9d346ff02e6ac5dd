import pytest
from pydantic import ValidationError

from monitor.events import schema as schemas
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
        ({"fields": {"score": "a." * 16 + "b"}}, "nested past"),
    ],
)
def test_a_contradictory_schema_is_refused_with_the_way_out(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        schema(**settings)


def test_classes_may_be_written_as_numbers_or_booleans():
    assert schema(classes=[0, 1]).classes == ("0", "1")
    assert schema(classes=[False, True]).classes == ("false", "true")


RELEASED_DEFAULTS = (
    '{"classes":["ham","spam"],"fields":{"time":"ts","score":"score","prediction":null,'
    '"weight":null,"id":null,"label":null,"label_probability":null},"segments":[],'
    '"reference_by":null,"weight_kind":null,"score_scale":"probability","timezone":"UTC",'
    '"time_format":null,"max_future":86400}'
)


def test_json_for_the_digest_is_the_first_releases():
    assert schema(classes=["ham", "spam"]).json_for_digest() == RELEASED_DEFAULTS
    fields = {"time": "a.t", "prediction": "v", "weight": "w", "id": "i", "label": "l"}
    unusual = schema(
        classes=["ham", "späm"],
        fields=fields | {"label_probability": "q"},
        segments=["r"],
        reference_by="m",
        weight_kind="count",
        timezone="europe/berlin",
        time_format="%d/%m/%Y",
        max_future="2h",
    )
    assert unusual.json_for_digest() == (
        '{"classes":["ham","späm"],"fields":{"time":"a.t","score":"score","prediction":"v",'
        '"weight":"w","id":"i","label":"l","label_probability":"q"},"segments":["r"],'
        '"reference_by":"m","weight_kind":"count","score_scale":"probability",'
        '"timezone":"Europe/Berlin","time_format":"%d/%m/%Y","max_future":7200}'
    )


def test_a_key_added_later_counts_in_the_digest_only_off_its_default(monkeypatch):
    # As if the first release had had neither `max_future` nor `fields.id`.
    for name, later in (("_ALWAYS_IN_DIGEST", "max_future"), ("_ROLES_ALWAYS_IN_DIGEST", "id")):
        monkeypatch.setattr(schemas, name, getattr(schemas, name) - {later})
    before = RELEASED_DEFAULTS.replace(',"max_future":86400', "").replace('"id":null,', "")
    assert schema(classes=["ham", "spam"]).json_for_digest() == before
    assert '"max_future":60' in schema(max_future="1m").json_for_digest()
    assert '"id":"key"' in schema(fields={"id": "key"}).json_for_digest()
