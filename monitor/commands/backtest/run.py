"""Choose the trials that the user's files allow, and run them. No database is touched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monitor.commands.backtest.labelled_events import read_labelled
from monitor.commands.backtest.scoring import Row, recommend, score
from monitor.commands.backtest.trials import Trial, resampled_trials, stream_trials
from monitor.commands.quantify import parse_quantifier, schema_from_options
from monitor.config.loading import load_config
from monitor.config.monitor import MonitorConfig
from monitor.engine.recipes import estimation_settings
from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.reference_rows import ReferenceRows
from monitor.estimation.settings import EstimationSettings
from monitor.events.reference import read_reference
from monitor.events.schema import EventSchema
from monitor.progress import Progress, no_progress
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS, parse_duration

METHODS = (
    "auto",
    "cc",
    "pcc",
    "ac",
    "pac",
    "emq:calib_function=bcts",
    "hdy",
    "cdfy",
    "quanty",
    "kdey",
)
_EVENT_COUNTS = (100, 1_000, 10_000)
_MAX_EVENT_COUNT = 10_000_000
_ROUND_SIZES = tuple(
    map(
        parse_duration,
        ["1s", "10s", "1m", "5m", "15m", "1h", "6h", "1d", "7d", "30d", "90d", "365d"],
    )
)
_FEWEST_EVENTS = 30


@dataclass(frozen=True, slots=True)
class Request:
    config: Path
    monitor: str | None
    reference: Path | None
    classes: str | None
    events: Sequence[str]
    resample: bool
    methods: Sequence[str]
    windows: Sequence[str]
    label_field: str | None
    label_share: float


@dataclass(frozen=True, slots=True)
class Backtest:
    rows: list[Row]
    remarks: list[str]
    confidence: float


def backtest(request: Request, progress: Progress = no_progress) -> Backtest:
    if request.reference:
        monitor, path = None, request.reference
        schema = schema_from_options(path, request.classes, {}, {})
    elif request.classes:
        raise UserError("--classes goes with --reference: a monitor has its own")
    else:
        monitor = _monitor(request)
        path, schema = monitor.reference, monitor
    patterns = list(request.events)
    if request.resample and patterns:
        raise UserError("--resample uses only the reference: leave out the events, or the option")
    if (
        monitor
        and not (patterns or request.resample)
        and (schema.fields.label or request.label_field)
    ):
        patterns = [s.file_pattern for s in monitor.sources if s.file_pattern]
    reference = ReferenceRows.of(read_reference(path, schema))
    settings = _settings(request, schema, monitor, with_labels=bool(patterns))
    if patterns:
        recipe = FittedReference(settings, reference, str(path))
        trials, remarks = _on_events(request, patterns, schema, recipe, monitor)
    else:
        trials = resampled_trials(
            reference,
            lambda rows: FittedReference(replace(settings, min_events=1), rows, f"half of {path}"),
            sorted({_event_count(text) for text in request.windows}) or _EVENT_COUNTS,
        )
        remarks = [
            "The windows were resampled from one half of the reference and the methods fitted on "
            "the other, so real errors from sampling will be somewhat smaller. This assumes label "
            "shift: only labelled events can show whether the classifier drifts."
        ]
    rows = score(_counted(trials, progress))
    return Backtest(rows, [*remarks, recommend(rows, settings.confidence)], settings.confidence)


def _monitor(request: Request) -> MonitorConfig:
    first, *others = load_config(request.config).select(request.monitor)
    if others:
        names = ", ".join(monitor.name for monitor in (first, *others))
        raise UserError(f"choose a monitor with --monitor: {names}")
    return first


def _settings(
    request: Request, schema: EventSchema, monitor: MonitorConfig | None, with_labels: bool
) -> EstimationSettings:
    """The methods asked for, or else the usual ones and the monitor's own."""
    settings = EstimationSettings(
        list(schema.classes), 0, _FEWEST_EVENTS, 0.95, schema.reference_by, []
    )
    if monitor is not None:
        settings = estimation_settings(monitor)
    usual = (*METHODS, "anchored") if with_labels and request.label_share else METHODS
    chosen = {text: parse_quantifier(text) for text in request.methods or usual}
    if not request.methods:
        chosen |= {quantifier.name: quantifier for quantifier in settings.quantifiers}
    return replace(settings, quantifiers=list(chosen.values()))


def _on_events(
    request: Request,
    patterns: Sequence[str],
    schema: EventSchema,
    recipe: FittedReference,
    monitor: MonitorConfig | None,
) -> tuple[Iterator[Trial], list[str]]:
    if schema.fields.label_probability:
        raise UserError(
            "labels drawn with unequal probabilities are not like the stream, so they cannot stand "
            "in for it. Use fully labelled events without fields.label_probability, or --resample"
        )
    label = request.label_field or schema.fields.label or "label"
    schema = schema.model_copy(update={"fields": schema.fields.model_copy(update={"label": label})})
    sizes = sorted({parse_duration(text) for text in request.windows})
    if 0 in sizes:
        raise UserError("--window must be longer than 0s")
    events = read_labelled(patterns, schema)
    sizes = sizes or _usual_sizes(events.batch.times, monitor)
    remarks = [
        f"{len(events.batch):,} labelled events were used. `error` is against each window's own "
        "true share, and `error_now` against that of the shortest window, so it includes the lag "
        "of a long one."
    ]
    if events.unlabelled:
        remarks.append(
            f"{events.unlabelled:,} events without a label were left out. The result holds only if "
            "the labelled ones are a random sample, and whole windows will be less noisy."
        )
    if events.rejects:
        remarks.append(f"{events.rejects:,} records were refused.")
    if recipe.label_users:
        remarks.append(f"anchored was shown {100 * request.label_share:g}% of the labels.")
    return stream_trials(events.batch, schema, recipe, sizes, request.label_share), remarks


def _usual_sizes(times: Array, monitor: MonitorConfig | None) -> list[int]:
    """The monitor's size, or the first with a few hundred events, and a round size either side."""
    seconds_per_event = (times[-1] - times[0]) / MICROSECONDS / len(times)
    ample = (size for size in _ROUND_SIZES if size >= 200 * seconds_per_event)
    middle = monitor.window.size if monitor else next(ample, _ROUND_SIZES[-1])
    shortest = 2 * _FEWEST_EVENTS * seconds_per_event
    shorter = [size for size in _ROUND_SIZES if shortest <= size <= middle / 2]
    longer = [size for size in _ROUND_SIZES if size >= 2 * middle]
    return [*shorter[-1:], middle, *longer[:1]]


def _event_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MAX_EVENT_COUNT):
        raise UserError(
            f"--window {text}: without labelled events there are no times, so give a number of "
            f"events, up to {_MAX_EVENT_COUNT:,}"
        )
    return int(text)


def _counted(trials: Iterator[Trial], progress: Progress) -> Iterator[Trial]:
    for done, trial in enumerate(trials):
        progress("Backtesting", None, f"{done:,} windows")
        yield trial
