"""A recipe's digest outlasts new settings, and still notices every change."""

from dataclasses import dataclass, replace

import pytest

from monitor.estimation.recipe import EstimationSettings, QuantifierSettings
from monitor.quantifiers.auto import Auto
from testkit.project import make_events

RELEASED = (
    '{"classes": ["ham", "spam"], "confidence": 0.95, "min_events": 30, "quantifiers": '
    '[{"method": "auto", "name": "auto", "parameters": {"shrink": true}}], '
    '"reference_by": null, "size": 600}'
)


def settings(kind=EstimationSettings, **parameters):
    """Of the first release's method, unless the parameters say otherwise."""
    quantifier = QuantifierSettings.with_defaults("auto", "auto", {"adapt": False} | parameters)
    return kind(["ham", "spam"], 600, 30, 0.95, None, [quantifier])


@pytest.fixture
def a_later_parameter(monkeypatch):
    class Later(Auto):
        def __init__(self, learner=None, shrink=True, adapt=True, memory=200, novelty=3):
            super().__init__(learner, shrink, adapt, memory)
            self.novelty = novelty

    monkeypatch.setattr("monitor.quantifiers.auto.Auto", Later)


def test_the_digest_is_of_the_text_that_the_first_release_stored():
    assert settings().json_for_digest() == RELEASED
    assert EstimationSettings.from_json(RELEASED).json_for_digest() == RELEASED
    assert settings(shrink=False).json_for_digest() != RELEASED


def test_adapting_is_another_recipe_and_the_first_releases_do_not_adapt():
    assert settings(adapt=True).json_for_digest() != RELEASED
    assert EstimationSettings.from_json(settings(adapt=True).to_json()).quantifiers[0].adapts
    (stored,) = EstimationSettings.from_json(RELEASED).quantifiers
    assert not stored.adapts
    assert stored.build().adapt is False


@pytest.mark.usefixtures("a_later_parameter")
def test_a_new_parameter_changes_the_digest_only_away_from_its_default():
    assert '"novelty": 3' in settings().to_json()
    assert settings().json_for_digest() == settings(novelty=3).json_for_digest() == RELEASED
    assert settings(novelty=4).json_for_digest() != RELEASED


def test_a_new_setting_changes_the_digest_only_away_from_its_default():
    @dataclass(frozen=True)
    class Later(EstimationSettings):
        novelty: str | None = None

    assert Later.from_json(RELEASED).novelty is None
    assert Later.from_json(RELEASED).json_for_digest() == RELEASED
    assert settings(Later).json_for_digest() == RELEASED
    assert replace(settings(Later), novelty="on").json_for_digest() != RELEASED


@pytest.mark.usefixtures("a_later_parameter")
def test_a_stored_recipe_is_found_again_after_a_release_adds_a_parameter(project, monkeypatch):
    project.append(make_events(100, 300))
    with monkeypatch.context() as first_release:
        first_release.setattr("monitor.quantifiers.auto.Auto", Auto)
        project.run_once()
    [stored] = project.query("SELECT digest, settings FROM recipes")
    assert "novelty" not in stored["settings"]
    project.run_once()
    assert project.query("SELECT digest, settings FROM recipes") == [stored]
    project.configure(tables='[[monitor.quantifier]]\nmethod = "auto"\nnovelty = 4')
    project.run_once()
    assert len(project.query("SELECT digest FROM recipes")) == 2
