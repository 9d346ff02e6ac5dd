from tests.cli.running import rows_of, run


def test_rejects_show_reason_place_and_text_with_exact_totals(eventful):
    malformed, bad_score = sorted(rows_of(eventful, "rejects"), key=lambda row: row["place"])
    assert (malformed["reason"], malformed["text"]) == ("malformed", "not json")
    assert "a.jsonl" in malformed["place"]
    assert "9006" in malformed["place"]
    assert rows_of(eventful, "rejects --reason bad_score --since 1d") == [bad_score]
    assert rows_of(eventful, "rejects --reason future") == []
    assert rows_of(eventful, "rejects --until 1d") == []
    assert (
        "1 shown of 2 in all: bad_score 1, malformed 1" in run(eventful, "rejects --limit 1").stderr
    )


def test_the_totals_follow_the_reason_and_not_the_times(eventful):
    remarks = run(eventful, "rejects --monitor mail --reason malformed --until 1d").stderr
    assert remarks == "0 shown of 1 in all: malformed 1.\n"
