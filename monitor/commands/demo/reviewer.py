"""The demo's scripted reviewer, which answers a few hours of the audit and leaves the rest."""

from monitor.commands.demo.digits import LABELLED, Scans
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.once import run_once
from monitor.engine.references import fit_references
from monitor.engine.registration import register_monitors
from monitor.engine.review import give_labels, waiting_events
from monitor.labels.given import GivenLabel
from monitor.store.database import open_for_writing
from monitor.times import Clock

_MOST_WAITING = 10_000  # Far more than the demo's audit draws while its events wait.


def answer_audit(config: Config, audited: MonitorConfig, scans: Scans, clock: Clock) -> None:
    """Give the data set's own labels to the drawn events of the scripted hours, and evaluate."""
    first, stop = (scans.origin + offset for offset in LABELLED)
    alone = config.model_copy(update={"monitors": (audited,)})
    with open_for_writing(config.database) as database:
        (monitor,) = register_monitors(database, [audited], fit_references(alone), clock)
        labels = [
            GivenLabel(event.id, scans.true_class(event.id), "demo script")
            for event in waiting_events(monitor, _MOST_WAITING, int(clock()))
            if first <= event.time < stop
        ]
        if not labels:
            return
        give_labels(monitor, labels, int(clock()))
    run_once(alone, clock)
