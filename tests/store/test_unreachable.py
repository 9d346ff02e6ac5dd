"""Databases that cannot be opened."""

import errno
import socket

import pytest

from monitor.config.loading import load_config
from monitor.errors import UnavailableError, UserError
from monitor.store.database import open_for_reading, open_for_writing
from testkit.project import Project


@pytest.mark.parametrize("scheme", ["postgresql", "mariadb"])
def test_a_password_in_a_url_reaches_no_error(tmp_path, scheme):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}/history"
        config = load_config(Project(tmp_path, f"{scheme}://me:hunter2@{address}").config)
        with pytest.raises(UnavailableError, match=address) as error:
            open_for_writing(config.database)
    assert "hunter2" not in f"{error.value} {config!r}"


def test_a_file_that_is_no_database_is_left_alone(project):
    text = "ts,score\n" * 500
    (project.folder / "prevalence.db").write_text(text)
    with pytest.raises(UserError, match="not a database"):
        open_for_writing(load_config(project.config).database)
    assert (project.folder / "prevalence.db").read_text() == text


def test_reading_creates_no_database(project):
    with pytest.raises(UserError, match="no history yet"):
        open_for_reading(load_config(project.config).database)
    assert not (project.folder / "prevalence.db").exists()


@pytest.mark.parametrize("scheme", ["postgresql", "mariadb"])
@pytest.mark.parametrize(
    "option", ["sslmod=require", "connect_timeout=soon", "ssl=yes", "charset=x"]
)
def test_a_misspelt_option_in_the_url(tmp_path, scheme, option):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"{scheme}://me:hunter2@127.0.0.1:{unanswered.getsockname()[1]}/history?{option}"
        with pytest.raises(UserError, match=r"database\.url") as error:
            open_for_writing(load_config(Project(tmp_path, url).config).database)
    assert "hunter2" not in str(error.value)


def test_a_database_on_a_read_only_file_system(project, monkeypatch):
    def refuse(_lock):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    with pytest.raises(UserError, match="Read-only file system"):
        open_for_writing(load_config(project.config).database, daemon=True)


def test_a_takeover_time_that_postgresql_would_refuse(project):
    project.configure(database_keys='takeover_after = "30d"')
    with pytest.raises(UserError, match=r"database\.takeover_after: this must be at most 1d"):
        load_config(project.config)
