"""A quantifier that a release saved loads, and gives the release's predictions and intervals."""

from functools import cache

import pytest

from monitor.quantifiers import load_quantifier
from tests.released.comparing import TOLERANCE, differences
from tests.released.fixtures import RELEASES, Fixtures
from tests.released.saved_quantifiers import answers


@cache
def saved(release):
    fixtures = Fixtures(release)
    return fixtures.read_files("quantifiers"), fixtures.read_json("quantifiers")


@pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in RELEASES for name in saved(release)[0]]
)
def test_a_saved_quantifier_answers_as_it_did(release, name, tmp_path):
    files, expected = saved(release)
    (tmp_path / name).write_bytes(files[name])
    present = answers(load_quantifier(tmp_path / name), expected[name]["window"])
    assert differences(expected[name]["answers"], present, TOLERANCE) == []
