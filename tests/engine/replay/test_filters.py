"""Replays in which `where` or `deduplicate_for` leaves out events that were counted."""

import time

import pytest

from monitor.errors import UserError
from testkit.project import FILE_SOURCE, START
from tests.engine.replay.replaying import (
    EVENTS,
    Project,
    events_by_pane,
    in_two_files,
    replay,
    started,
)

IDS = 'fields = { id = "id" }'
FOR_AN_HOUR = f'{FILE_SOURCE}\ndeduplicate_for = "1h"'


def test_ids_that_were_used_again_after_they_expired_pass_for_repeats(tmp_path):
    project = Project(tmp_path, keys=IDS, source=FOR_AN_HOUR)
    project.append(EVENTS[:200])
    project.run_once(lambda: time.time() - 7200)
    project.append([EVENTS[0] | {"ts": EVENTS[199]["ts"]}, *EVENTS[200:300]])
    project.run_once()
    with pytest.raises(UserError, match="would lose 1 events"):
        replay(project)


def test_repeats_before_the_cut_are_taken_for_events_that_would_count_twice(tmp_path):
    project = started(tmp_path, events=EVENTS[:300] + EVENTS[:200], keys=IDS)
    project.configure(keys=IDS, source=FOR_AN_HOUR)
    replay(project, since=START + 300)
    assert events_by_pane(project) == [200, 100, 100]


def test_a_new_where_moves_the_cut_into_history_that_is_gone(tmp_path):
    events = [event | {"kind": index % 2} for index, event in enumerate(EVENTS[:400])]
    project = in_two_files(tmp_path, 150, events=events)
    project.configure(keys="where = { kind = 1 }")
    replay(project, allow_loss=True)
    assert events_by_pane(project) == [100, 100, 50, 50]
