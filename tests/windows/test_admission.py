import numpy as np

from monitor.events.batch import Batch, Categorical
from monitor.windows.admission import MAX_UNREFERENCED_GROUPS, OTHER_GROUPS, Admission
from testkit.panes import summarise


def batch_of(values, codes=None):
    column = Categorical(np.arange(len(values)) if codes is None else np.array(codes), values)
    count = len(column.codes)
    return Batch(np.arange(count), np.full(count, 0.5), segments={"user": column}, groups=column)


def test_100000_distinct_values_do_not_all_enter():
    batch, admission = batch_of([str(value) for value in range(100_000)]), Admission(10, [], ["99"])
    names = admission.segment_names(batch), admission.group_names(batch)
    panes = summarise(batch, 60, None, 2, *names)
    assert admission.overflowed
    assert len(panes) == 12
    assert panes["user:overflow", 0].events == 99_990
    parts = panes["all", 0].samples()
    assert len(parts) == MAX_UNREFERENCED_GROUPS + 2
    assert {"99", OTHER_GROUPS} < parts.keys()


def test_first_event_decides_and_values_of_rejects_take_no_place():
    admission = Admission(1, [], [])
    names = admission.segment_names(batch_of(["rejected", "second", "first"], [-1, 2, 1]))
    assert names["user"][1:] == ["user:overflow", "user=first"]


def test_segments_known_before_a_restart_keep_their_places():
    admission = Admission(2, ["all", "user:overflow", "user=old"], [])
    names = admission.segment_names(batch_of(["new", "newer", "old"]))
    assert names == {"user": ["user=new", "user:overflow", "user=old"]}


def test_reaching_the_limit_is_no_overflow():
    admission = Admission(2, [], [])
    assert admission.segment_names(batch_of(["overflow", "b"]))["user"][0] == "user=overflow"
    assert not admission.overflowed


def test_overlong_value_overflows():
    admission, batch = Admission(5, [], []), batch_of(["x" * 1_000, "y"])
    assert admission.segment_names(batch) == {"user": ["user:overflow", "user=y"]}
    assert admission.group_names(batch) == [OTHER_GROUPS, "y"]
