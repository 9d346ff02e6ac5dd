"""The `prevmon` command."""

import gc
import io
import logging
import os
import sys

from typer import Exit, Option, Typer

from monitor.cli import audit, monitors
from monitor.cli.alerts import alerts
from monitor.cli.backtest import backtest
from monitor.cli.check import check
from monitor.cli.compare import compare
from monitor.cli.demo import demo
from monitor.cli.history import history
from monitor.cli.init import init
from monitor.cli.output import remark
from monitor.cli.quantify import quantify
from monitor.cli.recompute import recompute
from monitor.cli.rejects import rejects
from monitor.cli.replay import replay
from monitor.cli.report import report
from monitor.cli.run import run
from monitor.errors import UnavailableError, UserError
from monitor.logs import configure_logging, logs_are_json
from monitor.quantifiers import scikit_learn

# At the default thresholds, scanning the libraries' objects costs more than reading a message.
_GC_THRESHOLDS = (50_000, 20, 20)

app = Typer(
    help="Tell what share of a classified stream really is X, and when that changes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(init, check, run, history, report, compare, alerts, rejects),
    *(demo, recompute, quantify, backtest, replay),
):
    app.command()(command)
app.add_typer(audit.app, name="audit")
app.add_typer(monitors.app, name="monitors")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"prevmon {version('prevalence-monitor')}")
        raise Exit


@app.callback()
def _options(
    version: bool = Option(
        False, "--version", callback=_show_version, help="Show the version and exit."
    ),
) -> None:
    configure_logging()


def _use_utf8() -> None:
    """Segment values, class names and paths may be in any alphabet, whatever the locale."""
    if sys.getfilesystemencoding() == "ascii":
        # Only at its start can Python be told to take arguments and paths as UTF-8.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _report(*faults: str) -> None:
    for fault in faults:
        if logs_are_json():
            logging.getLogger("monitor").error("%s", fault)
        else:
            remark(f"prevmon: {fault}")


def main() -> None:
    """Run a command. An error that the user can mend gives one message and status 2."""
    _use_utf8()
    # Our matrices are small: BLAS threads would only spin beside the decoders.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    scikit_learn.do_without()
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        app(prog_name="prevmon")
    except (UserError, UnavailableError) as error:
        _report(*str(error).splitlines())
        sys.exit(2)
    except OSError as error:
        # A full disk or a read-only folder can meet any write, standard output's included.
        place = f"{error.filename}: " if error.filename else ""
        _report(f"{place}{error.strerror or error}")
        sys.stdout = None  # or Python would try to flush it again, and change the status
        sys.exit(2)
    finally:
        gc.freeze()  # spares the exit a last scan of every library's objects
