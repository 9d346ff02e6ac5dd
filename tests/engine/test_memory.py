import gc

import pytest

from monitor.quantifiers.sample import Estimate, Sample
from testkit.project import make_events


@pytest.mark.parametrize("kind", [Sample, Estimate])
def test_windows_are_freed_without_the_cycle_collector(project, kind):
    """The collector counts objects, not bytes, so it comes far too late for large windows."""
    project.append(make_events(2000, 3000))
    gc.collect()
    before = sum(type(each) is kind for each in gc.get_objects())
    gc.disable()
    try:
        project.run_once()
        assert sum(type(each) is kind for each in gc.get_objects()) == before
    finally:
        gc.enable()
