import pytest

from monitor.windows.nesting import are_disjoint, parts_by_field

NAMES = ["all", "a=1", "a=2", "b=x", "a=1,b=x", "a=2,b=x", "a=2,b=y", "a=3,b=z", "a,b:overflow"]


@pytest.mark.parametrize(
    ("first", "second", "disjoint"),
    [
        ("a=1", "a=2", True),
        ("a=1", "a:overflow", True),
        ("a=1,b=x", "a=2", True),
        ("a=1,b=x", "a=1,b=y", True),
        ("a=1", "a=1", False),
        ("a=1", "all", False),
        ("a=1", "b=x", False),
        ("a=1,b=x", "a=1", False),
        ("a=1", "a,b:overflow", False),
        ("a=1,2", r"a=1\,2,b=x", False),
    ],
)
def test_segments_are_disjoint_only_if_their_names_prove_it(first, second, disjoint):
    assert are_disjoint(first, second) == are_disjoint(second, first) == disjoint


def test_the_parts_of_all_are_the_other_segments():
    parts = parts_by_field("all", "all", NAMES)
    assert {field: len(own) for field, own in parts.items()} == {"a": 2, "a,b": 5, "b": 1}


def test_two_segments_are_divided_by_their_crossed_segments():
    both = [("a=1,b=x", "a=2,b=x"), ("a=1,b=y", "a=2,b=y")]
    assert parts_by_field("a=1", "a=2", NAMES) == {"a,b": both}
    assert parts_by_field("b=y", "b=y", NAMES) == {"a,b": [("a=2,b=y", "a=2,b=y")]}
    assert parts_by_field("a=1,2", "a=1,2", [r"a=1\,2,b=x"]) == {"a,b": [(r"a=1\,2,b=x",) * 2]}
    for pair in [("a=1", "b=x"), ("a:overflow", "a:overflow"), ("all", "a=1")]:
        assert parts_by_field(*pair, NAMES) == {}
