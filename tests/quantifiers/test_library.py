"""The package as a library: its names, its imports and its examples."""

import doctest
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from monitor import quantifiers
from monitor.errors import UserError
from monitor.quantifiers.registry import METHODS, build


def loaded_by(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_samples_grid_and_registry_load_no_slow_library():
    loaded = loaded_by("from monitor.quantifiers import grid, registry, sample")
    assert not {"sklearn", "scipy"} & set(loaded)


def test_quantifiers_load_nothing_of_the_daemon():
    loaded = loaded_by("from monitor.quantifiers import *")
    packages = {name.split(".")[1] for name in loaded if name.startswith("monitor.")}
    assert packages == {"quantifiers", "errors"}
    assert not {"sqlalchemy", "apscheduler", "prometheus_client", "typer"} & set(loaded)


@pytest.mark.parametrize(
    "module", ["counting", "adjusted", "matching", "emq", "kdey", "median_sweep"]
)
def test_docstring_examples(module):
    result = doctest.testmod(import_module(f"monitor.quantifiers.{module}"))
    assert result.attempted
    assert not result.failed


def test_a_method_is_its_class_in_lower_case():
    for name, (_, class_name) in METHODS.items():
        assert type(build(name, {})) is getattr(quantifiers, class_name)


def test_aliases():
    built = [type(build(name, {})).__name__ for name in ("bbse", "ACC", "smm", "pacc", "mm", "sld")]
    assert built == ["AC", "AC", "PAC", "PAC", "CDFy", "EMQ"]


@pytest.mark.parametrize(
    ("method", "parameters", "message"),
    [
        ("emk", {}, "Did you mean 'emq'"),
        ("hdy", {"bin": 4}, "Did you mean 'bins'"),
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
    page = (Path(__file__).parents[2] / "docs" / "library.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["e"].lower[1] < 0.05 < names["e"].upper[1]
    assert (names["scores"] > 0.5).mean() == pytest.approx(0.19, abs=0.005)
