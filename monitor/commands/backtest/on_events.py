"""A backtest on labelled events, and its advice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor.advice import Setting
from monitor.commands.backtest.request import Backtest, Setup
from monitor.commands.backtest.scoring import BacktestRow, best_row, error_table, performance
from monitor.commands.backtest.survey import Survey
from monitor.commands.backtest.trials import stream_trials
from monitor.commands.unused_labels import advise_ids
from monitor.config.estimates import DEFAULT_MIN_EVENTS
from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings
from monitor.events.batch import Batch
from monitor.events.rejects import shown
from monitor.quantifiers.sample import Array
from monitor.rates import exact_percent
from monitor.times import MICROSECONDS, format_duration, parse_duration

_ROUND_SIZES = ("1s", "10s", "1m", "5m", "15m", "1h", "6h", "1d", "7d", "30d", "90d", "365d")
# With this many events, chance alone moves a share by at most 3.5 points (one standard error).
_AMPLE_EVENTS = 200
_FEW_WINDOWS = 10  # With fewer, chance decides which method wins.


def on_events(setup: Setup, events: Survey, labelled: Batch, field: str) -> Backtest:
    """`field` holds the true classes. Raises TooFewLabelsError if they fill no window."""
    sizes = sorted(set(map(parse_duration, setup.request.windows)))
    if 0 in sizes:
        raise UserError("--window must be longer than 0s")
    sizes = sizes or _usual_sizes(labelled.times, setup.settings.size)
    share, confidence = setup.request.label_share, setup.settings.confidence
    table = _table(setup, setup.settings, labelled, sizes, share)
    learners = setup.settings.label_users if share else []
    for row in table:
        seen = f", {exact_percent(share)} of labels shown" if row["method"] in learners else ""
        row["rests_on"] = f"labelled events{seen}"
    remarks = [*setup.remarks, *_about_events(setup, events, labelled, field)]
    if reason := setup.assumptions.why_not_random(events):
        remarks.append(
            f"No recommendation: the labelled events are not like the stream ({reason}), so "
            "these errors may not be the stream's. Label a random sample."
        )
        return Backtest(table, remarks, confidence)

    best = best_row(table)
    best["recommended"] = True
    if best["windows"] < _FEW_WINDOWS:
        remarks.append(f"With {best['windows']} windows, chance may decide which method wins.")
    advice = f"Use {best['method']} with a window of {best['window']}: "
    if best["method"] not in learners:
        return Backtest(table, [*remarks, advice + performance(best, confidence)], confidence)
    advice += f"with labels on {exact_percent(share)} of those events, "
    advice += performance(best, confidence)
    blind = _without_labels(setup, best, labelled, sizes, field)
    return Backtest(table, [*remarks, advice, blind], confidence)


def _table(
    setup: Setup, settings: EstimationSettings, labelled: Batch, sizes: Sequence[int], share: float
) -> list[BacktestRow]:
    reference = FittedReference(settings, setup.rows, setup.file)
    trials = stream_trials(labelled, setup.schema.weight_kind, reference, sizes, share)
    return error_table(trials, setup.progress)


def _about_events(setup: Setup, events: Survey, labelled: Batch, field: str) -> Iterator[str]:
    yield (
        f"{len(labelled):,} labelled events were used, with their true class in {shown(field)}. "
        "`error` is against each window's own true share, and `error_now` against that of the "
        "shortest window, so it includes the lag of a long one."
    )
    if unlabelled := events.counts.events - len(labelled):
        yield (
            f"{unlabelled:,} events without a label were left out. The result holds only if "
            "the labelled ones are a random sample, and whole windows will be less noisy."
        )
    if events.counts.rejects:
        yield f"{events.counts.rejects.total():,} records were refused."
    if users := setup.settings.label_users:
        yield (
            f"{exact_percent(setup.request.label_share)} of the labels were shown to "
            f"{', '.join(users)}. Set --label-share to the share of events that will have one "
            "in use: 0 if none will."
        )


def _without_labels(
    setup: Setup, best: BacktestRow, labelled: Batch, sizes: list[int], field: str
) -> str:
    """How the recommended method does on the same windows if it is shown no label."""
    alone = [each for each in setup.settings.quantifiers if each.name == best["method"]]
    # The shortest size decides where the windows end.
    sizes = [each for each in sizes if each == sizes[0] or format_duration(each) == best["window"]]
    *_, row = _table(setup, replace(setup.settings, quantifiers=alone), labelled, sizes, 0.0)
    text = f"Without labels {performance(row, setup.settings.confidence)}"
    monitor = setup.monitor
    if monitor is None or monitor.fields.label or monitor.labels.expects_labels:
        return text
    fix = Setting.LABEL_FIELD.advise(f'"{field}"')
    audit = "" if monitor.fields.id else f": {advise_ids(monitor, has_places=True)}"
    return (
        f"{text} Expect that of the monitor as it stands, since it reads no labels. "
        f"If new events will have them too, {fix}, and run `prevmon replay` for the "
        f"stored ones. Otherwise see `prevmon audit --help`{audit}."
    )


def _usual_sizes(times: Array, configured: int) -> list[int]:
    """The configured size, or the first with ample events, and a round size on either side."""
    sizes = [parse_duration(size) for size in _ROUND_SIZES]
    seconds_per_event = (times[-1] - times[0]) / MICROSECONDS / len(times)
    ample = (size for size in sizes if size >= _AMPLE_EVENTS * seconds_per_event)
    middle = configured or next(ample, sizes[-1])
    shortest = 2 * DEFAULT_MIN_EVENTS * seconds_per_event
    shorter = [size for size in sizes if shortest <= size <= middle / 2]
    longer = [size for size in sizes if size >= 2 * middle]
    return [*shorter[-1:], middle, *longer[:1]]
