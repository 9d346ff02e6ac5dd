from dataclasses import replace

from monitor.reports.alerts import newest_alerts
from monitor.reports.reader import open_reader
from monitor.store.filter import Filter


def test_a_limit_says_whether_it_left_alerts_out(eventful):
    with open_reader(eventful.config) as reader:

        def newest(limit):
            return newest_alerts(reader, Filter(), limit, removed_monitors=False)

        every, more = newest(None)
        assert len(every) > 1 and not more
        assert newest(len(every)) == (every, False)
        assert newest(len(every) - 1) == (every[:-1], True)


def test_a_removed_monitors_alerts_show_only_on_request(eventful):
    with open_reader(eventful.config) as reader:
        emptied = replace(reader, configured=[])
        every, _ = newest_alerts(emptied, Filter(), None, removed_monitors=True)
        named, _ = newest_alerts(emptied, Filter(monitor="mail"), None, removed_monitors=False)
        assert every and named == every
        assert newest_alerts(emptied, Filter(), None, removed_monitors=False) == ([], False)
