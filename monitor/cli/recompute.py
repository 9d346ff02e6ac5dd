"""`prevmon recompute`."""

from monitor.cli.options import (
    DEFAULT_CONFIG,
    ConfigOption,
    MonitorOption,
    SinceOption,
    UntilOption,
)
from monitor.cli.progress import progress_bar


def recompute(
    config: ConfigOption = DEFAULT_CONFIG,
    monitor: MonitorOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
) -> None:
    """Rebuild history from stored panes, with the present reference and quantifiers."""
    import time

    from monitor.daemon.signals import Requests
    from monitor.times import parse_range

    first, last = parse_range(since, until, time.time())
    requests = Requests()
    requests.listen()
    from monitor.config.loading import load_config
    from monitor.engine import recompute

    with progress_bar() as progress:
        recompute.recompute(
            load_config(config), monitor, first, last, requests.stop, progress=progress
        )
    if requests.stop.is_set():
        raise SystemExit(130)
