"""The keys of the adaptive default: `adapt`, `memory` and the reviewers' error rates."""

import pytest

from monitor.config.loading import load_config
from monitor.engine.references import fit_references
from monitor.errors import UserError
from testkit.project import Project


@pytest.fixture
def settings_of(tmp_path):
    def settings_of(error_rates=None, quantifiers=(), classes=("ham", "spam")):
        tables = [f"[[monitor.quantifier]]\n{keys}" for keys in quantifiers]
        if error_rates:
            tables.append(f"[monitor.labels]\nerror_rates = {error_rates}")
        project = Project(tmp_path, tables="\n".join(tables), classes=classes)
        reference = tmp_path / "reference.csv"
        text = reference.read_text().replace("ham", str(classes[0]).lower())
        reference.write_text(text.replace("spam", str(classes[1]).lower()))
        (fitted,) = fit_references(load_config(project.config))
        return fitted.settings

    return settings_of


@pytest.mark.parametrize(
    ("written", "rates"),
    [
        ("{ spam = 0.02, ham = 0.01 }", [0.01, 0.02]),
        ("{ spam = 0.02 }", [0, 0.02]),
        ('{ " spam " = 0.02 }', [0, 0.02]),
        ("{ ham = 0, spam = 0 }", None),
        (None, None),
    ],
)
def test_error_rates_are_kept_in_the_order_of_the_classes(settings_of, written, rates):
    assert settings_of(written).label_error_rates == rates


@pytest.mark.parametrize(("classes", "key"), [((0, 1), "1"), ((False, True), "true")])
def test_error_rates_name_classes_that_are_not_text(settings_of, classes, key):
    assert settings_of(f"{{ {key} = 0.02 }}", classes=classes).label_error_rates == [0, 0.02]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("{ Spam = 0.01 }", "class 'Spam' is not one of the monitor's: did you mean 'spam'?"),
        ("{ eggs = 0.01 }", "class 'eggs' is not one of the monitor's: choose from ham, spam"),
        ("{ spam = 0.5 }", "error_rates.spam: this must be less than 0.5"),
        ("{ spam = 1 }", "error_rates.spam: this must be less than 0.5"),
        ("{ spam = -0.01 }", "error_rates.spam: this must be greater than or equal to 0"),
        ("{ spam = nan }", "error_rates.spam: this must be a finite number"),
        ('{ spam = "1%" }', "error_rates.spam: this must be a number"),
        ("0.01", "error_rates: this must be a table"),
        ("[0.01, 0.01]", "error_rates: this must be a table"),
    ],
)
def test_a_bad_error_rate_is_named(settings_of, written, message):
    with pytest.raises(
        UserError, match=r"config\.toml: monitor\[0\].+labels\.error_rates"
    ) as error:
        settings_of(written)
    assert message in str(error.value)


@pytest.mark.parametrize(
    "keys", ['method = "pac"', "adapt = false", 'method = "anchored"\nadapt = false']
)
def test_error_rates_are_refused_unless_some_quantifier_adapts(settings_of, keys):
    with pytest.raises(UserError, match=r"monitor\[0\]\.labels\.error_rates: no quantifier here"):
        settings_of("{ spam = 0.01 }", [keys])
    assert settings_of("{ spam = 0.01 }", [keys, 'name = "new"']).label_error_rates == [0, 0.01]


@pytest.mark.parametrize("method", ["auto", "anchored"])
def test_adapting_is_the_default_and_can_be_turned_off(settings_of, method):
    tables = [f'method = "{method}"', f'method = "{method}"\nname = "old"\nadapt = false']
    assert [each.adapts for each in settings_of(quantifiers=tables).quantifiers] == [True, False]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('adapt = "false"', "adapt must be true or false, not 'false'"),
        ("adapt = 0", "adapt must be true or false, not 0"),
        ("memory = 0", "memory is a number of window sizes from 1 to 2,000, not 0"),
        ("memory = 2001", "from 1 to 2,000, not 2001"),
        ("memory = 1.5", "from 1 to 2,000, not 1.5"),
        ("memory = true", "from 1 to 2,000, not True"),
        ('memory = "7d"', "from 1 to 2,000, not '7d'"),
        ("adaptive = false", "did you mean 'adapt'"),
        ('method = "pac"\nadapt = true', "'adapt'"),
    ],
)
def test_a_bad_parameter_is_named(settings_of, keys, message):
    with pytest.raises(UserError, match=r"config\.toml: monitor\[0\]\.quantifier\[0\]: ") as error:
        settings_of(quantifiers=[keys])
    assert message in str(error.value)
