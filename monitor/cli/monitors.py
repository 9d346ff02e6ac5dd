import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from typer import Argument, Option, Typer, confirm

from monitor.cli import options
from monitor.cli.output import Format, print_rows, remark
from monitor.errors import UserError
from monitor.times import format_time, parse_time

if TYPE_CHECKING:
    from monitor.engine.rewind import Rewound
    from monitor.store.catalogue import MonitorSummary

app = Typer(help="List and change the monitors that the database holds.", no_args_is_help=True)


@app.command("list")
def list_(
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    format: options.FormatOption = Format.TABLE,
) -> None:
    """Show each stored monitor, whether or not the configuration has it."""
    from monitor.config.loading import load_config
    from monitor.engine.stored_monitors import COLUMNS, list_monitors

    rows = list_monitors(load_config(config))
    print_rows(rows, COLUMNS, format, times=("first_pane", "newest_event", "watermark"))


@app.command()
def rename(
    old: str = Argument(..., help="The stored monitor."),
    new: str = Argument(..., help="Its new name."),
    config: options.ConfigOption = options.DEFAULT_CONFIG,
) -> None:
    """Give a stopped monitor a new name. It keeps its history, positions, labels and alerts."""
    from monitor.config.loading import load_config
    from monitor.engine.stored_monitors import rename_monitor

    loaded = load_config(config)
    new = rename_monitor(loaded, old, new)
    remark(f"Renamed {old!r} to {new!r}.")
    if all(monitor.name != new for monitor in loaded.monitors):
        remark(f"Give it that name in {config} too, before the next run.")


@app.command()
def delete(
    name: str = Argument(..., help="The stored monitor."),
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    yes: bool = Option(False, "--yes", help="Delete without asking."),
) -> None:
    """Delete all that is stored of a stopped monitor, and resolve its alerts. It asks first."""
    from monitor.config.loading import load_config
    from monitor.engine.stored_monitors import delete_monitor

    def ask(stored: "MonitorSummary") -> None:
        remark(_describe_loss(stored))
        if not yes and not sys.stdin.isatty():
            raise UserError("nothing was deleted. To delete it, add --yes")
        if not yes and not confirm("Delete it for good?", err=True):
            raise UserError("nothing was deleted")

    loaded = load_config(config)
    delete_monitor(loaded, name, ask)
    remark(f"Deleted {name!r}.")
    if any(monitor.name == name for monitor in loaded.monitors):
        remark(f"{config} still has it, so the next run starts it anew.")


@app.command()
def rewind(
    name: str = Argument(..., help="The stored monitor."),
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    to: str | None = Option(
        None, help="A time, or a duration before now. By default, where the bulk of the events is."
    ),
) -> None:
    """Take back a stopped monitor's watermark, after a stray or a wrong clock moved it ahead."""
    from monitor.config.loading import load_config
    from monitor.engine.rewind import rewind_monitor

    target = None if to is None else parse_time(to, time.time())
    for line in _describe_rewind(name, rewind_monitor(load_config(config), name, target)):
        remark(line)


def _describe_rewind(name: str, done: "Rewound") -> Iterator[str]:
    old, new = format_time(done.old), format_time(done.new)
    yield f"Took the watermark of {name!r} back from {old} to {new}."
    yield "At the next run its rules learn anew from the history, and read on from there."
    if done.moves_on_to is not None:
        reached = format_time(done.moves_on_to)
        yield f"The stored events reach {reached}, so the watermark will follow them there."
    if done.pruned_before is not None:
        yield (
            "Retention has deleted panes too early. Windows that begin before "
            f"{format_time(done.pruned_before)} can no longer be estimated, and estimates, labels "
            "and audits that it deleted are gone."
        )
    if done.refused:
        yield f"{done.refused:,} events were refused as too late, and are not counted."
    if done.pruned_before is not None or done.refused:
        yield "`prevmon replay` reads again what the sources still hold. A backup has the rest."


def _describe_loss(stored: "MonitorSummary") -> str:
    first, last = stored.first_pane, stored.state.newest_event
    span = f" from {format_time(first)} to {format_time(last)}" if first and last else ""
    return (
        f"{stored.name!r} has the history of {stored.events:,} events{span}, {stored.labels:,} "
        f"labels given by id, and {stored.firing:,} firing alerts."
    )
