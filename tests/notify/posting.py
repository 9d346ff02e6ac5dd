"""Made-up alerts, and an outbox to deliver them from."""

from dataclasses import replace

from monitor.alerts.records import Alert
from monitor.config.loading import load_config
from monitor.notify.delivery import Delivery
from monitor.store import alerts, outbox
from monitor.store.database import open_for_writing
from testkit.project import START

STEP = 300


def alert(name="a", **changes):
    segment = f"region={name}"
    made = Alert(name, "mail", segment, "change", "change", "spam", START, "It rose.", {}, {})
    return replace(made, announced=True, **changes)


def resolved(firing):
    return replace(firing, resolved_at=START + 5, resolution="It is back.")


class Post:
    """A database with an outbox, and a clock that the test moves."""

    def __init__(self, project, receivers):
        project.configure(tables=receivers)
        self.config = load_config(project.config)
        self.database = open_for_writing(self.config.database)
        self.now = START + 100
        self.delivery = self.worker()

    def worker(self, once=False):
        return Delivery(self.database, self.config.notify, lambda: self.now, {"mail": STEP}, once)

    def queue(self, *news):
        with self.database.write() as connection:
            alerts.write(connection, {each.id: each for each in news}.values())
            outbox.add(connection, [(r.label, each) for each in news for r in self.config.notify])

    def deliver(self, after=0):
        self.now += after
        self.delivery.deliver_due()
        with self.database.read() as connection:
            return outbox.waiting(connection)
