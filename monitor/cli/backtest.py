from pathlib import Path

from typer import Argument, Context, Option

from monitor.cli import form_options as form
from monitor.cli import options
from monitor.cli.output import Format, print_rows, progress_bar, remark
from monitor.errors import UserError

_WITH_ALERTS = ("alerts", "events", "config", "monitor", "label_field", "format")


def backtest(
    context: Context,
    events: list[str] | None = Argument(
        None, help="Events, with labels unless for --alerts. Default: the monitor's files."
    ),
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    reference: Path | None = Option(
        None, "--reference", "-r", help="Use this, and no configuration."
    ),
    classes: str | None = Option(None, help="With --reference: in the order of the scores."),
    reference_weight: str | None = Option(
        None, help="With --reference: its column with one over each row's chance of being sampled."
    ),
    score_field: form.ScoreField = "score",
    multi_label: form.MultiLabel = False,
    score_class_field: form.ScoreClassField = None,
    prediction_field: form.PredictionField = None,
    score_scale: form.Scale = "probability",
    top_scores: form.TopScores = None,
    each: form.Each = None,
    where: form.Where = None,
    reference_label: form.ReferenceLabel = None,
    reference_score: form.ReferenceScore = None,
    reference_score_class: form.ReferenceScoreClass = None,
    reference_prediction: form.ReferencePrediction = None,
    class_name: str | None = Option(
        None, "--class", help="With multi_label: the class to try the methods on."
    ),
    resample: bool = Option(
        False, "--resample", help="Use shifts resampled from the reference alone."
    ),
    method: list[str] | None = Option(
        None, "--method", "-m", help="As for `prevmon quantify`. Repeatable."
    ),
    window: list[str] | None = Option(
        None, help="A size such as 6h or, when resampling, a number of events. Repeatable."
    ),
    label_field: str | None = Option(None, help="The events' true class."),
    label_share: float = Option(
        0.05, min=0, max=1, help="The share of the events' labels that `auto` may learn from."
    ),
    format: options.FormatOption = Format.TABLE,
    plot: Path | None = Option(None, help="Also draw it, as .png or .svg."),
    alerts: bool = Option(
        False, "--alerts", help="Instead, show the alerts that the rules would have raised."
    ),
) -> None:
    """Compare methods and windows by error, bias, coverage and width, and recommend one."""
    if alerts:
        _refuse_other_options(context)
        _alerts(config, monitor, events or [], label_field, format)
        return
    from monitor.commands.backtest import run
    from monitor.commands.backtest.plot import plot_backtest
    from monitor.commands.backtest.scoring import COLUMNS
    from monitor.config.loading import load_config
    from monitor.reports.figures import check_plot_path

    if plot:
        check_plot_path(plot)
    keys = form.score_form(context.params)
    request = run.BacktestRequest(
        config=None if reference or classes or reference_weight or keys else load_config(config),
        monitor=monitor,
        reference=reference,
        classes=classes,
        events=events or (),
        resample=resample,
        methods=method or (),
        windows=window or (),
        label_field=label_field,
        label_share=label_share,
        reference_weight=reference_weight,
        form=keys,
        class_name=class_name,
    )
    with progress_bar() as progress:
        result = run.backtest(request, progress)
    print_rows(result.rows, COLUMNS, format)
    remark(*result.remarks)
    if plot:
        plot_backtest(result.rows, result.confidence, plot)


def _refuse_other_options(context: Context) -> None:
    for option in context.command.params:
        given = context.params.get(option.name or "") not in (option.default, (), [])
        if given and option.name not in _WITH_ALERTS:
            raise UserError(
                f"{option.opts[0]} does not go with --alerts, which tries a monitor as it is "
                "configured: edit a copy of the configuration, and name it with -c"
            )


def _alerts(
    path: Path, name: str | None, events: list[str], label_field: str | None, format: Format
) -> None:
    from monitor.cli.alerts import print_alerts
    from monitor.commands.backtest.alerts import backtest_alerts
    from monitor.commands.backtest.run import one_monitor
    from monitor.config.loading import load_config

    config = load_config(path)
    with progress_bar() as progress:
        result = backtest_alerts(config, one_monitor(config, name), events, label_field, progress)
    print_alerts(result.rows, format)
    remark(*result.remarks)
