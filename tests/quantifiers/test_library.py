"""The package as a library: its names, its imports and its examples."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from monitor import quantifiers
from monitor.errors import UserError
from monitor.quantifiers.registry import METHODS, build
from tests.quantifiers.docstrings import check_docstring

ROOT = Path(__file__).parents[2]


def loaded_by(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_samples_grid_and_registry_load_no_slow_library():
    loaded = loaded_by("from monitor.quantifiers import grid, registry, sample")
    assert not {"sklearn", "scipy"} & set(loaded)


def test_quantifiers_load_nothing_of_the_daemon():
    loaded = loaded_by("from monitor.quantifiers import *")
    packages = {name.split(".")[1] for name in loaded if name.startswith("monitor.")}
    assert packages == {"quantifiers", "errors", "spelling"}
    assert not {"sqlalchemy", "cronsim", "prometheus_client", "typer"} & set(loaded)


def test_example_of_distribution_matching_runs():
    check_docstring(quantifiers.DistributionMatching)


def test_type_checker_sees_the_lazily_loaded_names(tmp_path):
    """Outside the repository, where mypy reads the installed package only if it has py.typed."""
    program = """
from monitor.quantifiers import EMQ, Missing

reveal_type(EMQ(tol="tight").fit([0.1, 0.9], [0, 1]).estimate([0.5]))
"""
    command = [sys.executable, "-m", "mypy", "-c", program]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert 'has no attribute "Missing"' in report
    assert 'Argument "tol" to "EMQ" has incompatible type "str"' in report
    assert 'Revealed type is "monitor.quantifiers.sample.Estimate"' in report


def test_stub_names_what_the_package_loads():
    stub = (ROOT / "monitor/quantifiers/__init__.pyi").read_text(encoding="utf-8")
    names = {}
    exec(stub, names)
    del names["__builtins__"]
    assert names == {name: getattr(quantifiers, name) for name in names}
    assert names.keys() >= {"Auto", "DistributionMatching", "Estimate", "load_quantifier"}


def test_a_method_is_its_class_in_lower_case():
    for name, (_, class_name) in METHODS.items():
        assert type(build(name, {})) is getattr(quantifiers, class_name)


def test_aliases():
    built = [type(build(name, {})).__name__ for name in ("bbse", "ACC", "smm", "pacc", "mm", "sld")]
    assert built == ["AC", "AC", "PAC", "PAC", "CDFy", "EMQ"]


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("emk", {}, "did you mean 'emq'"),
        ("hdy", {"bin": 4}, "did you mean 'bins'"),
        ("forest", {}, "choose from ac, acc, anchored"),
        ("cc", {"bins": 4}, "takes none"),
        ("emq", {"learner": "forest"}, "only the library"),
        ("emq", {"calib_function": "platt"}, "one of ts, bcts"),
        ("emq", {"tol": float("nan")}, "tol must be"),
        ("emq", {"max_iter": True}, "max_iter must be"),
        ("hdy", {"bins": 1}, "bins must be"),
        ("hdy", {"bins": 10**9}, "bins must be"),
        ("cdfy", {"bins": "8"}, "bins must be"),
        ("quanty", {"quantiles": 0}, "quantiles must be"),
        ("quanty", {"distance": "hellinger"}, "one of l1, l2"),
        ("dys", {"distance": ["l1"]}, "distance must be"),
        ("kdey", {"bandwidth": 0}, "bandwidth must be"),
        ("ms", {"min_gap": 2}, "min_gap must be"),
    ],
)
def test_bad_method_or_parameter_is_named(method, parameters, message):
    with pytest.raises(UserError, match=message):
        build(method, parameters)


def test_learner_without_probabilities_is_refused():
    with pytest.raises(UserError, match="CalibratedClassifierCV"):
        quantifiers.PAC(LinearSVC()).fit([[0], [1], [2], [3]], [0, 0, 1, 1])


def test_frozen_learner_is_not_trained_again():
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    features = random.normal(labels)[:, None]
    model = LogisticRegression().fit(features[:20], labels[:20])
    frozen = quantifiers.HDy(FrozenEstimator(model)).fit(features[20:], labels[20:])
    on_scores = quantifiers.HDy().fit(model.predict_proba(features[20:]), labels[20:])
    assert frozen.predict(features) == pytest.approx(
        on_scores.predict(model.predict_proba(features))
    )


def test_examples_of_the_library_page_run():
    page = (ROOT / "docs/library.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["e"].lower[1] < 0.05 < names["e"].upper[1]
    assert (names["scores"] > 0.5).mean() == pytest.approx(0.19, abs=0.005)
