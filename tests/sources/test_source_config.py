"""The settings of sources."""

import subprocess
import sys

import pytest

from monitor.config.loading import load_config
from monitor.errors import UserError
from monitor.sources.broker.client import BrokerErrors
from monitor.sources.settings import check_distinct_consumers, check_distinct_positions
from tests.sources.reader import configured, source_for

KAFKA = {"kind": "kafka", "brokers": "a:9092, b:9092", "topic": "scores"}
REDIS = {"kind": "redis", "url": "redis://:hunter2@cache", "stream": "scores"}
QUEUE = {"kind": "rabbitmq", "url": "amqp://ann:hunter2@broker", "queue": "scores"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (KAFKA | {"options": {"enable": {"auto": {"commit": True}}}}, "kept in the database"),
        (KAFKA | {"brokers": "ann:hunter2@a:9092"}, "credentials go in"),
        (REDIS | {"url": "http://:hunter2@cache"}, "with the scheme redis"),
        (REDIS | {"url": "redis://:hunter2/x@cache"}, "percent-encode"),
        (REDIS | {"url": "redis://ann:123/hunter2@cache"}, "percent-encode"),
        (QUEUE | {"stream": "scores"}, "either `queue`"),
        (QUEUE | {"start": "latest"}, "no positions"),
    ],
)
def test_a_mistake_is_explained_without_the_password(settings, message):
    with pytest.raises(ValueError, match=message) as error:
        configured(settings)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    "settings", [KAFKA | {"options": {"sasl.password": "hunter2"}}, REDIS, QUEUE]
)
def test_no_name_or_message_holds_the_password(settings):
    config = configured(settings)
    error = BrokerErrors(config).unavailable("bad hunter2")
    assert "hunter2" not in f"{config!r} {config.label} {config.key} {error}"


def test_a_broker_that_moves_keeps_its_position():
    assert configured(REDIS).key == configured(REDIS | {"url": "redis://new", "name": "n"}).key


def test_two_brokers_with_one_stream_name_need_a_position_key():
    other = REDIS | {"url": "redis://other"}
    with pytest.raises(ValueError, match="position_key"):
        check_distinct_positions([configured(REDIS), configured(other)])
    check_distinct_positions([configured(REDIS), configured(other | {"position_key": "other"})])


@pytest.mark.parametrize("settings", [KAFKA | {"group": "g"}, QUEUE])
def test_two_monitors_may_not_split_the_same_messages(settings):
    check_distinct_consumers([("a", configured(KAFKA)), ("b", configured(KAFKA))])
    with pytest.raises(ValueError, match="only a part"):
        check_distinct_consumers([("a", configured(settings)), ("b", configured(settings))])


def test_a_missing_extra_gets_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr("monitor.sources.registry.find_spec", lambda _: None)
    with pytest.raises(UserError, match=r"pip install .*\[kafka\]"):
        source_for(KAFKA)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('kind = "kafak"', "source[0]: unknown kind 'kafak': did you mean 'kafka'?"),
        ('path = "a"', "source[0]: the key `kind` is required"),
        ('kind = "redis"\nurl = "redis://cache"', "source[0].stream: this key is required"),
    ],
)
def test_a_mistake_names_its_place_in_the_file(project, table, message):
    project.configure(source=f"[[monitor.source]]\n{table}")
    with pytest.raises(UserError) as error:
        load_config(project.config)
    assert str(error.value) == f"{project.config}: monitor[0].{message}"


def test_no_kinds_settings_import_its_client():
    script = (
        "import pkgutil, sys; from monitor.sources.registry import SOURCES; "
        "clients = {pkgutil.resolve_name(name).client_package for name in SOURCES.values()}; "
        "print(clients & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
