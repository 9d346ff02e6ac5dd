import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import UserError
from monitor.serve.api.json_rows import BrokenLine, read_json_rows

ROWS = st.lists(
    st.fixed_dictionaries({"id": st.text(), "label": st.text()}), min_size=1, max_size=3
)


def read(body, limit=1000):
    return read_json_rows(body if isinstance(body, bytes) else body.encode(), "labels", limit)


@given(ROWS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_every_form_gives_the_same_rows(rows, encoding):
    lines = [json.dumps(row, ensure_ascii=False) for row in rows]
    forms = [json.dumps(rows), json.dumps({"labels": rows}, indent=2), "".join(lines)]
    forms += ["\r\n\r\n".join(lines), "\n".join(json.dumps(row, indent=1) for row in rows)]
    for form in forms:
        assert read(form.encode(encoding)).rows == rows
    assert read("\n".join([*lines, "{broken"])).rows[:-1] == rows


@given(st.binary() | st.text('[]{}",:1e\n\\').map(str.encode))
def test_any_bytes_give_rows_or_a_message(body):
    try:
        assert isinstance(read(body).rows, list)
    except UserError as error:
        assert "the body is" in str(error)


def test_numbers_keep_their_digits():
    rows = read('[{"id": 123456789012345678901234567890}, {"id": 7.0}, {"id": NaN}]').rows
    assert [row["id"] for row in rows] == ["123456789012345678901234567890", "7", None]


def test_a_broken_line_keeps_its_place():
    first, broken, deep, last = read('{"id": 1}\n{"id": \n' + "[" * 100_000 + '\n{"id": 2}').rows
    assert (first, last) == ({"id": "1"}, {"id": "2"})
    assert isinstance(broken, BrokenLine)
    assert "nested too deeply" in deep.why


@pytest.mark.parametrize(
    "body",
    ['[\n{"id": 1},\n{"id": 2}\n', '{"labels": [\n{"id": 1}\n', "id,label\n1,spam", "[" * 100_000],
    ids=["array", "object", "csv", "deep"],
)
def test_a_broken_document_is_refused_whole(body):
    with pytest.raises(UserError, match="neither JSON nor JSON Lines"):
        read(body)


def test_reading_stops_past_the_limit():
    assert len(read("{}\n" * 100, limit=5).rows) == len(read("{}\nx\n" * 100, limit=5).rows) == 6
