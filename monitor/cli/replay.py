import time

from typer import Option

from monitor.cli import options
from monitor.cli.output import INTERRUPTED, progress_bar
from monitor.daemon.signals import SignalRequests
from monitor.times import parse_range


def replay(
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    since: str | None = Option(
        None, help="Keep the history before this time: 2026-03-01, an RFC 3339 time, or 7d (ago)."
    ),
    dry_run: bool = Option(False, "--dry-run", help="Say what it would do, and change nothing."),
    allow_loss: bool = Option(
        False, "--allow-loss", help="Also replace panes of which the replay lacks events."
    ),
) -> None:
    """Read the sources again under the present configuration, and replace the history."""
    cut, _ = parse_range(since, None, time.time())
    requests = SignalRequests()
    requests.listen()  # before the slow imports, so that an early signal is not lost
    from monitor.config.loading import load_config
    from monitor.engine.replay import run

    wanted = run.ReplayOptions(cut, allow_loss, dry_run)
    with progress_bar() as progress:
        run.replay(load_config(config), monitor, wanted, requests.stop, progress)
    if requests.stop.is_set():
        raise SystemExit(INTERRUPTED)
