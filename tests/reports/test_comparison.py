"""`compare_sets` on simulated periods."""

from collections import defaultdict

import numpy as np
import pytest

from monitor.errors import UserError
from monitor.estimation.difference import Difference
from monitor.quantifiers.sample import Basis
from monitor.reports.comparison import COLUMNS, compare_sets
from monitor.reports.comparison.selection import largest, table_rows, within
from testkit.comparisons import Classifier

TWO = Classifier()
FOUR = [4000] * 4


@pytest.fixture(scope="module")
def reference():
    return TWO.fit(np.random.default_rng(0), methods=("auto", "cc"))


@pytest.fixture
def compare(reference):
    def run(before, after, seen=None, options=None, **both):
        rng = np.random.default_rng(1)
        against = TWO.period(rng, reference, *before, **both)
        these = TWO.period(rng, reference, *after, seen=seen, **both)
        found = compare_sets(reference, these, against, names=("May", "April"), **options or {})
        assert_adds_up(found.rows)
        return found

    return run


def assert_adds_up(rows):
    wholes = {row["class"]: row["difference"] for row in rows if row["field"] is None}
    sums = defaultdict(float)
    for row in rows[len(wholes) :]:
        assert row["contribution"] == pytest.approx(row["from_rate"] + row["from_mix"], abs=1e-15)
        sums[row["field"], row["class"]] += row["contribution"]
    assert sums == pytest.approx({key: wholes[key[1]] for key in sums}, abs=1e-12)


def spam(found):
    return {row["segment"]: row for row in found.rows if row["class"] == "spam"}


def findings(found):
    return {name: row["finding"] for name, row in spam(found).items() if row["finding"]}


def test_a_rise_in_one_segment_is_named_and_another_fields_segments_are_not(compare):
    found = compare((FOUR, 0.05), (FOUR, [0.05, 0.17, 0.05, 0.05]), others={"os": 3})
    assert findings(found) == {"region=1": "rate"}
    assert list(spam(found))[:2] == ["all", "region=1"]
    assert all(tuple(row) == COLUMNS for row in found.rows)
    sizes = [abs(row["contribution"]) for row in found.rows[2::2]]
    assert sizes == sorted(sizes, reverse=True)
    assert [row["class"] for row in found.rows] == ["ham", "spam"] * 8
    assert spam(found)["region=1"]["from_rate"] == pytest.approx(0.03, abs=0.006)
    assert found.sentence.startswith("The rate of spam is up by ")
    assert "mostly because it rose in region=1 (" in found.sentence
    assert found.sentence.endswith("assuming that the classifier errs alike on both sides.")


@pytest.mark.parametrize(
    ("after", "ending"),
    [
        ([0.07, 0.08, 0.16, 0.26], " with none standing out"),
        ([0.02, 0.04, 0.2, 0.4], ", and by more points in region=3 ("),
    ],
)
def test_segments_that_move_alike_in_points_or_in_proportion_are_not_blamed(compare, after, ending):
    found = compare((FOUR, [0.01, 0.02, 0.1, 0.2]), (FOUR, after))
    assert not findings(found)
    assert f"spread across the segments{ending}" in found.sentence


def test_a_segment_with_nearly_all_the_traffic_is_where_the_change_is(compare):
    found = compare(([9000, 40, 40], 0.05), ([9000, 40, 40], [0.08, 0.05, 0.05]))
    assert ", mostly in region=0 (" in found.sentence


def test_a_segment_that_only_takes_anothers_place_is_not_the_main_cause(compare):
    found = compare(([4000, 4000, 0], [0.05, 0.3, 0.3]), ([4000, 0, 4000], [0.15, 0.3, 0.3]))
    assert ", mostly in region=0 (" in found.sentence
    assert "mostly because" not in found.sentence


def test_a_minor_finding_does_not_hide_the_main_cause(compare):
    found = compare(([9000, 500], 0.05), ([9000, 500], [0.12, 0.5]))
    assert "spread across the segments, and partly because it rose in region=1" in found.sentence


def test_rates_that_do_not_differ_by_the_difference_are_not_in_the_sentence(reference):
    rng, both = np.random.default_rng(0), np.array([1.0, 0.0])
    sets = (TWO.period(rng, reference, [100], 0.0) for _ in range(2))
    figures = np.array([[-0.02, 0.02], [-0.03, 0.01], [-0.01, 0.03], [0.001, 0.001]])
    known = Difference(both, both, *figures, Basis.LABEL_SHIFT, True)
    sentence = compare_sets(reference, *sets, names=("May", "April"), known=known).sentence
    assert "up by 2.0 points (95% interval 1.0 to 3.0) from April to May," in sentence


def test_an_assumption_that_the_scores_contradict_is_said_to_be_in_doubt(reference):
    rng = np.random.default_rng(0)
    sets = (Classifier(s).period(rng, reference, [4000], 0.1) for s in (1.5, 3.0))
    assert compare_sets(reference, *sets).sentence.endswith("both sides, which is in doubt.")


def test_a_growing_segment_is_blamed_only_if_its_rate_is_not_the_average(compare):
    rates = [0.05, 0.35, 0.2, 0.2]
    average = compare((FOUR, rates), ([4000, 4000, 4000, 20_000], rates))
    assert not findings(average)
    assert abs(spam(average)["region=3"]["from_mix"]) < 0.004
    assert average.sentence.startswith("There is no clear change")
    high = compare((FOUR, rates), ([4000, 20_000, 4000, 4000], rates))
    assert findings(high) == {"region=1": "mix"}
    assert (
        "region=1, where the rate is high, grew from 25.0% to 62.5% of the traffic" in high.sentence
    )


def test_simpsons_paradox_is_told_as_one(compare):
    found = compare(([2000, 8000], [0.05, 0.3]), ([8000, 2000], [0.09, 0.35]))
    assert all(row["from_rate"] > 0 > row["from_mix"] for row in list(spam(found).values())[1:])
    assert "is down by" in found.sentence
    assert "although at the same mix by region it would be" in found.sentence
    assert "points higher" in found.sentence


def test_changes_that_cancel_are_named_under_an_unchanged_whole(compare):
    found = compare((FOUR, 0.12), (FOUR, [0.04, 0.2, 0.12, 0.12]))
    assert findings(found) == {"region=0": "rate", "region=1": "rate"}
    assert found.sentence.startswith("There is no clear change")


def test_new_gone_and_tiny_segments_and_events_without_the_field_all_contribute(compare):
    rates = [0.05, 0.5, 0.05, 0.05, 0.05]
    found = compare(([6000, 0, 900, 7, 800], rates), ([6000, 900, 0, 9, 800], rates), unnamed=1)
    rows = spam(found)
    assert findings(found)["region=1"] == "mix"
    assert (rows["region=1"]["from_rate"], rows["region=1"]["against"]) == (0, None)
    assert rows["region=1"]["note"] == "There are no events in April."
    assert (rows["region=2"]["events"], rows["region=2"]["share"]) == (0, 0)
    assert rows["region=3"]["difference"] is None
    assert "min_events" in rows["region=3"]["note"]
    assert abs(rows["region=3"]["contribution"]) < 0.001
    assert (rows["region:rest"]["events"], rows["region:rest"]["against_events"]) == (800, 800)


def test_a_rise_among_the_events_without_the_field_is_not_laid_on_a_segment(compare):
    found = compare((FOUR, 0.05), (FOUR, [0.05, 0.05, 0.05, 0.2]), unnamed=1)
    assert findings(found) == {"region:rest": "rate"}


def test_shares_go_by_weight(compare):
    def weigh(rng, regions):
        return np.where(regions == 0, 9.0, 1.0)

    rows = spam(compare(([4000, 4000], 0.1), ([4000, 4000], [0.1, 0.3]), weigh=weigh))
    assert rows["region=1"]["share"] == pytest.approx(0.1)
    assert rows["region=1"]["contribution"] == pytest.approx(0.02, abs=0.004)


def test_a_field_that_one_side_lacks_gives_no_split(reference):
    rng = np.random.default_rng(2)
    these, against = (TWO.period(rng, reference, [500, 500], [0.05, 0.5]) for _ in range(2))
    found = compare_sets(reference, these, {"all": against["all"]})
    assert [row["contribution"] for row in found.rows if row["field"]] == [None] * 4
    assert found.remarks[0].startswith("There is no split by region")
    with pytest.raises(UserError, match="itself"):
        compare_sets(reference, these, these, segment="region=0")


def test_a_count_that_corrects_nothing_says_so(compare):
    found = compare((FOUR, 0.05), (FOUR, 0.1), options={"quantifier": "cc", "class_name": "ham"})
    assert {(row["quantifier"], row["class"]) for row in found.rows} == {("cc", "ham")}
    assert found.sentence.startswith("The rate of ham is down")
    assert found.sentence.endswith("not corrected for the classifier's errors.")


def false_alarms_in_region_1(truth, regions):
    return np.where((regions == 1) & (np.arange(len(truth)) % 6 == 0), 1, truth)


def test_labels_tell_a_change_of_the_classifier_from_one_of_the_rate(compare):
    drifted = compare((FOUR, 0.05), (FOUR, 0.05), false_alarms_in_region_1, labelled=0.2)
    assert not findings(drifted)
    assert drifted.sentence.startswith("There is no clear change")
    assert "assum" not in drifted.sentence + " ".join(drifted.remarks)

    def misses_most_in_region_1(truth, regions):
        return np.where((regions == 1) & (np.arange(len(truth)) % 5 > 0), 0, truth)

    after = FOUR, [0.05, 0.25, 0.05, 0.05]
    hidden = compare((FOUR, 0.05), after, misses_most_in_region_1, labelled=0.2)
    assert findings(hidden) == {"region=1": "rate"}


def test_a_finding_without_labels_of_its_own_states_its_assumption(compare):
    rates = [0.05, 0.3] + [0.05] * 28
    found = compare(([500] * 30, 0.05), ([500] * 30, rates), labelled=0.02)
    assert (spam(found)["all"]["basis"], findings(found)) == ("labels", {"region=1": "rate"})
    assert "assuming for the segments that the classifier errs alike" in found.sentence


def test_of_many_classes_the_one_that_moved_most_leads():
    rng, classifier = np.random.default_rng(3), Classifier(classes=4, rows=800)
    reference = classifier.fit(rng)
    first, second, third = (
        classifier.period(rng, reference, [1500] * 3, rates)
        for rates in (0.1, 0.1, [0.1, 0.1, 0.4])
    )
    assert "allowing for chance among 4 classes" in compare_sets(reference, second, first).sentence
    found = compare_sets(reference, third, first)
    assert_adds_up(found.rows)
    assert found.sentence.startswith("The rate of spam is up")
    assert findings(found) == {"region=2": "rate"}
    assert compare_sets(reference, first, third).sentence.startswith("The rate of spam is down")


def test_one_small_segment_among_hundreds_is_found_and_the_table_stays_short(compare):
    rates = np.full(200, 0.05)
    rates[7] = 0.5
    found = compare(([100] * 200, 0.05), ([100] * 200, rates))
    assert findings(found) == {"region=7": "rate"}
    rows, is_cut = table_rows(found, 10)
    assert (len(rows), is_cut, rows[-1]["segment"]) == (12, True, "(190 more of region)")
    assert sum(row["contribution"] for row in rows[1:]) == pytest.approx(rows[0]["difference"])


def test_a_limit_keeps_a_finding_before_larger_contributions():
    rows = [{"field": None, "class": "spam", "finding": None}]
    rows += [{"field": "a", "class": "spam", "finding": each} for each in (None, None, "rate")]
    assert largest(rows, 1) == ([rows[0], rows[3]], rows[1:3])
    assert within(rows, None, room=3) == [rows[0], rows[3]]
