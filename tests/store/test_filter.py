from dataclasses import fields
from inspect import signature

import pytest

from monitor.cli.alerts import alerts
from monitor.cli.history import history
from monitor.cli.rejects import rejects
from monitor.serve.api.parameters import AlertParameters, HistoryParameters
from monitor.store.filter import Filter

FIELDS = {field.name for field in fields(Filter)}


def test_parsing_reads_times_and_durations():
    options = {"since": "1h", "until": "1970-01-02", "every": "5m", "segment": "all", "limit": 3}
    assert Filter.parse(options, 4000) == Filter(since=400, until=86_400, every=300, segment="all")


@pytest.mark.parametrize("command", [history, alerts, rejects])
def test_no_option_of_a_command_is_ignored_for_want_of_a_field(command):
    others = {"context", "config", "limit", "format", "plot"}
    assert signature(command).parameters.keys() - others <= FIELDS


@pytest.mark.parametrize("parameters", [HistoryParameters, AlertParameters])
def test_no_parameter_of_a_route_is_ignored_for_want_of_a_field(parameters):
    assert parameters.model_fields.keys() - {"limit", "cursor"} <= FIELDS
