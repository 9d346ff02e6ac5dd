import time

from monitor.cli import options
from monitor.cli.output import INTERRUPTED, progress_bar
from monitor.daemon.signals import SignalRequests
from monitor.times import parse_range


def recompute(
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
) -> None:
    """Rebuild history from stored panes, with the present reference and quantifiers."""
    first, last = parse_range(since, until, time.time())
    requests = SignalRequests()
    requests.listen()  # before the slow imports, so that an early signal is not lost
    from monitor.config.loading import load_config
    from monitor.engine import recompute

    with progress_bar() as progress:
        recompute.recompute(load_config(config), monitor, first, last, requests.stop, progress)
    if requests.stop.is_set():
        raise SystemExit(INTERRUPTED)
