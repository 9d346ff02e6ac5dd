import pytest

from monitor.errors import UserError
from monitor.events.formats.headers import find_header
from tests.events.decoding import NOON, decode_table, events, only_reject, refused, start_of, values

CLEAN = f"ts,score,region\n{NOON},0.25,eu\n{NOON},0.75,us\n"
FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "CRLF and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "single quotes": "'" + CLEAN.replace(",", "','").replace("\n", "'\n'")[:-1],
    "spaces around quotes": '"' + CLEAN.replace(",", '" , "').replace("\n", '"\n"')[:-1],
    "spaces after commas": CLEAN.replace(",", ", "),
    "empty rows": CLEAN.replace("\n", '\n\n,,\n  \n"",""\n'),
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "trailing commas on rows only": CLEAN.replace("u\n", "u,\n"),
    "a title": 'Scores; "March\nscore,0.5,\n\n' + CLEAN,
    "a separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "header in another case": CLEAN.replace("ts,score,region", " TS , Score,REGION"),
    "extra and reordered columns": f",region,x,score,ts\n0,eu,a,0.25,{NOON}\n1,us,b,0.75,{NOON}\n",
    "a repeated header": CLEAN.replace("eu\n", "eu\n\ufeffts,score,region\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_what_the_clean_file_gives(form):
    batch = decode_table(FORMS[form], segments=["region"])
    assert batch.rejects.examples == []
    assert events(batch) == events(decode_table(CLEAN, segments=["region"]))
    assert batch.scores.tolist() == [0.25, 0.75]


def test_a_quoted_field_holds_a_newline():
    text = f'Title\nts,note,score\n{NOON},"a\n""b"",\nc",0.5\n{NOON},"d\ne",7\n{NOON},f,x\n'
    batch = decode_table(text, fields={"id": "note"})
    assert batch.ids.to_list() == ['a\n"b",\nc']
    assert refused(batch) == [("e:6", "bad_score"), ("e:8", "bad_score")]
    assert batch.rejects.examples[0].text == f'{NOON},"d\ne",7'


def test_a_stray_quote_swallows_no_rows():
    notes = ['5" disk', '"open', "plain", '"closed"']
    text = "ts,score,note\n" + "".join(f"{NOON},0.5,{note}\n" for note in notes)
    batch = decode_table(text, segments=["note"])
    assert values(batch.segments["note"]) == ['5" disk', "plain", "closed"]
    assert refused(batch) == [("e:3", "malformed")]


def test_an_unquoted_decimal_comma_is_not_read_as_zero():
    batch = decode_table(f"ts,score\n{NOON}\n{NOON},0,93\n")
    assert refused(batch) == [("e:2", "missing_score"), ("e:3", "malformed")]


def test_bytes_that_are_not_utf8_matter_only_in_a_field_that_is_used():
    text = f"ts,score,note\n{NOON},0.5,café\n".encode("cp1252")
    assert len(decode_table(text)) == 1
    assert "UTF-8" in only_reject(decode_table(text, segments=["note"])).detail


def test_a_first_row_that_looks_like_compressed_data():
    assert len(decode_table(f"note,ts,score\nx^2,{NOON},0.5\n")) == 1


def test_a_header_with_other_names_gives_rejects_that_name_the_fix():
    reject = only_reject(decode_table(f"Report\ntimestamp;prob\n{NOON};0,5\n"))
    assert "fields.time = 'timestamp'" in reject.detail


def test_a_header_that_is_still_being_written_is_waited_for():
    for head in (b"", b"ts,score,reg"):
        assert start_of(head, final=False) is None
    title = start_of(b"Title\n", final=False)
    assert not title.prefix  # which says that there is no record yet
    start = start_of(b"Title\nts,score\n2026", final=False)
    assert (start.cursor.offset, start.cursor.line) == (15, 3)


def test_a_header_is_found_without_a_schema():
    header = find_header(f"My export;;\nwhen;p;land\n{NOON};0,5;de\n".encode(), [])
    assert (header.dialect.separator, header.dialect.columns) == (";", ("when", "p", "land"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (f"{NOON},0.5,eu\n{NOON},0.5,us\n".encode(), "no header"),
        (b"ts,score,score\n", "'score' twice"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_without_a_usable_header_is_refused(data, cause):
    with pytest.raises(UserError, match=cause):
        find_header(data, ["ts", "score"])


def test_two_stray_quotes_in_unquoted_tsv_do_not_hide_rows_silently():
    texts = ["a", '"hello', "b", 'bye"', '"two\nlines"']
    rows = "".join(f"2026-03-01T12:00:00Z\t0.5\t{text}\n" for text in texts)
    batch = decode_table("ts\tscore\ttext\n" + rows)
    assert (len(batch), refused(batch)) == (2, [("e:3", "malformed")])
