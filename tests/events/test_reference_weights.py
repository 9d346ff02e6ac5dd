import pytest

from monitor.errors import UserError
from monitor.estimation.recipe import ReferenceRows
from monitor.events.reference import read_reference
from monitor.events.schema import EventSchema

PLAIN = EventSchema(classes=("ham", "spam"))
WEIGHTED = EventSchema(classes=("ham", "spam"), reference_weight="weight")


@pytest.fixture
def read(tmp_path):
    def run(*weights, schema=WEIGHTED, name="weight", separator=",", score="0.25"):
        rows = [("label", "score", name), *(("ham", score, f'"{each}"') for each in weights)]
        path = tmp_path / "reference.csv"
        path.write_text("".join(separator.join(row) + "\n" for row in rows))
        return read_reference(path, schema)

    return run


def test_weights_stay_with_their_rows_when_one_is_left_out(tmp_path):
    path = tmp_path / "reference.csv"
    path.write_text("Label,Score, Weight\nspam,0.9,1\n,0.5,\nham,0.1,40.5\n")
    rows = ReferenceRows.of(read_reference(path, WEIGHTED))
    assert (rows.labels.tolist(), rows.weights.tolist()) == ([0, 1], [40.5, 1])


@pytest.mark.parametrize(
    ("written", "separator", "score", "value"),
    [
        ("1,500", ",", "0.25", 1500),
        ("1.500", ",", "0.25", 1.5),
        ("1,500", ";", "0,25", 1.5),
        ("1 500,5", ";", "0,25", 1500.5),
        ("1.500,5", ";", "0,25", 1500.5),
        ("1,500.5", ",", "0.25", 1500.5),
        ("2e-5", ",", "0.25", 2e-5),
    ],
)
def test_a_mark_is_read_as_in_the_rest_of_the_file(read, written, separator, score, value):
    assert read(2, written, separator=separator, score=score).weights.tolist() == [2, value]


@pytest.mark.parametrize(("written", "score"), [("1,500", "1"), ("1.500", "0,25")])
def test_a_mark_that_could_be_either_is_refused(read, written, score):
    with pytest.raises(UserError, match=r"line 3: .* decimals or for thousands"):
        read(2, written, separator=";", score=score)


@pytest.mark.parametrize("value", ["0", "-2", "inf", "heavy", "5%", "1e300"])
def test_a_bad_weight_is_an_error_with_its_line(read, value):
    with pytest.raises(UserError, match=rf"reference.csv: line 3: weight is '{value}', not a"):
        read(1, value, 2)


def test_missing_weights_are_counted(read):
    with pytest.raises(UserError, match=r"line 2 \(2 of 3 rows are refused\): weight has no value"):
        read("", 1, "NA")


def test_a_missing_or_taken_column_names_the_setting(read):
    with pytest.raises(UserError, match="no column 'weight' for reference_weight"):
        read(1, 2, name="w")
    with pytest.raises(UserError, match="reference_weight is 'score', which holds"):
        read(1, 2, schema=EventSchema(classes=("ham", "spam"), reference_weight="score"))


def test_chances_in_place_of_weights_get_a_warning(read):
    assert "look like chances" in read(1, 0.02, 0.02).warnings[0]
    assert read(1, 50).warnings == read(0.2, 0.8).warnings == ()


@pytest.mark.parametrize("name", ["weight", "Sample Weight", "sampleWeight", "ipw"])
def test_an_unused_weight_column_is_named(read, name):
    reference = read(1, 50, schema=PLAIN, name=name)
    assert reference.weights is None
    assert f'set reference_weight = "{name}"' in reference.warnings[0]


def test_an_unused_column_of_chances_is_not_offered_as_weights(read):
    [warning] = read(1, 0.02, schema=PLAIN, name="inclusion_probability").warnings
    assert "add a column of one over it" in warning


def test_columns_that_could_change_nothing_are_not_named(read):
    assert read(5, 5, schema=PLAIN).warnings == ()
    assert read("light", "heavy", schema=PLAIN).warnings == ()
    assert read(1, 50, schema=PLAIN, name="width").warnings == ()
    views = EventSchema(classes=PLAIN.classes, fields={"weight": "weight"}, weight_kind="exposure")
    assert read(1, 50, schema=views).warnings == ()


def test_weights_are_stored_and_change_only_the_digest_of_the_rows(read):
    rows, swapped, other = (ReferenceRows.of(read(*each)) for each in ((1, 50), (50, 1), (1, 60)))
    assert ReferenceRows.from_bytes(rows.to_bytes()).weights.tolist() == [1, 50]
    assert rows.digest() == swapped.digest() != other.digest()
    assert WEIGHTED.json_for_digest() == PLAIN.json_for_digest()
