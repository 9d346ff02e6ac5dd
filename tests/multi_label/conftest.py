import shutil

import pytest

from tests.multi_label.tagged import PLAIN, TaggedProject, tagged_events
from tests.serve.conftest import browser, visit

__all__ = ["browser", "visit"]

TABLES = """
[monitor.labels]
budget = 30
every = "1h"
show = ["region"]
join_for = "1d"
[[monitor.alert]]
kind = "threshold"
class = "spam"
above = 0.1
segment = "all"
[[monitor.alert]]
kind = "misfit"
for = "0s"
segment = "all"
[[monitor.alert]]
kind = "stale"
"""


@pytest.fixture(scope="session")
def _tagged_original(tmp_path_factory):
    """The scores of `adult` have drifted, and only those."""
    keys = f'{PLAIN}\nsegments = ["region"]'
    project = TaggedProject(tmp_path_factory.mktemp("tagged"), keys=keys, tables=TABLES)
    project.append({**each, "p_adult": 0.4 + each["p_adult"] / 5} for each in tagged_events(3))
    project.run_once()
    return project


@pytest.fixture
def tagged(_tagged_original, tmp_path):
    """A copy of a project that has run, with a standing audit."""
    project = TaggedProject(tmp_path)
    shutil.copytree(_tagged_original.folder, tmp_path, dirs_exist_ok=True)
    return project
