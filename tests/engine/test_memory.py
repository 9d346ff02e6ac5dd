import gc

import pytest
from cachetools import LRUCache

from monitor.quantifiers.sample import Estimate, Sample
from testkit.project import make_events


def count_outside_caches(kind):
    """Earlier windows are kept on purpose in caches, whose size is bounded."""
    for cache in [each for each in gc.get_objects() if type(each) is LRUCache]:
        cache.clear()
    return sum(type(each) is kind for each in gc.get_objects())


@pytest.mark.parametrize("kind", [Sample, Estimate])
def test_windows_are_freed_without_the_cycle_collector(project, kind):
    """The collector counts objects, not bytes, so it comes far too late for large windows."""
    project.append(make_events(2000, 3000))
    gc.collect()
    before = count_outside_caches(kind)
    gc.disable()
    try:
        project.run_once()
        assert count_outside_caches(kind) == before
    finally:
        gc.enable()
