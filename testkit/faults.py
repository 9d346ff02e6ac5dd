"""Feed a running daemon while faults strike it, and compare with an undisturbed run."""

import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

from testkit.deployment import START, Deployment, make_events
from testkit.fault_databases import SERVERS
from testkit.feeds import FEEDS, FileFeed, RabbitMQFeed
from testkit.proxy import Proxy
from testkit.servers import SmallDisk, wait_until
from testkit.shifted_clock import ShiftedClock

_KAFKA_SESSION = {"session.timeout.ms": 6_000, "heartbeat.interval.ms": 500}
_PATIENCE = 180
# Lower than RabbitMQ 4's 20, so that a few seconds of careless retries would destroy messages.
_DELIVERY_LIMIT = 4
_DAY = 86_400
# Longer than the stream, so only a watermark that has gone astray prunes anything.
_KEYS = 'retention = { panes = "6h", estimates = "6h" }'


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)
    in_mid_flow: int = 0
    """Faults that struck while some events were published but not yet committed."""
    totals: Counter = field(default_factory=Counter)
    rows: int = 0
    problems: list[str] = field(default_factory=list)


class Trial:
    """One deployment, with a monitor for each kind of source. Each fault is a context manager."""

    def __init__(
        self, stack: ExitStack, kinds, events: int, database: str, seed: int, rabbitmq_port=5672
    ):
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="prevmon-faults-")))
        folder.chmod(0o755)
        self.random = random.Random(seed)
        self.events = make_events(events, seed, bad_every=1_000)
        # One event is dated a day ahead of the stream, which must close no window.
        (self.events[events // 20 + 1],) = make_events(1, start=START + _DAY, first_id=events)
        self.published = 0
        self.fault_seconds = 8 if events > 100_000 else 2
        self.outcome = Outcome()
        self.disk = stack.enter_context(
            SmallDisk(folder / "disk", 400 + events * len(kinds) // 1_500)
        )
        self.servers = None
        if database in SERVERS:
            self.servers = stack.enter_context(SERVERS[database](folder / "disk", folder / "log"))
            self.to_database = stack.enter_context(Proxy(self.servers.port))
            calm_url, direct_url = self.servers.url("calm"), self.servers.url()
            url = self.servers.url(port=self.to_database.port)
        else:
            calm_url = f"sqlite:///{folder}/calm.db"
            url = direct_url = f"sqlite:///{folder}/disk/prevalence.db"
        self._run_undisturbed(folder, calm_url)
        self.feeds = {
            kind: stack.enter_context(_feed(kind, folder, rabbitmq_port)) for kind in kinds
        }
        self.to_brokers, sources = [], {}
        for kind, feed in self.feeds.items():
            if feed.port:
                self.to_brokers.append(stack.enter_context(Proxy(feed.port, kind == "kafka")))
            sources[kind] = feed.source(feed.port and self.to_brokers[-1].port)
        if "kafka" in sources:
            sources["kafka"]["options"] = _KAFKA_SESSION
        self.clock = ShiftedClock(folder / "clock")
        self.deployment = stack.enter_context(
            Deployment(folder / "run", url, sources, direct_url, keys=_KEYS, clock=self.clock)
        )
        self.clock_error = 0
        self.workers = []
        if "http" in self.feeds:
            self.feeds["http"].urls = self._addresses

    def _addresses(self):
        return list(filter(None, (worker.announced_address() for worker in list(self.workers))))

    def _run_undisturbed(self, folder, url):
        with FileFeed(folder) as feed:
            feed.publish(self.events)
            calm = Deployment(folder / "calm", url, {"calm": feed.source()}, keys=_KEYS)
            calm.run_once()
        self.expected, self.expected_totals = calm.history("calm"), calm.totals()
        self.outcome.rows = len(self.expected)

    def run(self, faults, workers=1) -> Outcome:
        try:
            self.workers = [self.deployment.start() for _ in range(workers)]
            for worker in self.workers:
                worker.address()
            self.portion = len(self.events) // (2 * len(faults) + 2)
            for fault in faults:
                self._strike(fault)
            self.publish(len(self.events))
            self._judge()
        except TimeoutError as error:
            self.outcome.problems += [str(error), self.deployment.logs()]
        if "Traceback" in (logs := self.deployment.logs()):
            self.outcome.problems.append(f"a traceback was logged:\n{logs}")
        return self.outcome

    def publish(self, count):
        end = min(self.published + count, len(self.events))
        for start in range(self.published, end, 5_000):
            for feed in self.feeds.values():
                feed.publish(self.events[start : min(start + 5_000, end)])
        self.published = end

    def behind(self) -> int:
        """How many published events the slowest monitor has yet to commit."""
        totals = self.deployment.totals()
        good = self.published - len(range(0, self.published, 1_000))
        return max(good - totals[kind, "event"] for kind in self.feeds)

    def catch_up(self, after: str):
        wait_until(lambda: self.behind() <= 0, f"ingest to catch up after {after}", _PATIENCE)
        for kind in self.feeds:
            if wrong := self.deployment.history(kind, "final") - self.expected:
                # An estimate may lag its panes, but never in a window that is called final.
                self.outcome.problems.append(f"{kind}, after {after}: final too soon: {min(wrong)}")

    def _strike(self, fault):
        # The daemon is seen to be reading, and then gets more just before the fault.
        self.publish(self.portion // 10)
        self.catch_up("the start" if not self.outcome.faults else "the last fault")
        self.publish(self.portion - self.portion // 10)
        time.sleep(self.random.uniform(0, 0.4))
        self.outcome.in_mid_flow += self.behind() > 0
        with contextmanager(fault)(self):
            self.publish(self.portion)
        self.outcome.faults[fault.__name__] += 1
        print(f"{self.published:,} events: {fault.__name__}", file=sys.stderr, flush=True)

    def _judge(self):
        self.catch_up("the last event")
        for kind in self.feeds:
            wait_until(
                lambda kind=kind: self.deployment.history(kind) == self.expected,
                f"{kind} to have the undisturbed history",
                _PATIENCE,
            )
        self.outcome.totals = totals = self.deployment.totals()
        for kind, feed in self.feeds.items():
            # A message that cannot be decoded has no id, so a queue may refuse it twice.
            exact = ["event", "gap", *(() if "queue" in feed.source() else ["reject"])]
            self.outcome.problems += [
                f"{kind}: {totals[kind, what]} of kind {what}"
                for what in exact
                if totals[kind, what] != self.expected_totals["calm", what]
            ]
        if "http" in self.feeds and (refusals := self.feeds["http"].refusals):
            self.outcome.problems.append(f"http: posts were refused: {refusals}")
        wait_until(self._serve_alike, "every worker to serve the same estimates")
        for worker in self.workers:
            worker.process.terminate()
        if any(statuses := [worker.process.wait(60) for worker in self.workers]):
            self.outcome.problems.append(f"SIGTERM gave the statuses {statuses}")

    def _serve_alike(self):
        first, *others = (worker.estimates() for worker in self.workers)
        return first and all(other == first for other in others)

    def await_alarm(self, fault: str):
        """A fault that stops the work must fail a probe within a minute."""
        wait_until(lambda: not self.workers[-1].is_ready(), f"/readyz to show {fault}", 60)

    def logged(self, text) -> int:
        return self.deployment.logs().count(text)


def _feed(kind, folder, rabbitmq_port):
    broker, _, queue_type = kind.partition("-")
    if broker != "rabbitmq":
        return FEEDS[kind](folder)
    limit = {"x-delivery-limit": _DELIVERY_LIMIT} if queue_type == "quorum" else None
    return RabbitMQFeed(queue_type, limit, rabbitmq_port)


def sigkill(trial):
    trial.workers.pop().kill()
    yield
    trial.workers.append(trial.deployment.start())
    trial.workers[-1].address()


def broker_cut(trial):
    for proxy in trial.to_brokers:
        proxy.cut()
    yield
    time.sleep(trial.random.uniform(0.5, 2))
    for proxy in trial.to_brokers:
        proxy.mend()


def database_cut(trial):
    noticed = trial.logged("ingest waits")
    trial.to_database.cut()
    yield
    wait_until(lambda: trial.logged("ingest waits") > noticed, "the cut to be noticed")
    trial.to_database.mend()


def lost_commit_answer(trial):
    lost = trial.to_database.answers_lost
    trial.to_database.lose_answer_to(b"COMMIT", after=trial.servers.commit_marker)
    yield
    wait_until(lambda: trial.to_database.answers_lost > lost, "a commit")


def database_restart(trial):
    trial.servers.crash()
    yield
    trial.servers.start()


def failover(trial):
    """The address moves only after the daemon has connected to the old primary, now read-only."""
    servers = trial.servers
    servers.prepare_failover()
    trial.publish(trial.portion // 10)
    servers.fail_over()
    trial.deployment.look_through(servers.url())
    yield
    trial.await_alarm("a read-only database")
    time.sleep(trial.fault_seconds / 2)
    trial.to_database.move_to(servers.port)
    trial.catch_up("a failover")
    servers.remove_old_primary()


def failing_commits(trial):
    trial.servers.refuse_panes()
    yield
    trial.await_alarm("failing commits")
    time.sleep(2 * trial.fault_seconds)
    trial.servers.accept_panes()


def clock_a_year_ahead(trial):
    trial.clock.shift(365 * _DAY)
    yield
    time.sleep(trial.fault_seconds)
    trial.clock.shift(trial.clock_error)


def clock_stepped_back(trial):
    """By an hour, and for good."""
    trial.clock_error -= 3_600
    trial.clock.shift(trial.clock_error)
    yield


def full_disk(trial):
    def complaints():
        if trial.servers:
            return len(re.findall("No space left|is full", trial.servers.log.read_text()))
        return trial.logged("disk is full")

    before = complaints()
    trial.disk.fill()
    yield
    # A database reuses the space that it has, so it may take more events before it fails.
    for _ in range(40):
        if complaints() > before:
            break
        trial.publish(trial.portion // 40)
        time.sleep(0.5)
    trial.outcome.faults["(writes refused by the full disk)"] += complaints() > before
    trial.disk.free()
    if trial.servers:
        trial.servers.start()


def worker_dies_and_another_joins(trial):
    trial.workers.pop(0).kill()
    yield
    trial.catch_up("a worker died")
    trial.workers.append(trial.deployment.start())
    trial.workers[-1].address()


def worker_freezes_until_dropped(trial):
    frozen = trial.random.choice(trial.workers[:2])
    frozen.process.send_signal(signal.SIGSTOP)
    yield
    # Every partition has new events, so the others catch up only if they take the frozen one's.
    trial.catch_up("a worker froze")
    frozen.process.send_signal(signal.SIGCONT)


def run_faults(
    kinds, events, count=None, database="postgresql", seed=0, rabbitmq_port=5672
) -> Outcome:
    """`count` faults, in turn from those that apply; by default, each of them once."""
    with ExitStack() as stack:
        trial = Trial(stack, kinds, events, database, seed, rabbitmq_port)
        faults = [clock_a_year_ahead, sigkill]
        faults += [broker_cut] if trial.to_brokers else []
        faults += [full_disk] if trial.disk.mounted else []
        if trial.servers:
            faults += [database_cut, lost_commit_answer, database_restart]
            faults += [failing_commits, failover]
        faults += [clock_stepped_back]
        return trial.run(list(islice(cycle(faults), count or len(faults))))


def run_workers(events, count, seed=0) -> Outcome:
    with ExitStack() as stack:
        trial = Trial(stack, ["kafka"], events, "postgresql", seed)
        faults = cycle([worker_freezes_until_dropped, worker_dies_and_another_joins])
        return trial.run(list(islice(faults, count)), workers=3)
