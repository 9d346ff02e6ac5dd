import pytest

from monitor.config.loading import load_config
from monitor.errors import UserError
from testkit.project import Project


@pytest.fixture
def load(tmp_path, monkeypatch):
    project = Project(tmp_path)
    text = project.config.read_text()
    for name, value in {"SET": "hunter2${SET}", "EMPTY": "", "FOLDER": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "secret").write_text("hunter2'\\\n")

    def load(token, key="token"):
        project.config.write_text(text.replace('listen = "127.0.0.1:0"', f"{key} = '{token}'"))
        return load_config(project.config).server.token.get_secret_value()

    return load


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${UNSET:-changeme}", "changeme"),
        ("${EMPTY:-changeme}", "changeme"),
        ("a${EMPTY}${UNSET:-}b", "ab"),
        ("${SET:-changeme}", "hunter2${SET}"),
        ("${file:secret}", "hunter2'\\"),
        ("${file:${FOLDER}/secret}", "hunter2'\\"),
        ("${UNSET:-${file:secret}}", "hunter2'\\"),
        ("${SET:-${file:missing}${UNSET}}", "hunter2${SET}"),
        ("${file:-a:-b}", "a:-b"),
        ("$${SET} $$ $SET {}", "${SET} $$ $SET {}"),
    ],
)
def test_a_default_or_a_file_becomes_the_token_as_it_is_written(load, written, meant):
    assert load(written) == meant


@pytest.mark.parametrize(
    "written",
    ["${", "${}", "${SET", "${SET-x}", "${SET:?x}", "${ SET }", "${1}", "${env:SET}", "${A${SET}}"],
)
def test_any_other_reference_is_taken_for_text(load, written):
    with pytest.raises(UserError, match=r"server\.token: .* write `\$\$\{`") as error:
        load(f"hunter2{written}")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("${file:missing}", "cannot read .*missing: No such file"),
        ("${file:events}", "Is a directory"),
        ("${file:/dev/null}", "is empty"),
        ("${file:}", "needs a path"),
        ("${file:/dev/zero}", "over 1 MB"),
        ("${UNSET:-" * 2000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_reference_that_cannot_be_read(load, written, message):
    with pytest.raises(UserError, match=message):
        load(written)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_secret_saved_by_notepad(load, tmp_path, encoding):
    (tmp_path / "secret").write_bytes("Zürich € \r\n\r\n".encode(encoding))
    assert load("${file:secret}") == "Zürich €"


@pytest.mark.parametrize("written", ["${file:secret}", "${SET}"])
def test_a_secret_under_the_wrong_key_is_quoted(load, written):
    with pytest.raises(UserError, match=r"server\.listen") as error:
        load(written, key="listen")
    assert "hunter2" not in str(error.value) and written in str(error.value)
