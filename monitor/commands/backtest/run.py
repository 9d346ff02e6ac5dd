"""Choose the trials that the user's files allow, and run them. No database is touched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monitor.advice import Setting, named_as_options
from monitor.commands.backtest.scoring import BacktestRow, error_table, recommend
from monitor.commands.backtest.trials import Trial, resampled_trials, stream_trials
from monitor.commands.options import parse_method, schema_from_options
from monitor.commands.reading import ReadCounts, in_time_order, read_batches
from monitor.config.monitor import DEFAULT_CONFIDENCE, DEFAULT_MIN_EVENTS, MonitorConfig
from monitor.config.root import Config
from monitor.engine.references import estimation_settings
from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings, ReferenceRows
from monitor.events.batch import Batch
from monitor.events.reference import read_reference
from monitor.events.schema import EventSchema
from monitor.progress import Progress, no_progress
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS, parse_duration

USUAL_METHODS = (
    *("auto", "cc", "pcc", "ac", "pac", "emq:calib_function=bcts"),
    *("hdy", "cdfy", "quanty", "kdey"),
)
_USUAL_EVENT_COUNTS = (100, 1_000, 10_000)  # A small, a typical and a large window, for resampling.
_MAX_EVENT_COUNT = 10_000_000  # Each resampled window is drawn in memory.
# Events times classes. They are held in memory, where this many scores take 320 MB a copy.
_MAX_SCORES = 40_000_000
_ROUND_SIZES = ("1s", "10s", "1m", "5m", "15m", "1h", "6h", "1d", "7d", "30d", "90d", "365d")
# With this many events, chance alone moves a share by at most 3.5 points (one standard error).
_AMPLE_EVENTS = 200
_OPTIONS = {Setting.CLASSES: "--classes", Setting.REFERENCE_WEIGHT: "--reference-weight"}


@dataclass(frozen=True, slots=True)
class BacktestRequest:
    """The options of `prevmon backtest`. It needs either `config` or `reference`."""

    config: Config | None
    monitor: str | None
    reference: Path | None
    classes: str | None
    events: Sequence[str]
    resample: bool
    methods: Sequence[str]
    windows: Sequence[str]
    label_field: str | None
    label_share: float
    reference_weight: str | None = None


@dataclass(frozen=True, slots=True)
class Backtest:
    """A row for each window and method, remarks that end with the advice, and the level used."""

    rows: list[BacktestRow]
    remarks: list[str]
    confidence: float


def backtest(request: BacktestRequest, progress: Progress = no_progress) -> Backtest:
    """Run on labelled events if there are any, and otherwise on the reference alone."""
    if path := request.reference:
        keys = {"classes": request.classes, "reference_weight": request.reference_weight}
        with named_as_options(_OPTIONS):
            return _run(request, path, schema_from_options(path, keys), progress)
    if request.reference_weight:
        raise UserError("--reference-weight goes with --reference: a monitor has reference_weight")
    if request.classes or request.config is None:
        raise UserError("--classes goes with --reference: a monitor has its own")
    monitor, *others = chosen = request.config.select(request.monitor)
    if others:
        raise UserError(f"choose a monitor with --monitor: {', '.join(m.name for m in chosen)}")
    if not (request.events or request.resample) and (monitor.fields.label or request.label_field):
        patterns = [source.file_pattern for source in monitor.sources if source.file_pattern]
        request = replace(request, events=patterns)
    return _run(request, monitor.reference, monitor, progress)


def _run(request: BacktestRequest, path: Path, schema: EventSchema, progress: Progress) -> Backtest:
    if request.resample and request.events:
        raise UserError("--resample uses only the reference: leave out the events, or the option")
    read = read_reference(path, schema)
    rows = ReferenceRows.of(read)
    settings = _settings(request, schema)
    if request.events:
        reference = FittedReference(settings, rows, str(path))
        trials, remarks = _on_events(request, schema, reference, progress)
    else:
        trials = resampled_trials(
            rows,
            lambda half: FittedReference(replace(settings, min_events=1), half, f"half of {path}"),
            sorted(set(map(_event_count, request.windows))) or _USUAL_EVENT_COUNTS,
        )
        remarks = [
            "The windows were resampled from one half of the reference and the methods fitted on "
            "the other, so real errors from sampling will be somewhat smaller. This assumes label "
            "shift: only labelled events can show whether the classifier drifts."
        ]
    table = error_table(trials, progress)
    remarks = [*read.warnings, *remarks, recommend(table, settings.confidence)]
    return Backtest(table, remarks, settings.confidence)


def _settings(request: BacktestRequest, schema: EventSchema) -> EstimationSettings:
    """The methods asked for, or else the usual ones and the monitor's own."""
    if isinstance(schema, MonitorConfig):
        settings = estimation_settings(schema)
    else:
        classes = list(schema.classes)
        settings = EstimationSettings(classes, 0, DEFAULT_MIN_EVENTS, DEFAULT_CONFIDENCE, None, [])
    chosen = {text: parse_method(text) for text in request.methods or USUAL_METHODS}
    if not request.methods:
        chosen |= {quantifier.name: quantifier for quantifier in settings.quantifiers}
    return replace(settings, quantifiers=list(chosen.values()))


def _on_events(
    request: BacktestRequest, schema: EventSchema, reference: FittedReference, progress: Progress
) -> tuple[Iterator[Trial], list[str]]:
    if schema.fields.label_probability:
        raise UserError(
            "labels drawn with unequal probabilities are not like the stream, so they cannot stand "
            "in for it. Use fully labelled events without fields.label_probability, or --resample"
        )
    label = request.label_field or schema.fields.label or "label"
    schema = schema.with_fields(label=label).model_copy(update={"segments": ()})
    sizes = sorted(set(map(parse_duration, request.windows)))
    if 0 in sizes:
        raise UserError("--window must be longer than 0s")
    counts = ReadCounts()
    events = _read_labelled(request.events, schema, counts, progress)
    sizes = sizes or _usual_sizes(events.times, reference.settings.size)
    remarks = [
        f"{len(events):,} labelled events were used. `error` is against each window's own true "
        "share, and `error_now` against that of the shortest window, so it includes the lag of a "
        "long one."
    ]
    if unlabelled := counts.events - len(events):
        remarks.append(
            f"{unlabelled:,} events without a label were left out. The result holds only if "
            "the labelled ones are a random sample, and whole windows will be less noisy."
        )
    if counts.rejects:
        remarks.append(f"{counts.rejects.total():,} records were refused.")
    if users := reference.settings.label_users:
        remarks.append(
            f"{100 * request.label_share:g}% of the labels were shown to {', '.join(users)}. Set "
            "--label-share to the share of events that will have one in use: 0 if none will."
        )
    return stream_trials(events, schema.weight_kind, reference, sizes, request.label_share), remarks


def _read_labelled(
    patterns: Sequence[str], schema: EventSchema, counts: ReadCounts, progress: Progress
) -> Batch:
    """The events that have a label. `counts` gets every record that is read."""
    kept: list[Batch] = []
    labelled, limit = 0, _MAX_SCORES // len(schema.classes)
    for batch in read_batches(patterns, schema, counts, progress):
        if batch.labels is not None and (batch.labels >= 0).any():
            kept.append(batch.where(batch.labels >= 0))
            labelled += len(kept[-1])
        if labelled > limit:
            raise UserError(f"a backtest takes at most {limit:,} labelled events: give fewer files")
    if not kept:
        raise UserError(
            f"no event in {', '.join(patterns)} has a class in the field {schema.fields.label!r}. "
            "Name the field with --label-field, or use --resample, which needs only the reference"
        )
    return in_time_order(kept)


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


def _event_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MAX_EVENT_COUNT):
        raise UserError(
            f"--window {text}: without labelled events there are no times, so give a number of "
            f"events, up to {_MAX_EVENT_COUNT:,}"
        )
    return int(text)
