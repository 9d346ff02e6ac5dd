import gc

from monitor.quantifiers.sample import Sample
from testkit.project import make_events


def test_windows_are_freed_without_the_cycle_collector(project):
    """The collector counts objects, not bytes, so it comes far too late for large windows."""
    project.append(make_events(2000, 3000))
    gc.collect()
    before = sum(type(each) is Sample for each in gc.get_objects())
    gc.disable()
    try:
        project.run_once()
        assert sum(type(each) is Sample for each in gc.get_objects()) == before
    finally:
        gc.enable()
