"""The documented install steps, the unit, and the wheel outside the checkout."""

import configparser
import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from testkit.project import Project, make_events

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "deploy/systemd/prevmon.service"


def program(name):
    return shutil.which(name, path=f"{ROOT / '.tools/bin'}:{os.environ['PATH']}") or pytest.skip(
        f"{name} is not installed"
    )


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


@pytest.mark.parametrize(("key", "passes"), [("ProtectHome", True), ("ProtektHome", False)])
def test_systemd_verifies_the_unit(tmp_path, key, passes):
    text = UNIT.read_text().replace("/opt/prevmon/bin", str(Path(sys.executable).parent))
    (tmp_path / UNIT.name).write_text(text.replace("ProtectHome", key))
    result = run(
        program("systemd-analyze"), "verify", "--recursive-errors=no", tmp_path / UNIT.name
    )
    assert (result.returncode == 0) == passes, result.stderr


def test_the_unit_is_exposed_by_at_most_two_points():
    result = run(program("systemd-analyze"), "security", "--offline=true", "--threshold=20", UNIT)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("page", ["systemd.md", "upgrading.md"])
def test_the_guides_check_lacks_the_environment_of_the_unit(page):
    (setting,) = (line for line in UNIT.read_text().splitlines() if "EnvironmentFile=" in line)
    lines = (ROOT / "docs" / page).read_text().replace("\\\n", "").splitlines()
    (check,) = (line for line in lines if "bin/prevmon check" in line)
    assert f"-p {setting} " in check


@pytest.fixture(scope="module")
def installed():
    """The wheel's files in a folder that anyone can read, as /opt/prevmon is."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        built = run(program("uv"), "build", "--wheel", "--out-dir", folder, ROOT)
        assert built.returncode == 0, built.stderr
        shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site", "zip")
        yield folder


def prevmon(installed, *arguments, cwd, user=None):
    """Without `site`, so that the checkout is not on the path. The process gives up root only
    after its imports, because the test's own Python may lie where no other user can read."""
    script = f"""
import os, sys
sys.path[:0] = [{str(installed / "site")!r}, {sysconfig.get_path("purelib")!r}]
import monitor.cli.main
assert monitor.__file__.startswith({str(installed)!r})
if {user is not None}:
    import monitor.reports.history, monitor.sources.file.settings, sqlite3
    import sqlalchemy.dialects.sqlite
    import monitor.config.loading, encodings.utf_8_sig, csv
    os.setgid({user and user.pw_gid}), os.setuid({user and user.pw_uid})
monitor.cli.main.main()
"""
    return run(sys.executable, "-S", "-c", script, *arguments, cwd=cwd)


def test_the_wheel_runs_the_demo_outside_the_checkout(installed, tmp_path):
    result = prevmon(installed, "demo", "--once", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "resampled" in result.stdout
    rows = [
        line.replace("%", "").split()
        for line in result.stdout.partition("Share of threes")[0].splitlines()
        if " to " in line and line[:2] == "20"
    ]
    scripted, naive, corrected = ([float(row[i]) for row in rows] for i in (2, 3, 4))
    assert max(scripted) > 5 * min(scripted)
    assert max(abs(a - b) for a, b in zip(scripted, corrected, strict=True)) < 3
    assert max(abs(a - b) for a, b in zip(scripted, naive, strict=True)) > 5
    campaign = next(line for line in result.stdout.splitlines() if "change in region=eu" in line)
    assert "resolved" in campaign
    assert "labels (20 in this hour)" in result.stdout
    assert (installed / "site/monitor/serve/page/index.html").is_file()


def test_the_demo_leaves_a_users_own_files_alone(project):
    before = (project.folder / "reference.csv").read_text()
    result = project.command("demo", "--once")
    assert result.returncode == 2
    assert "is not the demo's" in result.stderr
    assert (project.folder / "reference.csv").read_text() == before
    assert not (project.folder / "demo").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_reader_who_cannot_write_the_side_files(installed):
    project = Project(installed / "project")
    project.append(make_events(100, 300))
    project.run_once()
    nobody = pwd.getpwnam("nobody")
    at_rest = prevmon(installed, "history", "--format", "csv", cwd=project.folder, user=nobody)
    with project.daemon():
        running = prevmon(installed, "history", "--format", "csv", cwd=project.folder, user=nobody)
    crashed = prevmon(installed, "history", "--format", "csv", cwd=project.folder, user=nobody)
    assert len(at_rest.stdout.splitlines()) == 3, at_rest.stderr
    assert at_rest.stdout == running.stdout == crashed.stdout


def test_the_unit_runs_as_the_user_that_sysusers_makes(tmp_path):
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read(UNIT)
    (tmp_path / "etc").mkdir()
    made = run(program("systemd-sysusers"), "--root", tmp_path, UNIT.with_suffix(".sysusers"))
    assert made.returncode == 0, made.stderr
    name, _, uid, _, _, home, _ = (tmp_path / "etc/passwd").read_text().strip().split(":")
    assert (name, home) == (unit["Service"]["User"], unit["Service"]["WorkingDirectory"])
    assert uid != "0"
