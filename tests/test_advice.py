import doctest
from concurrent.futures import ThreadPoolExecutor

import pytest
import typer

from monitor import advice
from monitor.advice import Setting, named_as_options
from monitor.cli.main import app
from monitor.commands.init import writing
from monitor.commands.quantify import run as quantify
from monitor.errors import UserError
from monitor.events.schema import EventSchema, Fields, ReferenceFields
from monitor.validation import validated

OPTIONS = {Setting.SCORE_FIELD: "--score"}


def test_a_setting_is_a_key_or_an_option_or_says_where_it_goes():
    assert Setting.SCORE_FIELD.advise('"p"') == 'set fields.score = "p"'
    with named_as_options(OPTIONS):
        assert Setting.SCORE_FIELD.advise('"p"') == 'pass --score "p"'
        assert Setting.TIMEZONE.advise() == "set timezone (in a configuration file)"


def test_options_reach_neither_other_threads_nor_past_an_error():
    with named_as_options(OPTIONS), ThreadPoolExecutor() as threads:
        assert threads.submit(str, Setting.SCORE_FIELD).result() == "fields.score"
    with pytest.raises(UserError, match=r"^--score: this must have"), named_as_options(OPTIONS):
        validated(Fields, {"score": ""}, under=["fields"])
    assert f"{Setting.SCORE_FIELD}" == "fields.score"


def test_the_text_of_our_own_validators_is_not_reworded():
    with pytest.raises(UserError, match=r"^classes: 'a after validation' is listed twice$"):
        validated(EventSchema, {"classes": ["a after validation"] * 2})


def test_settings_are_real_keys_and_every_role_has_one():
    roles = {f"fields.{role}" for role in Fields.model_fields}
    of_reference = {f"reference_fields.{role}" for role in ReferenceFields.model_fields}
    keys = roles | of_reference | EventSchema.model_fields.keys()
    assert roles <= {setting.value for setting in Setting} <= keys


@pytest.mark.parametrize(("command", "module"), [("quantify", quantify), ("init", writing)])
def test_every_advised_option_exists(command, module):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(module.OPTIONS.values()) <= {flag for each in parameters for flag in each.opts}


def test_the_example_in_the_docstring():
    result = doctest.testmod(advice)
    assert result.attempted and not result.failed
