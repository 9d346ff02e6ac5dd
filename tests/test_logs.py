import json
import logging
import sys
import threading
import warnings

import pytest
from typer.main import get_command

from monitor.cli.main import app, main
from monitor.logs import choose_format, configure_logging

JSON = '[log]\n# for the collector\nformat = "${LOG_FORMAT:-json}"'


@pytest.fixture
def lines(capsys, monkeypatch):
    """What was logged since the last call. The process's hooks are restored afterwards."""
    for module, hook in [(sys, "excepthook"), (sys, "unraisablehook"), (threading, "excepthook")]:
        monkeypatch.setattr(module, hook, getattr(module, hook))
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    monkeypatch.setattr("monitor.cli.main.gc.set_threshold", lambda *_: None)
    monkeypatch.setattr("monitor.cli.main.gc.freeze", lambda: None)
    monkeypatch.setattr("monitor.daemon.signals.SignalRequests.listen", lambda _: None)
    yield lambda: capsys.readouterr().err.splitlines()
    logging.captureWarnings(False)


def fail():
    raise KeyError("a\nb")


def test_every_line_is_json_whoever_writes_it(lines):
    configure_logging()
    choose_format("json")
    choose_format("text")  # as a reload that is then refused
    logging.getLogger("monitor.engine").info("%s", 'a "b"\n\x1b\udcff é')
    logging.getLogger("uvicorn.error").error("theirs")
    with warnings.catch_warnings(action="always"):
        warnings.warn("careful", stacklevel=1)
    thread = threading.Thread(target=fail, name="reader")
    thread.start()
    thread.join()
    ours, theirs, warning, crash = map(json.loads, lines())
    assert ours.pop("time").endswith("Z")
    assert ours == {"level": "info", "logger": "monitor.engine", "message": 'a "b"\n\x1b\\udcff é'}
    assert theirs["logger"] == "uvicorn.error" and "careful" in warning["message"]
    assert "reader" in crash["message"] and "in fail\n" in crash["exception"]


def test_one_failure_floods_the_log_with_tracebacks(lines):
    configure_logging()
    for number in range(100):
        try:
            fail()
        except KeyError:
            logging.getLogger("monitor").exception("monitor %d failed", number)
    text = "\n".join(lines())
    assert [text.count(each) for each in ("Traceback", "failed", "KeyError:")] == [1, 100, 100]


@pytest.mark.parametrize(
    ("keys", "status", "message"),
    [
        ("", 0, "read 0 events"),
        ("confidence = 95", 2, "confidence: this must be less than 1"),
        ('timezone = "${UNSET}"', 2, "UNSET is not set"),
        ("not toml", 2, "not valid TOML"),
    ],
)
def test_a_run_and_its_errors_at_start_are_json(project, lines, monkeypatch, keys, status, message):
    project.configure(keys=keys, tables=JSON)
    project.append([])
    monkeypatch.setenv("PREVMON_CONFIG", str(project.config))
    monkeypatch.setattr(sys, "argv", ["prevmon", "run", "--once"])
    with pytest.raises(SystemExit) as ended:
        main()
    logged = [json.loads(line)["message"] for line in lines()]
    assert ended.value.code == status and message in logged[-1]


def test_prevmon_config_stands_for_the_option_in_every_command():
    def options(command):
        yield from (each for each in command.params if "--config" in each.opts)
        for each in getattr(command, "commands", {}).values():
            yield from options(each)

    variables = [option.envvar for option in options(get_command(app))]
    assert len(variables) > 12 and set(variables) == {"PREVMON_CONFIG"}
