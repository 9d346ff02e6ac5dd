"""What keeping the snapshot costs."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from monitor.serve import snapshot_cache
from monitor.store.database import open_for_writing
from monitor.store.settings import DatabaseConfig


def test_monitors_that_finish_together_share_a_refresh(tmp_path, monkeypatch):
    together, looks, monitors = threading.Barrier(20), [], []

    def slowly(*_):
        looks.append(time.sleep(0.1))
        return {}

    def refresh(_):
        together.wait()
        cache.refresh(monitors)

    monkeypatch.setattr(snapshot_cache.outbox, "waiting", slowly)
    with open_for_writing(DatabaseConfig(url=f"sqlite:///{tmp_path}/a.db")) as database:
        cache = snapshot_cache.SnapshotCache(database)
        with ThreadPoolExecutor(20) as threads:
            list(threads.map(refresh, range(20)))
        shared = len(looks)
        cache.refresh(monitors)
    assert shared < 10
    assert len(looks) == shared + 1
