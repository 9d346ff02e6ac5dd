from hypothesis import given
from hypothesis import strategies as st

from monitor.windows.segments import Segment


def test_the_three_forms_of_a_name():
    segments = Segment(), Segment("region", "eu"), Segment("region")
    assert [segment.name for segment in segments] == ["all", "region=eu", "region:overflow"]
    assert [segment.has_value for segment in segments] == [False, True, False]


_TEXT = st.lists(st.sampled_from(["a", "all", ":overflow", "=", " "]), min_size=1).map("".join)


@given(_TEXT.map(lambda field: field.replace("=", "b")), st.none() | _TEXT)
def test_any_segment_comes_back_from_its_name(field, value):
    assert Segment.parse(Segment(field, value).name) == Segment(field, value)
