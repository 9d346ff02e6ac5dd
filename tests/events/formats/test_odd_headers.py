import pytest

from monitor.errors import UserError
from monitor.events.formats.headers import find_header
from monitor.events.formats.tables import read_table
from monitor.events.reference import read_reference
from monitor.events.schema import EventSchema


def test_header_with_an_unnamed_index_and_no_usual_name():
    header = find_header(b",created,proba\n0,1700000000,0.5\n1,1700000001,0.5\n", [])
    assert header.dialect.columns == ("", "created", "proba")


def test_column_is_named_like_a_pattern(tmp_path):
    (tmp_path / "a.csv").write_text("label,score,^x.*$\na,0.5,\n")
    assert read_table(tmp_path / "a.csv")["score"].to_list() == ["0.5"]


def test_one_column_is_not_both_the_truth_and_the_prediction(tmp_path):
    (tmp_path / "a.csv").write_text("label,other\na,b\nb,b\n")
    schema = EventSchema.model_validate({"classes": ["a", "b"], "fields": {"prediction": "label"}})
    with pytest.raises(UserError, match="both the true class"):
        read_reference(tmp_path / "a.csv", schema)
