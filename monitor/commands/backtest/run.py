"""Choose the trials that the user's files allow, and run them. No database is touched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from monitor.advice import Setting, named_as_options
from monitor.commands.backtest.assumptions import Assumptions, follows_the_scores
from monitor.commands.backtest.scoring import BacktestRow, best_row, error_table, performance
from monitor.commands.backtest.survey import Survey, find_label_field, survey
from monitor.commands.backtest.trials import TooFewLabelsError, resampled_trials, stream_trials
from monitor.commands.options import FORM_OPTIONS, parse_method, schema_from_options, state_codes
from monitor.commands.unused_labels import advise_ids
from monitor.config.estimates import DEFAULT_CONFIDENCE, DEFAULT_MIN_EVENTS
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.references import estimation_settings
from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings, ReferenceRows
from monitor.events.batch import Batch
from monitor.events.form_watch import FormWatch
from monitor.events.reference import read_reference
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema
from monitor.progress import Progress, no_progress
from monitor.quantifiers.sample import Array
from monitor.rates import exact_percent
from monitor.spelling import check_known
from monitor.times import MICROSECONDS, format_duration, parse_duration

USUAL_METHODS = (
    *("auto", "cc", "pcc", "ac", "pac", "emq:calib_function=bcts"),
    *("hdy", "cdfy", "quanty", "kdey"),
)
_USUAL_EVENT_COUNTS = (100, 1_000, 10_000)  # A small, a typical and a large window, for resampling.
_MAX_EVENT_COUNT = 10_000_000  # Each resampled window is drawn in memory.
_ROUND_SIZES = ("1s", "10s", "1m", "5m", "15m", "1h", "6h", "1d", "7d", "30d", "90d", "365d")
# With this many events, chance alone moves a share by at most 3.5 points (one standard error).
_AMPLE_EVENTS = 200
_FEW_WINDOWS = 10  # With fewer, chance decides which method wins.
_OPTIONS = {
    **FORM_OPTIONS,
    Setting.CLASSES: "--classes",
    Setting.REFERENCE_WEIGHT: "--reference-weight",
}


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
    form: Mapping[str, Any] = field(default_factory=dict)
    """With `reference`, the keys of `[[monitor]]` that say how the scores are written."""
    class_name: str | None = None


@dataclass(frozen=True, slots=True)
class Backtest:
    """A row for each window and method, remarks that end with the advice, and the level used."""

    rows: list[BacktestRow]
    remarks: list[str]
    confidence: float


def backtest(request: BacktestRequest, progress: Progress = no_progress) -> Backtest:
    """Run on labelled events if there are any, and otherwise on the reference alone."""
    if request.resample and request.events:
        raise UserError("--resample uses only the reference: leave out the events, or the option")
    if path := request.reference:
        keys = {
            **request.form,
            "classes": request.classes,
            "reference_weight": request.reference_weight,
        }
        with named_as_options(_OPTIONS):
            schema = _one_class(schema_from_options(path, keys), request.class_name)
            return _Backtester(request, path, schema, progress).run()
    if request.reference_weight:
        raise UserError("--reference-weight goes with --reference: a monitor has reference_weight")
    if request.form:
        raise UserError("options for the scores' fields go with --reference: a monitor has its own")
    if request.classes or request.config is None:
        raise UserError("--classes goes with --reference: a monitor has its own")
    monitor = one_monitor(request.config, request.monitor)
    schema = _one_class(monitor, request.class_name)
    return _Backtester(request, monitor.reference, schema, progress).run()


def one_monitor(config: Config, name: str | None) -> MonitorConfig:
    monitor, *others = chosen = config.select(name)
    if others:
        raise UserError(f"choose a monitor with --monitor: {', '.join(m.name for m in chosen)}")
    return monitor


def _one_class(schema: EventSchema, name: str | None) -> EventSchema:
    """Each multi-label class has errors of its own, and so its own table and advice."""
    if not schema.multi_label:
        if name is not None:
            raise UserError(
                f"--class goes with {Setting.MULTI_LABEL}: other classes are tried together"
            )
        return schema
    if name is None:
        raise UserError(f"choose a class with --class: {', '.join(schema.classes)}")
    check_known("class", name, schema.classes)
    return schema.by_class()[schema.classes.index(name)]


class _Backtester:
    """One backtest. Every result says what its figures rest on."""

    def __init__(
        self, request: BacktestRequest, path: Path, schema: EventSchema, progress: Progress
    ) -> None:
        self._request, self._file, self._schema = request, str(path), schema
        self._progress = progress
        self._monitor = schema if isinstance(schema, MonitorConfig) else None
        self._reference = read = read_reference(path, schema)
        self._rows, self._remarks = ReferenceRows.of(read), list(read.warnings)
        self._settings = _settings(request, schema)
        self._label = request.label_field or schema.fields.label

    def run(self) -> Backtest:
        request = self._request
        sources = self._monitor.sources if self._monitor else ()
        patterns = request.events or [each.file_pattern for each in sources if each.file_pattern]
        if not patterns:
            return self._resampled(None)
        # Labels that nobody pointed to are used where they can be, and never cause an error.
        required = bool(request.events or self._label) and not request.resample
        counts_events = bool(request.windows) and all(map(str.isdecimal, request.windows))
        on_events = required or not (request.resample or counts_events)
        if on_events and self._schema.fields.label_probability:
            raise UserError(
                "labels drawn with unequal probabilities are not like the stream, so they cannot "
                "stand in for it. Use fully labelled events without fields.label_probability, or "
                "--resample"
            )
        try:
            events = self._survey(patterns, on_events)
        except UserError as error:
            if required:
                raise
            self._remarks.append(f"The monitor's events could not be used: {error}.")
            return self._resampled(None)
        self._remarks += events.counts.about_selection()
        if events.labelled is not None and follows_the_scores(events.labelled):
            self._remarks.append(
                f"{self._field} follows the scores without an error, so it looks like the "
                "classifier's verdict and not the true class."
                + ("" if required else " To use it all the same, name it with --label-field.")
            )
            events = events if required else replace(events, labelled=None)
        if on_events and events.labelled is not None:
            try:
                return self._on_events(events, events.labelled)
            except TooFewLabelsError as error:
                if required or request.windows:
                    raise
                self._remarks.append(f"The labels in {self._field} are too few: {error}.")
        elif required:
            raise UserError(
                f"no event in {', '.join(patterns)} has a class in the field {self._field}. Name "
                "the field with --label-field, or use --resample, which needs only the reference"
            )
        elif events.labelled is not None:
            self._remarks.append(
                f"The events have labels in {self._field}. To measure on those, leave out "
                "--resample, and give any --window as a duration."
            )
        return self._resampled(events)

    @property
    def _field(self) -> str:
        return shown(self._label or "label")

    @cached_property
    def _assumptions(self) -> Assumptions:
        return Assumptions(self._settings, self._rows, self._file, self._schema.weight_kind)

    def _survey(self, patterns: Sequence[str], every_label: bool) -> Survey:
        self._label = self._label or ("label" if self._schema.only_class else None)
        self._label = self._label or find_label_field(patterns, self._schema, self._progress)
        schema = self._schema.with_fields(label=self._label) if self._label else self._schema
        # A field that was only found to hold classes may hold the classifier's own.
        stated = schema if self._request.label_field else self._schema
        watch = FormWatch(stated, self._reference.scores, self._reference.labels)
        sources = self._monitor.sources if self._monitor else ()
        once_by_id = any(source.id_horizon for source in sources if source.file_pattern)
        events = survey(patterns, schema, self._progress, every_label, watch, once_by_id)
        given = self._monitor is not None or self._request.classes is not None
        self._remarks += state_codes(self._reference, watch, given)
        self._remarks += [f"Warning: {watch.warning}."] if watch.warning else []
        return events

    def _on_events(self, events: Survey, labelled: Batch) -> Backtest:
        sizes = sorted(set(map(parse_duration, self._request.windows)))
        if 0 in sizes:
            raise UserError("--window must be longer than 0s")
        sizes = sizes or _usual_sizes(labelled.times, self._settings.size)
        share, confidence = self._request.label_share, self._settings.confidence
        table = self._table(self._settings, labelled, sizes, share)
        learners = self._settings.label_users if share else []
        for row in table:
            seen = f", {exact_percent(share)} of labels shown" if row["method"] in learners else ""
            row["rests_on"] = f"labelled events{seen}"
        remarks = [*self._remarks, *self._about_events(events, labelled)]
        if reason := self._assumptions.why_not_random(events):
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
        blind = self._without_labels(best, labelled, sizes)
        return Backtest(table, [*remarks, advice, blind], confidence)

    def _table(
        self, settings: EstimationSettings, labelled: Batch, sizes: Sequence[int], share: float
    ) -> list[BacktestRow]:
        reference = FittedReference(settings, self._rows, self._file)
        trials = stream_trials(labelled, self._schema.weight_kind, reference, sizes, share)
        return error_table(trials, self._progress)

    def _about_events(self, events: Survey, labelled: Batch) -> Iterator[str]:
        yield (
            f"{len(labelled):,} labelled events were used, with their true class in {self._field}. "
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
        if users := self._settings.label_users:
            yield (
                f"{exact_percent(self._request.label_share)} of the labels were shown to "
                f"{', '.join(users)}. Set --label-share to the share of events that will have one "
                "in use: 0 if none will."
            )

    def _without_labels(self, best: BacktestRow, labelled: Batch, sizes: list[int]) -> str:
        """How the recommended method does on the same windows if it is shown no label."""
        alone = [each for each in self._settings.quantifiers if each.name == best["method"]]
        # The shortest size decides where the windows end.
        sizes = [
            each for each in sizes if each == sizes[0] or format_duration(each) == best["window"]
        ]
        *_, row = self._table(replace(self._settings, quantifiers=alone), labelled, sizes, 0.0)
        text = f"Without labels {performance(row, self._settings.confidence)}"
        monitor = self._monitor
        if monitor is None or monitor.fields.label or monitor.labels.expects_labels:
            return text
        fix = Setting.LABEL_FIELD.advise(f'"{self._label}"')
        audit = "" if monitor.fields.id else f": {advise_ids(monitor, has_places=True)}"
        return (
            f"{text} Expect that of the monitor as it stands, since it reads no labels. "
            f"If new events will have them too, {fix}, and run `prevmon replay` for the "
            f"stored ones. Otherwise see `prevmon audit --help`{audit}."
        )

    def _resampled(self, events: Survey | None) -> Backtest:
        settings, confidence = replace(self._settings, min_events=1), self._settings.confidence
        trials = resampled_trials(
            self._rows,
            lambda half: FittedReference(settings, half, f"half of {self._file}"),
            sorted(set(map(_event_count, self._request.windows))) or _USUAL_EVENT_COUNTS,
        )
        table = [
            row | {"rests_on": "resampled reference"} for row in error_table(trials, self._progress)
        ]
        remarks = [
            *self._remarks,
            "The windows were resampled from one half of the reference and the methods fitted on "
            "the other, so real errors from sampling will be somewhat smaller. This assumes label "
            "shift: only labelled events can show how far off a drifting classifier puts them.",
        ]
        if self._monitor and self._monitor.labels.expects_labels:
            remarks.append("A backtest reads labels on events, and none that are joined by id.")
        if events and (reasons := self._against_label_shift(events)):
            remarks.append(
                f"No recommendation: the events contradict the reference. {'; '.join(reasons)}. "
                "So the real errors may be many times these. Keep `auto`, which hedges, and label "
                "a random sample of the events, or renew the reference."
            )
            return Backtest(table, remarks, confidence)

        best = best_row(table)
        best["recommended"] = True
        if events is None:
            doubt = "No events were checked, and if the classifier has drifted it can be far worse."
        elif reason := self._assumptions.reference.no_fit_check:
            doubt = f"The events cannot be checked for drift: {reason}."
        else:
            doubt = "The events pass the fit check, but some drifts show only in labels."
        advice = (
            f"Use {best['method']} with a window of {best['window']}: on resampled reference rows "
            f"{performance(best, confidence)} {doubt}"
        )
        return Backtest(table, [*remarks, advice], confidence)

    def _against_label_shift(self, events: Survey) -> list[str]:
        tests = self._assumptions
        reasons = [tests.why_scores_drifted(events.sample)]
        if events.labelled is not None and not self._schema.fields.label_probability:
            is_random = not tests.why_not_random(events)
            reasons.append(tests.why_labels_disagree(events.labelled) if is_random else None)
        return [reason for reason in reasons if reason]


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
