"""Whatever a release offered is still there, unchanged. Additions pass."""

import pytest

from testkit.project import PREVMON
from tests.released.comparing import differences
from tests.released.fixtures import RELEASES, Fixtures
from tests.released.surface import commands, configuration, library, running


@pytest.fixture(scope="module", params=RELEASES)
def released(request):
    return Fixtures(request.param).read_surface()


@pytest.fixture(scope="module")
def installation(tmp_path_factory):
    return running.describe(PREVMON, tmp_path_factory.mktemp("surface"))


def assert_kept(released, present):
    found = differences(released, present)
    assert not found, "\n".join(found)


def test_commands_and_flags(released):
    assert_kept(released["commands"], commands.describe(PREVMON))


def test_configuration_keys_aliases_and_defaults(released):
    assert_kept(released["configuration"], configuration.describe(released["configuration"]))


def test_library_names_and_signatures(released):
    assert_kept(released["library"], library.describe())


@pytest.mark.parametrize(
    "part",
    ["methods", "output columns", "SQL columns", "routes", "responses", "metrics", "notifications"],
)
def test_a_running_installation(released, installation, part):
    assert_kept(released[part], installation[part])
