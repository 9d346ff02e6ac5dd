import gc
import logging

from typer import Option

from monitor.cli import options
from monitor.cli.output import INTERRUPTED, progress_bar
from monitor.daemon.signals import SignalRequests


def run(
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    once: bool = Option(False, "--once", help="Read to the present end, evaluate and exit."),
    verbose: bool = Option(False, "--verbose", "-v", help="Log each evaluation."),
) -> None:
    """Run the daemon: read events, estimate on a schedule, serve metrics and raise alerts."""
    requests = SignalRequests()
    requests.listen()  # before the slow imports, so that an early signal is not lost
    if verbose:
        logging.getLogger("monitor").setLevel(logging.DEBUG)
    if once:
        gc.disable()  # What imports make is there to stay, so scanning it is a waste.
        from monitor.config.loading import load_config
        from monitor.engine.once import run_once

        gc.freeze()
        gc.enable()
        requests.exit_at_once()
        with progress_bar() as progress:
            loaded, fitted = load_config(config), requests.wait_for_work
            run_once(loaded, stop=requests.stop, progress=progress, on_fitted=fitted)
        if requests.interrupted:
            raise SystemExit(INTERRUPTED)
    else:
        from monitor.daemon.forever import run_forever

        requests.exit_at_once()
        run_forever(config, requests)
