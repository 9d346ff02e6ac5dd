from monitor.config.loading import load_config
from monitor.engine.ingest import Ingest
from monitor.engine.once import run_once
from monitor.sources.file.source import FileSource
from monitor.store.database import DatabaseUnavailableError
from testkit.project import make_events


def test_an_outage_sends_heartbeats_only_while_the_source_is_open(project, monkeypatch):
    project.append(make_events(100, 600))
    calls, state = [], Ingest._state

    def away_every_other_time(ingest):
        is_open = "open" in calls
        if is_open and calls[-1] != "away" and calls[-2:] != ["away", "heartbeat"]:
            calls.append("away")
            raise DatabaseUnavailableError("away")
        return state(ingest)

    def noting(name, method):
        def call(self, *arguments):
            result = method(self, *arguments)
            calls.append(name)
            return result

        return call

    monkeypatch.setattr(Ingest, "_state", away_every_other_time)
    for name, method in {"open": "open", "heartbeat": "keep_alive", "close": "close"}.items():
        monkeypatch.setattr(FileSource, method, noting(name, getattr(FileSource, method)))
    run_once(load_config(project.config))
    assert calls[calls.index("open") :] == ["open", "away", "heartbeat", "close", "away"]
    assert project.total() == 100
