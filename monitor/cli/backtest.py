from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import Format, print_rows, progress_bar, remark


def backtest(
    events: Annotated[
        list[str] | None,
        typer.Argument(help="Labelled events. Default: the monitor's files, if it has labels."),
    ] = None,
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    reference: Annotated[
        Path | None, typer.Option("--reference", "-r", help="Use this, and no configuration.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(help="With --reference: in the order of the scores.")
    ] = None,
    resample: Annotated[
        bool, typer.Option("--resample", help="Use shifts resampled from the reference alone.")
    ] = False,
    method: Annotated[
        list[str] | None,
        typer.Option("--method", "-m", help="As for `prevmon quantify`. Repeatable."),
    ] = None,
    window: Annotated[
        list[str] | None,
        typer.Option(help="A size such as 6h or, when resampling, a number of events. Repeatable."),
    ] = None,
    label_field: Annotated[str | None, typer.Option(help="The events' true class.")] = None,
    label_share: Annotated[
        float, typer.Option(min=0, max=1, help="The share of labels that `anchored` is shown.")
    ] = 0.05,
    format: options.FormatOption = Format.TABLE,
    plot: Annotated[Path | None, typer.Option(help="Also draw it, as .png or .svg.")] = None,
) -> None:
    """Compare methods and windows by error, bias, coverage and width, and recommend one."""
    from monitor.commands.backtest import run
    from monitor.commands.backtest.plot import plot_backtest
    from monitor.commands.backtest.scoring import COLUMNS
    from monitor.config.loading import load_config
    from monitor.reports.figures import check_plot_path

    if plot:
        check_plot_path(plot)
    request = run.BacktestRequest(
        config=None if reference or classes else load_config(config),
        monitor=monitor,
        reference=reference,
        classes=classes,
        events=events or (),
        resample=resample,
        methods=method or (),
        windows=window or (),
        label_field=label_field,
        label_share=label_share,
    )
    with progress_bar() as progress:
        result = run.backtest(request, progress)
    print_rows(result.rows, COLUMNS, format)
    remark(*result.remarks)
    if plot:
        plot_backtest(result.rows, result.confidence, plot)
