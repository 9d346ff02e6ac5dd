"""A database that a release filled is opened, left as it is, and then carried on."""

import re
from types import SimpleNamespace

import pytest

from testkit.databases import KINDS, fresh_database
from testkit.project import PREVMON
from tests.released.comparing import TOLERANCE, differences, row_differences, with_parsed
from tests.released.fixtures import RELEASES, Fixtures
from tests.released.installation import Installation, RecordingReceiver

HOUR = 3600
WHOLE = ("change", "all")

WINDOW = ("monitor", "segment", "window_end")
ESTIMATE = (*WINDOW, "quantifier", "class_index")
ALERT = ("monitor", "segment", "alert", "class")
STATE = ("monitor", "alert", "segment", "page")
BY_WALL_CLOCK = ("stale", "rejects")
# The monitors whose first quantifier is `auto`, the default. The others name a fixed method.
WITH_DEFAULT_METHOD = ("mail", "topics")
# The first release's default did not adapt. So these differ in new windows, and nothing else may.
ADAPTING = ("auto", "anchored")
ADAPTED_COLUMNS = ("prevalence", "lower", "upper")

UNCHANGED_TABLES = {
    "alerts": ("id",),
    "audit_candidates": ("monitor_id", "period"),
    "audit_events": ("monitor_id", "export", "place"),
    "audit_exports": ("monitor_id", "export"),
    "classes": ("monitor_id", "class_index"),
    "counts": ("monitor_id", "source", "kind", "reason"),
    "estimates": ("segment_id", "window_end", "quantifier", "class_index"),
    "panes": ("segment_id", "start"),
    "rejects": ("id",),
    "segments": ("id",),
}

by_method = pytest.mark.parametrize(
    "default", [False, True], ids=["fixed-method", "default-method"]
)


@pytest.fixture(
    scope="module",
    params=[
        *((release, kind, "unedited") for release in RELEASES for kind in KINDS),
        ("1", "sqlite", "adapt=false"),
    ],
    ids="-".join,
)
def upgrade(request, tmp_path_factory):
    """What was seen at each step of an upgrade, and in `released`, what the release itself gave.

    The files are restored in another folder, with other inodes and times than they were read with.
    With `adapt = false` added to its configuration, the first release is matched in everything.
    """
    release, kind, edit = request.param
    fixtures = Fixtures(release)
    seen = SimpleNamespace(released=fixtures.read_json("expected")[kind])
    seen.starts_adapting = (release, edit) == ("1", "unedited")
    files = fixtures.read_files("project")
    if edit == "adapt=false":
        methods = rb'method = "(?:auto|anchored)"'
        files["config.toml"] = re.sub(methods, rb"\g<0>, adapt = false", files["config.toml"])
    with fresh_database(kind) as url, RecordingReceiver() as recorder:
        folder = tmp_path_factory.mktemp("upgrade")
        installation = Installation(PREVMON, folder, url, RECEIVER_URL=recorder.url)
        installation.append(files)
        fixtures.restore_database("files", installation.url)
        seen.restored, seen.restored_results = installation.tables(), installation.results()

        installation.command("run", "--once")
        seen.reopened, seen.reopened_results = installation.tables(), installation.results()
        seen.listings, seen.pending_audit = installation.listings(), installation.pending_audit()

        recorder.accepting = True
        installation.carry_on(fixtures.read_files("later"))
        seen.results, seen.sent = installation.results(), recorder.bodies
    return seen


def of_monitors(rows, default):
    return [row for row in rows if (row["monitor"] in WITH_DEFAULT_METHOD) == default]


class TestWithNoNewEvents:
    @pytest.mark.parametrize("command", ["history", "alerts", "rejects"])
    def test_a_command_lists_what_the_release_listed(self, upgrade, command):
        released = upgrade.released["listings"][command]
        assert released
        assert differences(released, upgrade.listings[command]) == []

    @pytest.mark.parametrize("table", UNCHANGED_TABLES)
    def test_a_table_is_unchanged(self, upgrade, table):
        before, after = upgrade.restored[table], upgrade.reopened[table]
        assert row_differences(before, after, UNCHANGED_TABLES[table]) == []

    def test_watermarks_stay(self, upgrade):
        before = [
            {column: value for column, value in row.items() if "revision" not in column}
            for row in upgrade.restored["monitors"]
        ]
        assert row_differences(before, upgrade.reopened["monitors"], ("name",)) == []

    def test_files_are_known_by_their_stored_positions(self, upgrade):
        before = with_parsed(upgrade.restored["positions"], "position")
        for row in before:
            for hint in ("home", "path", "inode", "modified"):
                row["position"].pop(hint, None)
        after = with_parsed(upgrade.reopened["positions"], "position")
        assert row_differences(before, after, ("monitor_id", "place")) == []

    @by_method
    def test_a_recipe_is_added_only_for_a_default_that_now_adapts(self, upgrade, default):
        names = {row["id"]: row["name"] for row in upgrade.restored["monitors"]}
        before, after = (
            of_monitors([row | {"monitor": names[row["monitor_id"]]} for row in rows], default)
            for rows in (upgrade.restored["recipes"], upgrade.reopened["recipes"])
        )
        if default and upgrade.starts_adapting:
            known = {row["id"] for row in before}
            added = sorted(row["monitor"] for row in after if row["id"] not in known)
            assert added == sorted(WITH_DEFAULT_METHOD)
            after = [row for row in after if row["id"] in known]
        assert row_differences(before, after, ("monitor", "digest")) == []

    @by_method
    def test_only_change_rules_are_rebuilt(self, upgrade, default):
        """The rows include each monitor's progress, which holds the digests of its rules."""
        before, after = (
            _states_that_carry_over(results, default)
            for results in (upgrade.restored_results, upgrade.reopened_results)
        )
        for row in before:
            if not row["alert"]:
                del row["state"]["revision"]
        assert row_differences(before, after, STATE) == []

    def test_notifications_wait_while_their_receivers_fail(self, upgrade):
        before, after = upgrade.restored["outbox"], upgrade.reopened["outbox"]
        assert row_differences(before, after, ("id",)) == []

    def test_the_audit_is_still_open(self, upgrade):
        released = upgrade.released["pending_audit"]
        assert row_differences(released, upgrade.pending_audit, ("id",)) == []


class TestCarryingOn:
    @pytest.mark.parametrize(
        ("name", "key"),
        [
            ("counts", ("monitor", "source", "kind", "reason")),
            ("rejects", ("source", "reason", "place", "text")),
            ("audit", ("id",)),
        ],
    )
    def test_what_arrives_is_counted_once(self, upgrade, name, key):
        released = upgrade.released["results"][name]
        assert row_differences(released, upgrade.results[name], key, TOLERANCE) == []

    @pytest.mark.parametrize("monitor", ["mail", "orders", "topics", "verdicts", "methods"])
    def test_stored_windows_are_amended_with_their_own_recipes(self, upgrade, monitor):
        """So the first release's windows of `auto` and `anchored` do not start to adapt."""
        released, present = (
            [row for row in rows if row["monitor"] == monitor]
            for rows in self._estimates(upgrade, stored=True)
        )
        before = [row for row in upgrade.restored_results["estimates"] if row["monitor"] == monitor]
        assert row_differences(before, released, ESTIMATE, TOLERANCE), "nothing is amended"
        assert row_differences(released, present, ESTIMATE, TOLERANCE) == []

    @by_method
    def test_new_windows_are_those_of_the_release(self, upgrade, default):
        released, present = (
            of_monitors(rows, default) for rows in self._estimates(upgrade, stored=False)
        )
        if default and upgrade.starts_adapting:
            stored = {row["id"] for row in upgrade.restored["recipes"]}
            assert stored.isdisjoint(row["recipe_id"] for row in present)
            released, present = (list(map(_unadapted, rows)) for rows in (released, present))
        assert row_differences(released, present, ESTIMATE, TOLERANCE) == []

    @by_method
    def test_alerts_fire_and_resolve_at_the_same_event_times(self, upgrade, default):
        released, present = (
            [
                row
                for row in of_monitors(results["alerts"], default)
                if row["kind"] not in ("change", *BY_WALL_CLOCK)
            ]
            for results in (upgrade.released["results"], upgrade.results)
        )
        assert row_differences(released, present, (*ALERT, "fired_at")) == []

    def test_change_alerts_that_were_firing_go_on_and_end_about_as_in_the_release(self, upgrade):
        firing = [row for row in upgrade.restored["alerts"] if row["kind"] == "change"]
        released, present = (
            {row["id"]: row["resolved_at"] or 0 for row in results["alerts"]}
            for results in (upgrade.released["results"], upgrade.results)
        )
        assert len(firing) >= 5 and all(row["resolved_at"] is None for row in firing)
        assert all(abs(present[row["id"]] - released[row["id"]]) <= HOUR for row in firing)

    def test_change_rules_still_see_every_move_of_the_whole_stream_at_once(self, upgrade):
        released, present = (
            {row["id"] for row in results["alerts"] if (row["alert"], row["segment"]) == WHOLE}
            for results in (upgrade.released["results"], upgrade.results)
        )
        assert released - {row["id"] for row in upgrade.restored["alerts"]}
        assert present == released

    @by_method
    def test_rules_go_on_from_their_stored_state(self, upgrade, default):
        released, present = (
            [
                row
                for row in _states_that_carry_over(results, default)
                if row["alert"] not in ("", "shop_is_silent", *BY_WALL_CLOCK)
            ]
            for results in (upgrade.released["results"], upgrade.results)
        )
        assert row_differences(released, present, STATE, TOLERANCE) == []

    def test_stale_and_rejects_alerts_resolve(self, upgrade):
        before, after = (
            {row["id"]: row["resolved_at"] is None for row in rows if _by_wall_clock(row)}
            for rows in (upgrade.restored["alerts"], upgrade.results["alerts"])
        )
        assert list(before.values()) == [True, True]
        assert after == dict.fromkeys(before, False)

    def test_waiting_notifications_are_delivered(self, upgrade):
        released, sent = upgrade.released["sent"], upgrade.sent
        resolved_just_now = [
            {key: value for key, value in body.items() if key != "resolved_at"}
            for body in released["webhook"]
        ]
        assert [body["status"] for body in sent["webhook"]] == ["firing"] * 2 + ["resolved"] * 2
        assert differences(resolved_just_now, sent["webhook"]) == []
        assert differences(released["slack"], sent["slack"]) == []
        expected, got = (
            [{key: a[key] for key in ("labels", "annotations")} for body in bodies for a in body]
            for bodies in (released["alertmanager"], sent["alertmanager"])
        )
        assert differences(expected[:4], got[:4]) == []  # What follows is only sent again.
        assert upgrade.results["outbox"] == []

    @staticmethod
    def _estimates(upgrade, stored):
        """The release's and ours, of the windows that were stored before or of the others."""
        windows = {_window(row) for row in upgrade.restored_results["estimates"]}
        for results in (upgrade.released["results"], upgrade.results):
            yield [row for row in results["estimates"] if (_window(row) in windows) == stored]


def _states_that_carry_over(results, default):
    """Without what `change` stores, and its digest: it is rebuilt from the panes."""
    rows = with_parsed(of_monitors(results["alert_states"], default), "state")
    rebuilt = set()
    for row in (row for row in rows if not row["alert"]):
        for label, digest in list(row["state"]["rules"].items()):
            if digest.startswith("change "):
                rebuilt.add((row["monitor"], label))
                del row["state"]["rules"][label]
    return [row for row in rows if (row["monitor"], row["alert"]) not in rebuilt]


def _unadapted(row):
    """The row without its recipe. Of an estimate that now adapts, only whether there is one."""
    changed = ADAPTED_COLUMNS if row["quantifier"] in ADAPTING else ()
    return row | {"recipe_id": None} | {column: row[column] is not None for column in changed}


def _window(row):
    return tuple(row[column] for column in WINDOW)


def _by_wall_clock(alert):
    return alert["kind"] in BY_WALL_CLOCK
