from functools import partial

from typer import Option

from monitor.cli import options
from monitor.cli.output import progress_bar
from monitor.daemon.signals import SignalRequests


def demo(
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    once: bool = Option(False, "--once", help="Backfill, show the comparison and exit."),
) -> None:
    """Try it on resampled streams with a scripted campaign and drift. Writes into ./demo."""
    requests = SignalRequests()
    requests.listen()  # before the slow imports, so that an early signal is not lost
    from monitor.commands.demo.tour import run_demo

    run_demo(config, once, requests, partial(print, flush=True), progress_bar)
